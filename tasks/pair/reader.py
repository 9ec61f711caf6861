"""The files and columns that hold two texts a row."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from headzoo.data.columns import cell_list, cell_text, find_columns, missing_column, usual_columns
from headzoo.data.files import MAX_LINE, file_type, read_text
from headzoo.data.tables import Row, Source, Table, visible_files
from headzoo.errors import UserError
from headzoo.models.runtime.lengths import check_length
from headzoo.models.specs.classes import PairSpec
from headzoo.models.specs.options import option
from headzoo.tasks.classify.cells import NO_LABEL_HELP, label_name, usual_no_labels
from headzoo.tasks.pair.hansard import read_hansard
from headzoo.tasks.pair.running_text import is_running_text, with_context
from headzoo.tasks.rating.reader import MISSING, RatingColumns, parse_number, read_rating
from headzoo.tasks.reader import CONTEXT_HELP, Reader

log = logging.getLogger(__name__)
MOST_NUMBERED_CLASSES = 20
USUAL_PAIRS = (
    *((f"{stem}{join}1", f"{stem}{join}2") for stem in ("sentence", "text", "question") for join in ("", "_", " ")),
    *((f"{stem}_a", f"{stem}_b") for stem in ("sentence", "text")),
    ("text", "text_pair"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("#1 string", "#2 string"),
)


@dataclass
class PairColumns(RatingColumns):
    ordered: bool | None = option(None, "The label is a value on a scale (default: if it is a real number).")
    no_label: list[str] | None = option(None, NO_LABEL_HELP)
    context_sentences: int = option(0, CONTEXT_HELP, within=(0, 100))


class PairReader(Reader[PairColumns]):
    columns_class = PairColumns
    usual_label_columns = ("label", "class", "gold_label", "is_duplicate", "quality", "score", "similarity")
    usual_group_columns = ("day",)

    def open(self, source: Source, name: str, columns: PairColumns) -> Table:
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        if path and any(file_type(file) == ".xml" for file in (visible_files(path) if path.is_dir() else [path])):
            table = read_hansard(path)
        else:
            table = super().open(source, name, columns)
        if not columns.context_sentences:
            return table
        return with_context(table, self.text_columns(table, columns), columns.context_sentences)

    def is_usual(self, column: str) -> bool:
        return super().is_usual(column) or any(column in pair for pair in USUAL_PAIRS)

    def text_columns(self, table: Table, columns: PairColumns) -> list[str]:
        names: Sequence[str] | None = columns.text_columns
        if names is None:
            usual = [pair for pair in USUAL_PAIRS if all(usual_columns(table, [name]) for name in pair)]
            if len(usual) != 1:
                raise missing_column(table, "cannot tell which two columns hold the texts.", "text_columns")
            names = usual[0]
        if len(names) != 2:
            raise UserError(f"--text_columns takes two columns for the pair task, not {len(names)}")
        return find_columns(table, names, "text_columns")

    def read_input(self, row: Row, columns: PairColumns) -> list[str]:
        if missing := [name for name in columns.text_columns or [] if name not in row]:
            raise ValueError(f"no key {missing[0]!r}")
        return [check_length(cell_text(row[name])) for name in columns.text_columns or []]

    def label_columns(self, table: Table, columns: PairColumns) -> list[str]:
        """A column of classes goes before one of scores."""
        classes = usual_columns(table, self.usual_label_columns[:-2])
        is_clear = columns.label_columns is None and len(classes) == 1
        return classes if is_clear else super().label_columns(table, columns)

    def settle(self, table: Table, columns: PairColumns, old: Mapping[str, Any]) -> PairColumns:
        columns = replace(columns, label_columns=self.label_columns(table, columns))
        names = {name for _, name in table.parse(lambda row: _label_name(row, columns))}
        no_label = usual_no_labels(names) if columns.no_label is None else columns.no_label
        ordered = bool(old.get("ordered")) if old else columns.ordered
        if ordered is None and (ordered := bool(columns.label_order) or _are_real(names - {*no_label})):
            log.info("The labels are values on a scale. If they are classes, add --ordered false.")
        if columns.ordered not in (None, ordered):
            raise UserError("--ordered cannot change when going on from a trained model")
        if columns.label_order and not ordered:
            raise UserError("--label_order does not apply to classes")
        if ordered and columns.no_label is None:
            no_label = ["-"]
        return replace(columns, ordered=ordered, no_label=no_label)

    def read_target(self, row: Row, columns: PairColumns) -> str | float | None:
        if (name := _label_name(row, columns)) in ("", *(columns.no_label or ())):
            return None
        return read_rating(row[(columns.label_columns or [""])[0]], columns.label_order) if columns.ordered else name

    def survey(self, inputs: Iterable[list[str]], targets: Iterable[Any], columns: PairColumns) -> dict[str, Any]:
        return {"running_text": self.in_sequence(inputs, columns), "ordered": bool(columns.ordered)}

    def in_sequence(self, inputs: Iterable[list[str]], columns: PairColumns) -> bool:
        return columns.context_sentences > 0 or is_running_text(inputs)

    def typed_inputs(self, words: Sequence[str]) -> str | list[tuple[str, str]]:
        if len(words) == 1:
            return words[0]
        if len(words) % 2:
            raise UserError(f"--text takes texts two by two, or one transcript, not {len(words)} texts")
        return list(zip(words[::2], words[1::2], strict=True))

    def open_inputs(self, file: str, columns: PairColumns) -> Table:
        if file_type(Path(file)) in ("", ".txt") and Path(file).is_file():
            return self.open(super().open_inputs(file, columns), file, columns)
        return self.open(file, file, columns)

    def running_text(self, files: Sequence[str], columns: PairColumns, spec: PairSpec) -> str | None:
        """A file of plain lines is a transcript."""
        path = Path(files[0]).expanduser()
        if not (spec.running_text and path.is_file() and file_type(path) in ("", ".txt")):
            return None
        if len(super().open_inputs(files[0], columns).columns) > 1:
            return None
        if len(files) > 1:
            raise UserError(f"{path} is a transcript, so it goes by itself")
        return read_text(path, columns.encoding, MAX_LINE, newline="")


def _label_name(row: Row, columns: PairColumns) -> str:
    """Labelling tools give even one label as a list."""
    cell = row.get((columns.label_columns or [""])[0])
    items = cell_list(cell) if isinstance(cell, list) else None
    return label_name(cell if items is None or len(items) > 1 else next(iter(items), None))


def _are_real(names: set[str]) -> bool:
    numbers = [parse_number(name) for name in names if name.casefold() not in MISSING]
    values = {number for number in numbers if number is not None}
    has_fractions = len(values) > 2 and not all(value.is_integer() for value in values)
    return None not in numbers and (has_fractions or len(values) > MOST_NUMBERED_CLASSES)
