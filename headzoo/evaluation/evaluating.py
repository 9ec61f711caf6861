"""Scoring a trained model on a table."""

import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from headzoo.data.output import writing
from headzoo.data.storage import Rows, each_row, values
from headzoo.data.tables import Sources
from headzoo.errors import UserError, as_user_error
from headzoo.evaluation.report import is_report, report_page, score_rows, text_table
from headzoo.evaluation.scorecard import Scorecard
from headzoo.models.runtime.predictor import Predictor
from headzoo.models.specs.base import ModelSpec
from headzoo.settings.flags import OptionValue, convert_values, flags_of
from headzoo.settings.run_settings import stored_columns
from headzoo.splits.rows import read_labelled
from headzoo.splits.unknown_labels import UnknownLabels
from headzoo.tasks import task_of

log = logging.getLogger(__name__)


def rows_for(spec: ModelSpec, sources: Sources, name: str, changes: Mapping[str, OptionValue]) -> tuple[str, Rows]:
    """The name and the labelled rows of a table, read as in the model's training but for these column options."""
    task = task_of(spec)
    columns = stored_columns(task, spec.columns, convert_values(flags_of(task.reader.columns_class), changes))
    table = task.reader.open_all(sources, name, columns)
    return table.name, read_labelled(task.reader, table, columns)


def evaluate_table(
    spec: ModelSpec,
    load: Callable[[], Predictor[Any, Any]],
    test: Sources,
    min_precision: float | None,
    report: str | os.PathLike[str] | None,
    columns: Mapping[str, OptionValue],
) -> dict[str, float]:
    """The rows are read and checked first, so that a fault in them does not wait for `load`."""
    page = None if report is None else Path(report).expanduser()
    if page and page.exists() and not is_report(page):
        raise UserError(f"{page} already exists, and is not a report")
    name, rows = rows_for(spec, test, "the test data", columns)
    UnknownLabels(task_of(spec), spec, values(rows, "target")).check(name)
    with as_user_error():
        scorecard = Scorecard.of(load(), each_row(rows), min_precision)
    log.info("%s", text_table(score_rows({"test": scorecard})))
    if page:
        with writing(page, as_csv=False) as file:
            file.write(report_page({"test": scorecard}, {}))
    return scorecard.scores | {"rows": scorecard.rows}
