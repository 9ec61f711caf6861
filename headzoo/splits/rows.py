"""From a table to a task's rows: a `datasets.Dataset` of `input`, `target`, `row` (its number) and perhaps `group`."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from headzoo.data.columns import cell_text, find_columns
from headzoo.data.storage import Rows, on_disk
from headzoo.data.tables import Row, Table
from headzoo.errors import UserError
from headzoo.models.runtime.lengths import in_chunks
from headzoo.models.runtime.names import name_key
from headzoo.tasks.reader import ColumnsT, Reader

log = logging.getLogger(__name__)
SHOWN_PLACES = 5


def resolve_columns(reader: Reader[ColumnsT], table: Table, columns: ColumnsT) -> ColumnsT:
    texts, labels = reader.text_columns(table, columns), reader.label_columns(table, columns)
    if shared := set(texts) & set(labels):
        raise UserError(f"{table.name}: the column {shared.pop()!r} cannot be both text and label")
    return replace(columns, text_columns=texts, label_columns=labels)


def labelled_rows(
    reader: Reader[ColumnsT], table: Table, columns: ColumnsT, *, required: bool = True, group_column: str | None = None
) -> Iterator[Row]:
    """A stream. What can only be known of the whole table is said at its end."""
    columns = resolve_columns(reader, table, columns)
    group = None if group_column is None else find_columns(table, [group_column], "group_column")[0]

    def parse(row: Row) -> Row:
        read = {"input": reader.read_input(row, columns), "target": reader.read_target(row, columns)}
        return read if group is None else read | {"group": name_key(cell_text(row.get(group)))}

    labelled, unlabelled, has_text = 0, 0, False
    places: list[str] = []
    for number, (place, row) in enumerate(table.parse(parse)):
        if row["target"] is None:
            unlabelled += 1
            places = [*places, place][:SHOWN_PLACES]
        else:
            labelled += 1
            has_text = has_text or bool(reader.input_text(row["input"]).strip())
            yield row | {"row": number}
    if required and not labelled:
        raise UserError(f"{table.name}: no row has a label in {', '.join(columns.label_columns or [])}")
    if labelled and not has_text:
        raise UserError(f"{table.name}: no row has a text in {', '.join(columns.text_columns or [])}")
    if unlabelled:
        shown = ", ".join(places) + (", ..." if unlabelled > len(places) else "")
        log.warning("%s: left out %d rows that have no label (%s)", table.name, unlabelled, shown)


def read_labelled(reader: Reader[ColumnsT], table: Table, columns: ColumnsT, **options: Any) -> Rows:
    chunks = in_chunks(labelled_rows(reader, table, columns, **options))
    return on_disk({name: [row[name] for row in chunk] for name in chunk[0]} for chunk in chunks)


def read_unlabelled(reader: Reader[ColumnsT], files: Sequence[str], columns: ColumnsT) -> Rows:
    """An empty text would teach nothing."""
    inputs = (value for value, _ in reader.read_inputs(files, columns, []) if reader.input_text(value).strip())
    if not len(rows := on_disk({"input": chunk} for chunk in in_chunks(inputs))):
        raise UserError(f"{', '.join(files)}: no row has a text")
    return rows
