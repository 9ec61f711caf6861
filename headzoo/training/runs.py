"""A training run from start to end: checks, rows, training, scores, the folder and the upload."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headzoo.data.storage import each_row
from headzoo.data.tables import Sources
from headzoo.errors import UserError
from headzoo.evaluation.report import report_page, score_rows, text_table
from headzoo.evaluation.scorecard import Scorecard
from headzoo.folders.checkpoints import checkpoint_to_resume, remove_checkpoints
from headzoo.folders.claiming import claimed
from headzoo.folders.hub import card_facts, check_access, hub_id, push_folder
from headzoo.planning.facts import row_facts
from headzoo.planning.folding import folded
from headzoo.process import is_first_process
from headzoo.settings.recipes import recipe_text
from headzoo.settings.run_settings import Settings
from headzoo.splits.loading import Splits, load_splits
from headzoo.splits.summary import log_summary

if TYPE_CHECKING:
    from headzoo.models.saving.portable import PortableModel
    from headzoo.training.fitting import Fitted

log = logging.getLogger(__name__)


def run_training(
    settings: Settings, sources: Mapping[str, Sources], started: float
) -> tuple["PortableModel", dict[str, Any] | None]:
    """The trained model and its scores. Of several processes, only the first saves, and has scores to report.

    A time limit counts from `started`, by `time.monotonic`.
    """
    task, run, resume = settings.task, settings.run, str(settings.run.resume_from_checkpoint)
    folder, is_resumed = Path(run.output_dir or f"outputs/{task.name}").expanduser(), resume.lower() != "false"
    with claimed(folder, overwrite=run.overwrite_output_dir, resume=is_resumed):
        checkpoint = checkpoint_to_resume(resume, folder) if is_resumed else None
        if run.push_to_hub and is_first_process():
            if run.lora_adapter_only and run.model_name_or_path and not hub_id(run.model_name_or_path):
                raise UserError("an adapter on a local encoder is of no use to others: leave out --lora_adapter_only")
            check_access(folder, run)
        splits = folded(settings, load_splits(settings, sources))
        log_summary(splits.task, splits)
        facts = row_facts(settings, splits)
        from headzoo.training.fitting import fit_model  # torch is imported only now that all has been checked

        fitted = fit_model(settings, splits, facts, folder, checkpoint, started=started)
        return fitted.model, _score_and_save(fitted, settings, splits, folder) if is_first_process() else None


def _score_and_save(fitted: "Fitted", settings: Settings, splits: Splits, folder: Path) -> dict[str, Any]:
    model, run = fitted.model, settings.run
    tested = splits.test and Scorecard.of(model.predictor(), each_row(splits.test))
    both = {"validation": fitted.validation, "test": tested}
    found = {name: scorecard for name, scorecard in both.items() if scorecard}
    for name, scorecard in found.items():
        scorecard.scores |= splits.caveats(name)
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
    fitted.save(folder, texts)
    asked_for_checkpoints = settings.training.keys() & {"save_strategy", "save_steps", "save_total_limit"}
    remove_checkpoints(folder, keep_numbered=bool(asked_for_checkpoints))
    log.info("Saved the model in %s", folder)
    fitted.end_tracking(scores)
    if run.push_to_hub:
        log.info("Uploaded it: %s", push_folder(folder, run))
    return scores
