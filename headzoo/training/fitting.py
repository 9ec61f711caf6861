"""From checked rows to a trained model: the plan, the new model, and its training."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import torch

from headzoo.data.storage import each_row, evenly_spaced
from headzoo.devices import keep_within_cpu_quota
from headzoo.encoders.new_model import check_readable, opened_encoder
from headzoo.evaluation.scorecard import Scorecard
from headzoo.folders.checkpoints import remove_checkpoints
from headzoo.folders.model_folder import replacing, save_with_card
from headzoo.models.base import HeadzooModel
from headzoo.models.saving.portable import PortableModel
from headzoo.planning.facts import Hardware, RowFacts
from headzoo.planning.plan import choose_encoder, make_plan
from headzoo.process import is_first_process
from headzoo.settings.recipes import recipe_of
from headzoo.settings.run_settings import Settings
from headzoo.splits.loading import Splits
from headzoo.tasks.base import Task
from headzoo.training.features import FeatureCache

if TYPE_CHECKING:
    from headzoo.training.stages import Training

log = logging.getLogger(__name__)
MEASURED_ROWS = 300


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
) -> Fitted:
    """Only checkpoints are written to the folder. `cache` and `callbacks` are those of `Training`."""
    keep_within_cpu_quota()
    settings = splits.settled(settings)
    if settings.task.fit:
        return _fit_without_encoder(settings, splits, facts)
    name = choose_encoder(settings, facts)
    if settings.run.model_name_or_path is None:
        foreign = sum(facts.language_shares.values())
        log.info("%.0f%% of the texts are clearly not in English: using the encoder %s", 100 * foreign, name)
    with opened_encoder(name, settings) as encoder:
        plan = make_plan(settings, facts, encoder.facts, Hardware(torch.accelerator.is_available()))
        model, old = encoder.new_model(plan.settings)
    if not settings.run.allow_unreadable:
        check_readable(model, plan.settings, splits)
    recipe = recipe_of(plan.settings, model.config)
    if plan.main is None:
        return Fitted(model, recipe, "names")
    from headzoo.training.stages import Training  # the Trainer is slow to import, and only this needs it

    training = Training(plan, model, old, splits, folder, checkpoint, cache, callbacks)
    del old  # without a rehearsal, this frees its weights
    _log_cut_off(settings.task, splits, model)
    if is_first_process():
        remove_checkpoints(folder, keep_numbered=checkpoint is not None)
    kept, validation = training.run()
    return Fitted(model, recipe, kept, validation, training.history, training)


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
