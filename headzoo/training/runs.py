"""A training run from start to end: checks, rows, training, scores, the folder and the upload."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from headzoo.data.tables import Sources
from headzoo.encoders.new_model import config_fields, new_model
from headzoo.errors import UserError
from headzoo.evaluation.report import report_page, score_rows, text_table
from headzoo.evaluation.scoring import Findings
from headzoo.folders.checkpoints import checkpoint_to_resume, remove_checkpoints
from headzoo.folders.hub import card_facts, check_access, hub_id, push_folder
from headzoo.folders.model_folder import claimed, replacing, save_with_card
from headzoo.models.predictor import Predictor
from headzoo.process import is_first_process
from headzoo.settings.options import Settings
from headzoo.settings.recipes import recipe_text, resolved_recipe
from headzoo.splits.loading import Splits, load_splits
from headzoo.splits.summary import log_cut_off, log_summary
from headzoo.training.rehearsal import plan_rehearsal

log = logging.getLogger(__name__)


@dataclass
class Fitted:
    model: Predictor
    kept: str  # the stage whose weights it has
    validation: Findings | None
    history: dict[str, Any]
    recipe: dict[str, Any]
    save: Callable[[Path], None]
    end_tracking: Callable[[Mapping[str, Any]], None]  # takes the scores by split, for --report_to


def run_training(settings: Settings, sources: Mapping[str, Sources]) -> tuple[Predictor, dict[str, Any] | None]:
    """The trained model and its scores. Of several processes, only the first saves, and has scores to report."""
    task, run, resume = settings.task, settings.run, settings.training.pop("resume_from_checkpoint", "false")
    folder, resuming = Path(run.output_dir or f"outputs/{task.name}").expanduser(), resume.lower() != "false"
    with claimed(folder, overwrite=run.overwrite_output_dir, resume=resuming):
        return _run_in(folder, settings, sources, checkpoint_to_resume(resume, folder) if resuming else None)


def _run_in(
    folder: Path, settings: Settings, sources: Mapping[str, Sources], checkpoint: str | None
) -> tuple[Predictor, dict[str, Any] | None]:
    task, run = settings.task, settings.run
    if run.push_to_hub and is_first_process():
        if run.lora_adapter_only and run.model_name_or_path and not hub_id(run.model_name_or_path):
            raise UserError("an adapter on a local encoder is of no use to others: leave out --lora_adapter_only")
        check_access(folder, run)
    splits = load_splits(settings, sources)
    log_summary(task, splits)

    fitted = fit_model(settings, splits, folder, checkpoint)
    model = fitted.model
    if not is_first_process():
        return model, None

    both = {"validation": fitted.validation, "test": splits.test and Findings(model, splits.test)}
    found = {name: findings for name, findings in both.items() if findings}
    for name, findings in found.items():
        findings.scores |= splits.caveats(name)
    scores: dict[str, Any] = {"kept": fitted.kept} | {name: each and each.scores for name, each in both.items()}
    if "test" in found:
        scores["test"]["rows"] = found["test"].rows
    model.config.card = (model.config.card or {}) | card_facts(fitted.recipe, scores, len(splits.train))
    texts = {
        "recipe.yaml": recipe_text(fitted.recipe),
        "metrics.json": json.dumps(scores | {"history": fitted.history}, indent=1),
    }
    if found:
        log.info("%s", text_table(score_rows(found)))
        texts |= {"report.html": report_page(found, fitted.history)} if run.report else {}
    with replacing(folder) as staging:
        fitted.save(staging)
        for name, text in texts.items():
            (staging / name).write_text(text, encoding="utf-8")
    asked_for_checkpoints = settings.training.keys() & {"save_strategy", "save_steps", "save_total_limit"}
    remove_checkpoints(folder, keep_numbered=bool(asked_for_checkpoints))
    log.info("Saved the model in %s", folder)
    fitted.end_tracking(scores)
    if run.push_to_hub:
        log.info("Uploaded it: %s", push_folder(folder, run))
    return model, scores


def fit_model(
    settings: Settings,
    splits: Splits,
    folder: Path,
    checkpoint: str | None = None,
    cache: Any = None,
    callbacks: Sequence[Any] = (),
) -> Fitted:
    """Only checkpoints are written to the folder. `cache` and `callbacks` are those of `Training`."""
    task, model = settings.task, cast(Any, None)
    chosen: dict[str, Any] = {"seed": settings.seed}
    history: dict[str, Any] = {}
    kept, validation, adapter, training = "names", None, None, None
    if not task.has_encoder:
        config = task.model_class.config_class(**config_fields(settings, splits))
        splits.check_labels(task, config)
        kept, model = "fitted", task.fit(config, splits.train, splits.validation, splits.columns, settings.seed)
        validation = None if splits.validation is None else Findings(model, splits.validation)
    elif not len(splits.train):
        model, _ = new_model(settings, splits)
    else:
        from headzoo.training.stages import Training  # the Trainer is slow to import, and only this needs it

        model, old = new_model(settings, splits)
        rehearsal = plan_rehearsal(settings, splits, old, model)
        del old  # without a rehearsal, this frees its weights
        training = Training(model, settings, splits, folder, checkpoint, cache, callbacks, rehearsal)
        log_cut_off(task, splits, model)
        if is_first_process():
            remove_checkpoints(folder, keep_numbered=checkpoint is not None)
        (kept, validation, history), chosen, adapter = training.run(), training.chosen, training.adapter
        if rehearsal and validation and (unscored := rehearsal.unscored_labels(splits.validation)):
            validation.scores["unscored_old_labels"] = unscored
    save = adapter.save if adapter and settings.run.lora_adapter_only else partial(save_with_card, model)
    end_tracking = training.end_tracking if training else lambda _: None
    recipe = resolved_recipe(settings, model.config, chosen)
    return Fitted(model, kept, validation, history, recipe, save, end_tracking)
