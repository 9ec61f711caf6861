"""The first part of a task: from files to inputs and targets."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from headzoo.data.columns import Columns, cell_paragraphs, find_columns, missing_column, usual_columns
from headzoo.data.files import file_type
from headzoo.data.spreadsheets import Layout
from headzoo.data.tables import TABLE_TYPES, Row, Source, Sources, Table, joined, open_lines, open_table
from headzoo.errors import UserError
from headzoo.models.runtime.lengths import check_length
from headzoo.models.runtime.predictions import Input

log = logging.getLogger(__name__)
ColumnsT = TypeVar("ColumnsT", bound=Columns)
USUAL_TEXT_COLUMNS = ("text", "sentence", "document", "content", "review")
CONTEXT_HELP = "In running text, let the model read this many more sentences on each side."


def _with_empty_texts(table: Table, columns: Columns) -> Table:
    """JSON often leaves out the key of an empty text. That is believed only of a table in which other rows have it."""
    names = usual_columns(table, [name.strip().casefold() for name in columns.text_columns or USUAL_TEXT_COLUMNS])

    def rows() -> Iterator[tuple[str, Row]]:
        count, first = 0, ""
        for place, row in table.rows:
            if not any(name in row for name in names):
                count, first = count + 1, first or place
                row = row | dict.fromkeys(names, "")
            yield place, row
        if count:
            log.warning("%s: an empty text in %d rows with no key %r, such as %s", table.name, count, names[0], first)

    return replace(table, rows=rows()) if names else table


class Reader(ABC, Generic[ColumnsT]):
    """A method that reads a row raises ValueError with the cause alone. The caller adds the file and the line."""

    columns_class: type[ColumnsT]
    usual_label_columns: ClassVar[tuple[str, ...]] = ("label",)
    usual_group_columns: ClassVar[tuple[str, ...]] = ()

    def open(self, source: Source, name: str, columns: ColumnsT) -> Table:
        """Override this to read a format of the task's own."""
        return _with_empty_texts(open_table(source, name, self.layout(columns)), columns)

    def open_all(self, sources: Sources, name: str, columns: ColumnsT) -> Table:
        """One source, or a list of files."""
        several = list(sources) if isinstance(sources, list) else [sources]
        if not several or any(isinstance(source, str) and not source for source in several):
            raise UserError(f"{name}: no file is named")
        return joined([self.open(source, name, columns) for source in several])

    def layout(self, columns: ColumnsT) -> Layout:
        asked = {name.strip().casefold() for name in (*(columns.text_columns or ()), *(columns.label_columns or ()))}
        return Layout(
            lambda name: name in asked or self.is_usual(name),
            columns.column_names,
            columns.backslash_escapes,
            columns.encoding,
        )

    def is_usual(self, column: str) -> bool:
        """Whether a column with this name, in lower case, needs no flag. Such names show which line is the header."""
        return column in USUAL_TEXT_COLUMNS or column in self.usual_label_columns

    def text_columns(self, table: Table, columns: ColumnsT) -> list[str]:
        if columns.text_columns is not None:
            return find_columns(table, columns.text_columns, "text_columns")
        return _usual_column(table, USUAL_TEXT_COLUMNS, "text")

    def label_columns(self, table: Table, columns: ColumnsT) -> list[str]:
        """The table's columns that hold the label: those asked for, or else the usual one."""
        if columns.label_columns is None:
            return _usual_column(table, self.usual_label_columns, "label")
        if len(columns.label_columns) > 1:
            raise UserError("--label_columns takes one column for this task")
        return find_columns(table, columns.label_columns, "label_columns")

    def read_input(self, row: Row, columns: ColumnsT) -> Any:
        names = columns.text_columns or []
        if not any(name in row for name in names):
            raise ValueError(f"no key {names[0]!r}")
        return check_length("\n".join(text for name in names for text in cell_paragraphs(row.get(name))))

    def input_text(self, value: Any) -> str:
        """An input as one string."""
        return value if isinstance(value, str) else "\n".join(value)

    def target_text(self, target: Any) -> str:
        """A target as the summary shows it."""
        if isinstance(target, dict) and "entities" in target:
            text = target.get("text") or " ".join(target.get("words") or ())
            target = [f"{text[each['start'] : each['end']]} ({each['type']})" for each in target["entities"]]
        if isinstance(target, list):
            return "; ".join(" > ".join(item) if isinstance(item, list) else str(item) for item in target) or "(none)"
        return f"{target:g}" if isinstance(target, float) else str(target)

    @abstractmethod
    def read_target(self, row: Row, columns: ColumnsT) -> Any | None:
        """None if the row has no label."""

    def settle(self, table: Table, columns: ColumnsT, old: Mapping[str, Any]) -> ColumnsT:
        """The options that only the whole training table can decide, such as what its cells mean.

        The rows that this reads are read again afterwards. `old` has the options of any model to go on from.
        """
        return columns

    def survey(self, inputs: Iterable[Any], targets: Iterable[Any], columns: ColumnsT) -> dict[str, Any]:
        """Defaults for the model's fields, from all rows of the training table, in their order."""
        return {}

    def in_sequence(self, inputs: Iterable[Any], columns: ColumnsT) -> bool:
        """Whether each row shares text with its neighbours, so that holding out single rows would leak."""
        return False

    def typed_inputs(self, words: Sequence[str]) -> str | Sequence[Input]:
        """The words after `--text`, as inputs or as one running text."""
        return words

    def running_text(self, files: Sequence[str], columns: ColumnsT, spec: Any) -> str | None:
        """What is in the files for `predict`, if this model reads it as one text and not as rows."""
        return None

    def open_inputs(self, file: str, columns: ColumnsT) -> Table:
        """`open` for `predict`, which also takes one text a line."""
        path = Path(file).expanduser()
        if path.is_file() and file_type(path) not in TABLE_TYPES:
            return open_lines(path, self.layout(columns), (columns.text_columns or USUAL_TEXT_COLUMNS)[0])
        return self.open(file, file, columns)

    def read_inputs(self, files: Sequence[str], columns: ColumnsT, keep: Sequence[str]) -> Iterator[tuple[Input, Row]]:
        """The input of each row, labelled or not, and its cells in the columns to `keep`."""
        table = joined([self.open_inputs(file, columns) for file in files])
        columns = replace(columns, text_columns=self.text_columns(table, columns))
        keep = find_columns(table, keep, "keep_columns") if keep else []
        rows = table.parse(lambda row: (self.read_input(row, columns), {name: row.get(name) for name in keep}))
        return (row for _, row in rows)


def _usual_column(table: Table, names: Sequence[str], role: str) -> list[str]:
    """The column with the first of the names or, failing that, the only one with any of them."""
    usual = usual_columns(table, names[:1]) or usual_columns(table, names)
    if len(usual) != 1:
        raise missing_column(table, f"cannot tell which column holds the {role}.", f"{role}_columns")
    return usual
