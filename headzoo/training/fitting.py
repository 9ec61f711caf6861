"""From checked rows to a trained model: the plan, the new model, and its training."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from headzoo.data.storage import each_row, evenly_spaced
from headzoo.devices import keep_within_cpu_quota, measured_flops
from headzoo.encoders.new_model import check_readable, opened_encoder
from headzoo.errors import UserError
from headzoo.evaluation.scorecard import Scorecard
from headzoo.folders.checkpoints import TEACHER_CHECKPOINTS, remove_checkpoints
from headzoo.folders.model_folder import load_model, replacing, save_with_card
from headzoo.folders.stored import ForeignModelError
from headzoo.models.base import HeadzooModel
from headzoo.models.saving.portable import PortableModel
from headzoo.planning.choosing import choose_encoders, make_plan
from headzoo.planning.facts import RowFacts, row_facts
from headzoo.planning.plan import Plan
from headzoo.process import is_first_process
from headzoo.ranks import of_first_process
from headzoo.settings.recipes import recipe_of
from headzoo.settings.run_settings import Settings
from headzoo.splits.loading import Splits
from headzoo.tasks.base import Task
from headzoo.training.features import FeatureCache
from headzoo.training.previewing import this_hardware
from headzoo.training.teaching import taught, teachers_settings

if TYPE_CHECKING:
    from headzoo.training.stages import Training

log = logging.getLogger(__name__)
MEASURED_ROWS = 300
LOADING_SECONDS = 5  # any more that an encoder takes is put down to its download


@dataclass
class Fitted:
    model: PortableModel
    recipe: dict[str, Any]
    kept: str  # the stage whose weights it has
    validation: Scorecard | None = None
    history: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    training: "Training | None" = None

    def save(self, folder: Path, texts: Mapping[str, str]) -> None:
        """The model and, by their names, more files to go beside it."""
        with replacing(folder) as staging:
            if self.training and self.training.adapter and self.recipe["lora_adapter_only"]:
                self.training.adapter.save(staging)
            else:
                save_with_card(self.model, staging)
            for name, text in texts.items():
                (staging / name).write_text(text, encoding="utf-8")

    def end_tracking(self, scores: Mapping[str, Any]) -> None:
        """For --report_to. It takes the scores by split."""
        if self.training:
            self.training.end_tracking(scores)


def fit_model(
    settings: Settings,
    splits: Splits,
    facts: RowFacts,
    folder: Path,
    checkpoint: str | None = None,
    cache: FeatureCache | None = None,
    callbacks: Sequence[Any] = (),
    started: float | None = None,
) -> Fitted:
    """Only checkpoints are written to the folder. `cache` and `callbacks` are those of `Training`.

    A time limit counts from `started`, by `time.monotonic`, or else from now.
    """
    keep_within_cpu_quota()
    settings = splits.settled(settings)
    if settings.task.fit:
        return _fit_without_encoder(settings, splits, facts)
    started = started or time.monotonic()
    if settings.run.teacher or settings.run.unlabelled_file:
        splits, facts = taught(_teacher(settings, splits, folder, started).predictor(), settings, splits, started)
    plan, model, old, started = _planned_model(settings, facts, started)
    if not settings.run.allow_unreadable:
        check_readable(model, plan.settings, splits)
    recipe = recipe_of(plan.settings, model.config)
    if plan.main is None:
        return Fitted(model, recipe, "names")
    from headzoo.training.stages import Training  # the Trainer is slow to import, and only this needs it

    training = Training(plan, model, old, splits, folder, checkpoint, cache, callbacks, started + settings.run.seconds)
    del old  # without a rehearsal, this frees its weights
    _log_cut_off(settings.task, splits, model)
    if is_first_process():
        remove_checkpoints(folder, keep_numbered=checkpoint is not None)
    kept, validation = training.run()
    return Fitted(model, recipe, kept, validation, training.history, training)


def _teacher(settings: Settings, splits: Splits, folder: Path, started: float) -> PortableModel:
    if settings.run.teacher:
        with suppress(ForeignModelError):
            return load_model(settings.run.teacher, "cpu" if settings.training.get("use_cpu") else None)
    log.info("Training the teacher")
    own = teachers_settings(settings)
    return fit_model(own, splits, row_facts(own, splits), folder / TEACHER_CHECKPOINTS, started=started).model


def _planned_model(
    settings: Settings, facts: RowFacts, started: float
) -> tuple[Plan, HeadzooModel, HeadzooModel | None, float]:
    """The plan, its new model, any model that this goes on from, and the start of the run without any download."""
    flops = 0 if settings.run.time_limit is None else of_first_process(measured_flops())
    hardware, named = this_hardware(flops), settings.run.model_name_or_path
    spent = of_first_process(time.monotonic() - started)
    names = [named] if named is not None else [each.name for each in choose_encoders(settings, facts, hardware, spent)]
    for name in names:
        try:
            with opened_encoder(name, settings) as encoder:
                plan = make_plan(settings, facts, encoder.facts, hardware, spent)
                model, old = encoder.new_model(plan.settings)
            break
        except UserError as error:
            if name == names[-1] or not isinstance(error.__cause__, OSError):
                raise
            log.warning("Taking a smaller encoder: %s", error)
    if named is None:
        foreign = sum(facts.language_shares.values())
        log.info("Using the encoder %s; %.0f%% of the texts are clearly not in English", name, 100 * foreign)
    if spent + plan.opening_seconds + plan.closing_seconds > settings.run.seconds:
        log.warning("The time limit cannot be kept: scoring and saving alone take about %.0f s", plan.closing_seconds)
    return plan, model, old, max(started, time.monotonic() - spent - LOADING_SECONDS)


def _fit_without_encoder(settings: Settings, splits: Splits, facts: RowFacts) -> Fitted:
    task = settings.task
    model = resolve_name(str(task.fit))(facts.fields, splits.train, splits.columns, settings.seed)
    fitted = Fitted(model, recipe_of(settings, model.config), "fitted")
    if (held := splits.validation) is not None:
        predictor = model.predictor()
        logits = predictor.backend.logits(predictor.tokenize(held["input"][:]))
        task.labels.calibrate(predictor, logits, held["target"][:])
        fitted.validation = Scorecard.of(predictor, each_row(held))
    return fitted


def _log_cut_off(task: Task, splits: Splits, model: HeadzooModel) -> None:
    if model.config.read_limit is None:
        return
    inputs = splits.train.select(evenly_spaced(len(splits.train), MEASURED_ROWS))["input"][:]
    whole = model.text_tokenizer(list(map(task.reader.input_text, inputs)), verbose=False)["input_ids"]
    read = model.preprocess(inputs)["input_ids"]
    lost = [max(0, len(a) - len(b)) for a, b in zip(whole, read, strict=True) if len(b) >= model.config.token_limit]
    shares = 100 * sum(lost) / max(1, sum(map(len, whole))), 100 * sum(map(bool, lost)) / len(inputs)
    log.info("Cut off: about %.0f%% of the tokens, in %.0f%% of the rows", *shares)
