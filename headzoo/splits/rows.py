"""From a table to a task's rows: a `datasets.Dataset` of `input`, `target`, `row` (its number) and perhaps `group`."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from datasets import Dataset

from headzoo.data.columns import cell_text, find_columns
from headzoo.data.storage import on_disk, values
from headzoo.data.tables import Row, Table
from headzoo.errors import UserError
from headzoo.models.base import HeadzooModel
from headzoo.models.batching import in_chunks
from headzoo.models.runtime.names import name_key
from headzoo.tasks.base import ColumnsT, Task

log = logging.getLogger(__name__)
SHOWN_PLACES = 5


def resolve_columns(task: Task[ColumnsT], table: Table, columns: ColumnsT) -> ColumnsT:
    texts, labels = task.text_columns(table, columns), task.label_columns(table, columns)
    if shared := set(texts) & set(labels):
        raise UserError(f"{table.name}: the column {shared.pop()!r} cannot be both text and label")
    return replace(columns, text_columns=texts, label_columns=labels)


def labelled_rows(
    task: Task[ColumnsT], table: Table, columns: ColumnsT, *, required: bool = True, group_column: str | None = None
) -> Iterator[Row]:
    """A stream. What can only be known of the whole table is said at its end."""
    columns = resolve_columns(task, table, columns)
    group = None if group_column is None else find_columns(table, [group_column], "group_column")[0]

    def parse(row: Row) -> Row:
        read = {"input": task.read_input(row, columns), "target": task.read_target(row, columns)}
        return read if group is None else read | {"group": name_key(cell_text(row.get(group)))}

    labelled, unlabelled, has_text = 0, 0, False
    places: list[str] = []
    for number, (place, row) in enumerate(table.parse(parse)):
        if row["target"] is None:
            unlabelled += 1
            places = [*places, place][:SHOWN_PLACES]
        else:
            labelled += 1
            has_text = has_text or bool(task.input_text(row["input"]).strip())
            yield row | {"row": number}
    if required and not labelled:
        raise UserError(f"{table.name}: no row has a label in {', '.join(columns.label_columns or [])}")
    if labelled and not has_text:
        raise UserError(f"{table.name}: no row has a text in {', '.join(columns.text_columns or [])}")
    if unlabelled:
        shown = ", ".join(places) + (", ..." if unlabelled > len(places) else "")
        log.warning("%s: left out %d rows that have no label (%s)", table.name, unlabelled, shown)


def read_labelled(task: Task[ColumnsT], table: Table, columns: ColumnsT, **options: Any) -> Dataset:
    chunks = in_chunks(labelled_rows(task, table, columns, **options))
    return on_disk({name: [row[name] for row in chunk] for name in chunk[0]} for chunk in chunks)


def tokenized(task: Task[Any], model: HeadzooModel, rows: Dataset) -> Dataset:
    """The arguments of the model's `forward`, unpadded."""
    chunks = in_chunks(zip(values(rows, "input"), values(rows, "target"), strict=True))
    return on_disk(
        model.preprocess(inputs) | {"labels": task.encode_targets(model.config, targets)}
        for inputs, targets in (zip(*chunk, strict=True) for chunk in chunks)
    )
