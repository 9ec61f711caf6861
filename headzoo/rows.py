"""From a table to a task's rows: a `datasets.Dataset` with the columns `input` and `target`."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from datasets import Dataset

from headzoo.errors import UserError
from headzoo.tables import Row, Table
from headzoo.tasks.base import ColumnsT, Task

log = logging.getLogger(__name__)


def resolve_columns(task: Task[ColumnsT], table: Table, columns: ColumnsT) -> ColumnsT:
    texts, labels = task.text_columns(table, columns), task.label_columns(table, columns)
    if shared := set(texts) & set(labels):
        raise UserError(f"{table.name}: the column {shared.pop()!r} cannot be both text and label")
    return replace(columns, text_columns=texts, label_columns=labels)


def read_inputs(task: Task[ColumnsT], table: Table, columns: ColumnsT) -> Iterator[Any]:
    """One input for each row, labelled or not."""
    columns = replace(columns, text_columns=task.text_columns(table, columns))
    return (value for _, value in _parse(table, lambda row: task.read_input(row, columns)))


def read_labelled(task: Task[ColumnsT], table: Table, columns: ColumnsT, *, required: bool = True) -> Dataset:
    columns = resolve_columns(task, table, columns)
    inputs, targets, unlabelled = [], [], []
    for place, (value, target) in _parse(table, lambda r: (task.read_input(r, columns), task.read_target(r, columns))):
        if target is None:
            unlabelled.append(place)
        else:
            inputs.append(value)
            targets.append(target)
    if required and not targets:
        raise UserError(f"{table.name}: no row has a label in {', '.join(columns.label_columns or [])}")
    if targets and not any(inputs):
        raise UserError(f"{table.name}: no row has a text in {', '.join(columns.text_columns or [])}")
    if unlabelled:
        places = ", ".join(unlabelled[:5]) + (", ..." if len(unlabelled) > 5 else "")
        log.warning("%s: left out %d rows that have no label (%s)", table.name, len(unlabelled), places)
    return Dataset.from_dict({"input": inputs, "target": targets})


def _parse(table: Table, read: Callable[[Row], Any]) -> Iterator[tuple[str, Any]]:
    for place, row in table.rows:
        try:
            yield place, read(row)
        except ValueError as error:
            raise UserError(f"{table.name}, {place}: {error}") from error
