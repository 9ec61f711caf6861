"""From a table to a task's rows: a `datasets.Dataset` of `input`, `target`, `row` (its number) and perhaps `group`."""

import logging
from collections import defaultdict
from dataclasses import replace
from typing import Any

from datasets import Dataset

from headzoo.columns import cell_text, find_columns
from headzoo.errors import UserError
from headzoo.models.names import name_key
from headzoo.tables import Row, Table
from headzoo.tasks.base import ColumnsT, Task

log = logging.getLogger(__name__)


def resolve_columns(task: Task[ColumnsT], table: Table, columns: ColumnsT) -> ColumnsT:
    texts, labels = task.text_columns(table, columns), task.label_columns(table, columns)
    if shared := set(texts) & set(labels):
        raise UserError(f"{table.name}: the column {shared.pop()!r} cannot be both text and label")
    return replace(columns, text_columns=texts, label_columns=labels)


def read_labelled(
    task: Task[ColumnsT], table: Table, columns: ColumnsT, *, required: bool = True, group_column: str | None = None
) -> Dataset:
    columns = resolve_columns(task, table, columns)
    group = None if group_column is None else find_columns(table, [group_column], "group_column")[0]

    def read(row: Row) -> dict[str, Any]:
        values = {"input": task.read_input(row, columns), "target": task.read_target(row, columns)}
        return values if group is None else values | {"group": name_key(cell_text(row.get(group)))}

    rows: dict[str, list[Any]] = defaultdict(list, input=[], target=[])
    unlabelled = []
    for number, (place, values) in enumerate(table.parse(read)):
        if values["target"] is None:
            unlabelled.append(place)
        else:
            for name, value in (values | {"row": number}).items():
                rows[name].append(value)
    if required and not rows["target"]:
        raise UserError(f"{table.name}: no row has a label in {', '.join(columns.label_columns or [])}")
    if rows["target"] and not any(task.input_text(value).strip() for value in rows["input"]):
        raise UserError(f"{table.name}: no row has a text in {', '.join(columns.text_columns or [])}")
    if unlabelled:
        places = ", ".join(unlabelled[:5]) + (", ..." if len(unlabelled) > 5 else "")
        log.warning("%s: left out %d rows that have no label (%s)", table.name, len(unlabelled), places)
    return Dataset.from_dict(rows)
