"""Training and evaluating, for Python and for the command alike."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datasets import Dataset

from headzoo.data.columns import Columns
from headzoo.data.output import writing
from headzoo.data.tables import Sources
from headzoo.errors import UserError, as_user_error
from headzoo.evaluation.report import is_report, report_page, score_rows, text_table
from headzoo.evaluation.scoring import Findings
from headzoo.folders.model_folder import choose_device, load_model
from headzoo.models.base import HeadzooModel
from headzoo.models.config import check_options, option_fields
from headzoo.models.predictor import Predictor
from headzoo.process import keep_within_cpu_quota
from headzoo.settings.options import Parser, make_settings, train_parser
from headzoo.settings.recipes import load_recipe
from headzoo.splits.loading import SPLITS
from headzoo.splits.rows import labelled_rows, read_labelled, tokenized
from headzoo.tasks import task_of
from headzoo.training.runs import run_training

log = logging.getLogger(__name__)


def train(
    recipe: str | os.PathLike[str],
    train: "Sources | None" = None,
    validation: "Sources | None" = None,
    test: "Sources | None" = None,
    **options: Any,
) -> Predictor:
    """Train a task, a bundled recipe or a YAML file; save the model in `output_dir` and return it.

    Each of `train`, `validation` and `test` is a path, a list of paths, a DataFrame or a Dataset. `options` are the
    flags of `headzoo train`. The scores are in `metrics.json`, beside the model.
    """
    keep_within_cpu_quota()
    task, values = load_recipe(recipe)
    sources = {name: rows for name, rows in zip(SPLITS, (train, validation, test), strict=True) if rows is not None}
    for name in list(sources):
        values.pop(f"{name}_file", None)
        if name == "validation":
            values = {key: value for key, value in values.items() if key not in ("validation_fraction", "group_column")}
        if isinstance(sources[name], str | os.PathLike | list) and f"{name}_file" not in options:
            options[f"{name}_file"] = sources.pop(name)  # so that the saved recipe names it
    return run_training(make_settings(task, values, train_parser(task).parse_values(options)), sources)[0]


def evaluate(
    model: Predictor | str | os.PathLike[str],
    test: Sources,
    *,
    min_precision: float | None = None,
    report: str | os.PathLike[str] | None = None,
    device: str | None = None,
    **columns: Any,
) -> dict[str, float]:
    """Score a model, or a model folder, on labelled rows. `columns` replace the column options that it remembers.

    `min_precision` adds the scores of abstaining at it, and `report` names a page to write. `device` is where to
    run: by default a folder is loaded on the GPU if there is one, and a model stays where it is.
    """
    page = None if report is None else Path(report).expanduser()
    if page and page.exists() and not is_report(page):
        raise UserError(f"{page} already exists, and is not a report")
    keep_within_cpu_quota()
    if not isinstance(model, Predictor):
        model = load_model(model, device)
    elif device is not None:
        model.to(choose_device(device))
    task, chosen = task_of(model), model_columns(model, columns)
    table = task.open_all(test, "the test data", chosen)
    with as_user_error():
        findings = Findings(model, labelled_rows(task, table, chosen), min_precision=min_precision)
    findings.unknown.check(table.name)
    log.info("%s", text_table(score_rows({"test": findings})))
    if page:
        with writing(page, as_csv=False) as file:
            file.write(report_page({"test": findings}, {}))
    return findings.scores | {"rows": findings.rows}


def model_columns(model: Predictor, changes: Mapping[str, Any]) -> Columns:
    columns_class = task_of(model).columns_class
    parser = Parser("headzoo")
    parser.add_fields("columns", option_fields(columns_class))
    changed = {name: value for name, value in parser.parse_values(changes).items() if value is not None}
    with as_user_error():
        check_options(columns := columns_class(**(model.config.columns or {}) | changed))
    return columns


def make_dataset(model: HeadzooModel, rows: Sources, **columns: Any) -> Dataset:
    """Labelled rows, tokenized for a plain `transformers.Trainer` whose `data_collator` is `model.collate`."""
    task, chosen = task_of(model), model_columns(model, columns)
    return tokenized(task, model, read_labelled(task, task.open_all(rows, "the data", chosen), chosen))
