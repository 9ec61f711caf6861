"""Training and evaluating, for Python and for the command alike."""

import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datasets import Dataset

from headzoo.columns import Columns
from headzoo.encoders import config_fields, new_model
from headzoo.errors import UserError
from headzoo.folders import check_output_dir, load_model, remove_checkpoints, save_folder
from headzoo.models.config import check_options, option_fields
from headzoo.models.predictor import Predictor
from headzoo.options import Parser, Settings, make_settings, train_parser
from headzoo.recipes import load_recipe, resolved_recipe
from headzoo.rows import read_labelled
from headzoo.splits import SPLITS, load_splits
from headzoo.tables import Source
from headzoo.tasks import task_of

log = logging.getLogger(__name__)


def train(
    recipe: str | os.PathLike[str],
    train: "Source | None" = None,
    validation: "Source | None" = None,
    test: "Source | None" = None,
    **options: Any,
) -> Predictor:
    """Train a task, a bundled recipe or a YAML file; save the model in `output_dir` and return it.

    Each of `train`, `validation` and `test` is a file's path, a DataFrame or a Dataset. `options` are the flags of
    `headzoo train`. The scores are in `metrics.json`, beside the model.
    """
    task, values = load_recipe(recipe)
    sources = {name: rows for name, rows in zip(SPLITS, (train, validation, test), strict=True) if rows is not None}
    for name in list(sources):
        values.pop(f"{name}_file", None)
        if name == "validation":
            values = {key: value for key, value in values.items() if key not in ("validation_fraction", "group_column")}
        if isinstance(sources[name], str | os.PathLike) and f"{name}_file" not in options:
            options[f"{name}_file"] = sources.pop(name)  # so that the saved recipe names it
    return run_training(make_settings(task, values, train_parser(task).parse_values(options)), sources)[0]


def evaluate(model: Predictor | str | os.PathLike[str], test: Source, **columns: Any) -> dict[str, float]:
    """Score a model, or a model folder, on labelled rows. `columns` replace the column options that it remembers."""
    model = model if isinstance(model, Predictor) else load_model(model)
    task, chosen = task_of(model), model_columns(model, columns)
    return _score(model, read_labelled(task, task.open(test, "the test data", chosen), chosen))


def model_columns(model: Predictor, changes: Mapping[str, Any]) -> Columns:
    columns_class = task_of(model).columns_class
    parser = Parser("headzoo")
    parser.add_fields("columns", option_fields(columns_class))
    changed = {name: value for name, value in parser.parse_values(changes).items() if value is not None}
    try:
        check_options(columns := columns_class(**(model.config.columns or {}) | changed))
    except ValueError as error:
        raise UserError(str(error)) from error
    return columns


def run_training(settings: Settings, sources: Mapping[str, Source]) -> tuple[Predictor, dict[str, Any] | None]:
    """The trained model and its scores. Of several processes, only the first saves, and has scores to report."""
    from headzoo.stages import Outcome, Training  # the Trainer is slow to import, and only this needs it

    run, resume = settings.run, settings.training.get("resume_from_checkpoint")
    folder = Path(run.output_dir or f"outputs/{settings.task.name}").expanduser()
    check_output_dir(folder, overwrite=run.overwrite_output_dir, resume=bool(resume))
    if resume and not Path(resume, "trainer_state.json").is_file():
        raise UserError(f"{resume} is not a checkpoint: it has no trainer_state.json")
    splits = load_splits(settings, sources)
    task, chosen = settings.task, {"seed": settings.seed}
    if not task.has_encoder:
        config = task.model_class.config_class(**config_fields(settings, splits))
        model = task.fit(config, splits.train, splits.columns, settings.seed)
        outcome = Outcome("fitted", None if splits.validation is None else _score(model, splits.validation), {})
    elif not len(splits.train):
        model, outcome = new_model(settings, splits), Outcome("names", None, {})
    else:
        training = Training(model := new_model(settings, splits), settings, splits, folder)
        is_first = training.args.process_index == 0
        if is_first and not resume:
            remove_checkpoints(folder)
        outcome, chosen = training.run(), training.chosen
        if not is_first:
            return model, None

    test = None if splits.test is None else _score(model, splits.test)
    scores = {"kept": outcome.kept, "validation": outcome.validation, "test": test}
    texts = {
        "recipe.yaml": resolved_recipe(settings, model.config, chosen),
        "metrics.json": json.dumps(scores | {"history": outcome.history}, indent=1),
    }
    save_folder(model, folder, texts)
    asked_for_checkpoints = settings.training.keys() & {"save_strategy", "save_steps", "save_total_limit"}
    remove_checkpoints(folder, keep_numbered=bool(asked_for_checkpoints))
    log.info("Saved the model in %s", folder)
    return model, scores


def _score(model: Predictor, rows: Dataset) -> dict[str, float]:
    log.info("Scoring %d rows", len(rows))
    predictions = model.predict(rows["input"][:])
    return task_of(model).score(model.config, predictions, rows["target"][:]) | {"rows": len(rows)}
