"""A training run from start to end: checks, rows, training, scores, the folder and the upload."""

import json
import logging
from collections.abc import Iterable, Mapping
from itertools import count, tee
from pathlib import Path
from typing import Any

from headzoo.checkpoints import checkpoint_to_resume, remove_checkpoints
from headzoo.encoders import config_fields, new_model
from headzoo.errors import UserError
from headzoo.folders import check_output_dir, replacing, save_with_card
from headzoo.hub import card_facts, check_access, hub_id, push_folder
from headzoo.models.predictor import Predictor
from headzoo.options import Settings
from headzoo.process import is_first_process
from headzoo.recipes import recipe_text, resolved_recipe
from headzoo.splits import load_splits
from headzoo.summary import log_cut_off, log_summary
from headzoo.tables import Row, Sources
from headzoo.tasks import task_of

log = logging.getLogger(__name__)


def run_training(settings: Settings, sources: Mapping[str, Sources]) -> tuple[Predictor, dict[str, Any] | None]:
    """The trained model and its scores. Of several processes, only the first saves, and has scores to report."""
    task, run, resume = settings.task, settings.run, settings.training.pop("resume_from_checkpoint", "false")
    folder, resuming = Path(run.output_dir or f"outputs/{task.name}").expanduser(), resume.lower() != "false"
    check_output_dir(folder, overwrite=run.overwrite_output_dir, resume=resuming)
    if run.push_to_hub and is_first_process():
        if run.lora_adapter_only and not hub_id(run.model_name_or_path):
            raise UserError("an adapter on a local encoder is of no use to others: leave out --lora_adapter_only")
        check_access(folder, run)
    checkpoint = checkpoint_to_resume(resume, folder) if resuming else None
    splits = load_splits(settings, sources)
    log_summary(task, splits)

    chosen: dict[str, Any] = {"seed": settings.seed}
    history: dict[str, Any] = {}
    kept, validation, adapter = "names", None, None
    if not task.has_encoder:
        config = task.model_class.config_class(**config_fields(settings, splits))
        kept, model = "fitted", task.fit(config, splits.train, splits.columns, settings.seed)
        validation = None if splits.validation is None else score_rows(model, splits.validation)
    elif not len(splits.train):
        model = new_model(settings, splits)
    else:
        from headzoo.stages import Training  # the Trainer is slow to import, and only this needs it

        training = Training(model := new_model(settings, splits), settings, splits, folder, checkpoint)
        log_cut_off(task, splits, training.model)
        if is_first_process():
            remove_checkpoints(folder, keep_numbered=checkpoint is not None)
        (kept, validation, history), chosen, adapter = training.run(), training.chosen, training.adapter
    if not is_first_process():
        return model, None

    scores = {"kept": kept, "validation": validation, "test": splits.test and score_rows(model, splits.test)}
    recipe = resolved_recipe(settings, model.config, chosen)
    model.config.card = card_facts(recipe, scores, len(splits.train))
    with replacing(folder) as staging:
        if adapter and run.lora_adapter_only:
            adapter.save(staging)
        else:
            save_with_card(model, staging)
        (staging / "recipe.yaml").write_text(recipe_text(recipe), encoding="utf-8")
        (staging / "metrics.json").write_text(json.dumps(scores | {"history": history}, indent=1), encoding="utf-8")
    asked_for_checkpoints = settings.training.keys() & {"save_strategy", "save_steps", "save_total_limit"}
    remove_checkpoints(folder, keep_numbered=bool(asked_for_checkpoints))
    log.info("Saved the model in %s", folder)
    if run.push_to_hub:
        log.info("Uploaded it: %s", push_folder(folder, run))
    return model, scores


def score_rows(model: Predictor, rows: Iterable[Row]) -> dict[str, float]:
    """Holds one chunk of the rows at a time."""
    counter = count()
    inputs, targets = tee(row for row, _ in zip(rows, counter, strict=False))
    predictions = model.iter_predictions(row["input"] for row in inputs)
    return task_of(model).score(model.config, predictions, (row["target"] for row in targets)) | {"rows": next(counter)}
