"""Flat labels as people write them: a name, a list, names with a separator, or a 0 or 1 for each label."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from headzoo.data.columns import Columns, find_columns, missing_column, usual_columns
from headzoo.data.tables import Row, Table
from headzoo.errors import UserError
from headzoo.models.runtime.names import name_key
from headzoo.models.specs.classes import LABEL_TYPES
from headzoo.models.specs.options import option
from headzoo.tasks.classify.cells import (
    MARKS,
    NO_LABEL_HELP,
    cell_items,
    label_name,
    mark,
    type_name,
    usual_no_labels,
    usual_separator,
)
from headzoo.tasks.reader import Reader

log = logging.getLogger(__name__)


@dataclass
class ClassColumns(Columns):
    several_labels: bool | None = option(None, "A row may have any number of labels (default: if some row does).")
    label_separator: str | None = option(
        None, "What divides labels in a cell (default: as the cells show). '' for nothing."
    )
    no_label: list[str] | None = option(None, NO_LABEL_HELP)
    labels: list[str] | None = option(None, "Labels that need no row. They also name the places of a list of 0 and 1.")
    taxonomy_file: str | None = option(None, "A file of such labels, perhaps with descriptions.")
    # What the training rows showed:
    label_type: str = "str"
    marked_labels: list[str] | None = None  # if a list has a 0 or 1 for each label, their names


class ClassReader(Reader[ClassColumns]):
    columns_class = ClassColumns
    usual_label_columns = ("label", "labels", "class", "category", "categories", "tags", "cats", "intent", "target")

    def label_columns(self, table: Table, columns: ClassColumns) -> list[str]:
        """Several columns are one-hot: each is a label."""
        if len(columns.label_columns or ()) > 1:
            return find_columns(table, columns.label_columns or (), "label_columns")
        return super().label_columns(table, columns)

    def settle(self, table: Table, columns: ClassColumns, old: Mapping[str, Any]) -> ClassColumns:
        if old and columns.several_labels not in (None, old["several_labels"]):
            raise UserError("--several_labels cannot change when going on from a trained model")
        columns = replace(columns, several_labels=old.get("several_labels", columns.several_labels))
        names = columns.label_columns
        if len(names or ()) > 1 or (names is None and not usual_columns(table, self.usual_label_columns)):
            return self._settle_one_hot(table, columns)
        [name] = self.label_columns(table, columns)
        texts, lists, types = set[str](), set[tuple[str, ...]](), set[str]()

        def note(row: Row) -> None:
            items = cell_items(cell := row.get(name))
            if items is None:
                texts.add(label_name(cell))
            else:
                lists.add(tuple(map(_flat_name, items)))
            types.update(type_name(item) for item in ([cell] if items is None else items) if label_name(item))

        for _ in table.parse(note):
            pass
        label_type = old.get("label_type") or (min(types) if len(types) == 1 and types < LABEL_TYPES.keys() else "str")
        try:
            return _settle_cells(replace(columns, label_type=label_type), texts, lists)
        except ValueError as error:
            raise UserError(f"{table.name}: {error}") from error

    def _settle_one_hot(self, table: Table, columns: ClassColumns) -> ClassColumns:
        """Unless the columns are named, they are those whose filled cells are mostly marks."""
        texts = self.text_columns(table, columns)
        asked = columns.label_columns and self.label_columns(table, columns)
        candidates, patterns = asked or [name for name in table.columns if name not in texts], set()
        lead, strays = Counter[str](), dict[str, str]()  # by column: marks less other cells, and the first other cell
        for place, row in table.rows:
            marks = {}
            for name in candidates:
                try:
                    marks[name] = mark(row.get(name))
                    lead[name] += marks[name] is not None
                except ValueError as error:
                    lead[name] -= 1
                    strays.setdefault(name, f"{place}: {error}")
            patterns.add(frozenset(marks.items()))
        is_set = {name for marks in patterns for name, value in marks if value}
        names = asked or [name for name in candidates if name in is_set and lead[name] > 0]
        if len(names) < 2:
            raise missing_column(table, "cannot tell which column holds the label.", "label_columns")
        for name in (name for name in names if name in strays):
            raise UserError(
                f"{table.name}, {strays[name]}, in the column {name!r}. "
                "If that column is no label, name the others with --label_columns."
            )
        rows = [[value for name, value in marks if name in names] for marks in patterns]
        has_zeros = any(False in row for row in rows)  # if not, an empty cell is a zero
        counts = {row.count(True) for row in rows if not has_zeros or set(row) != {None}}
        several = counts != {1} if columns.several_labels is None else columns.several_labels
        no_label = columns.no_label or ([""] if has_zeros else [])
        return replace(columns, label_columns=names, several_labels=several, no_label=no_label)

    def read_target(self, row: Row, columns: ClassColumns) -> str | list[str] | None:
        names = _read_names(row, columns)
        if names is None or columns.several_labels:
            return names
        if len(names) > 1:
            raise ValueError(f"the row has {len(names)} labels, and the model takes one: train with --several_labels")
        return names[0] if names else None

    def survey(self, inputs: Iterable[str], targets: Iterable[Any], columns: ClassColumns) -> dict[str, Any]:
        return {"several_labels": bool(columns.several_labels), "label_type": columns.label_type}


def _flat_name(item: Any) -> str:
    if cell_items(item) is not None:
        raise ValueError(f"{str(item)[:60]} is a path in a tree: use the task `hierarchy`")
    return label_name(item)


def _settle_cells(columns: ClassColumns, texts: set[str], lists: set[tuple[str, ...]]) -> ClassColumns:
    """From the distinct cells of the one label column: those that are text, and those that are lists."""
    sizes, separator = set(map(len, lists)), columns.label_separator
    if len(sizes) == 1 and min(sizes) > 1 and all(name_key(item) in MARKS for items in lists for item in items):
        names = columns.labels or list(map(str, range(min(sizes))))
        if len(names) != min(sizes):
            raise ValueError(f"the lists of 0 and 1 have {min(sizes)} places, but --labels names {len(names)}")
        sizes = {sum(MARKS[name_key(item)] for item in items) for items in lists}
        columns = replace(columns, marked_labels=names, label_type="str" if columns.labels else "int")
    if separator is None:
        separator = "" if columns.several_labels is False else usual_separator(texts)
    is_joined = bool(separator) and any(separator in text for text in texts)
    several = is_joined or bool(sizes - {1}) if columns.several_labels is None else columns.several_labels
    no_label = columns.no_label
    if no_label is None:
        empty_is_none = several and not lists  # a list has its own way to say "none of these"
        no_label = usual_no_labels(texts) + ([] if empty_is_none else [""])
        if empty_is_none and "" in texts:
            log.info("An empty label cell means none of the labels. To leave such rows out, add --no_label ''.")
    return replace(columns, several_labels=several, label_separator=separator, no_label=no_label)


def _read_names(row: Row, columns: ClassColumns) -> list[str] | None:
    """The row's distinct labels. None if it is not labelled."""
    places, no_label = columns.label_columns or [], columns.no_label or ()
    if len(places) > 1:
        marks = [mark(row.get(place)) for place in places]
        if "" in no_label and set(marks) == {None}:
            return None
        return [place.strip() for place, is_set in zip(places, marks, strict=True) if is_set]
    if (items := cell_items(cell := row.get(places[0]))) is None:
        if (text := label_name(cell)) in no_label:
            return None
        items = text.split(columns.label_separator) if columns.label_separator else [text]
    elif marked := columns.marked_labels:
        if len(items) != len(marked):
            raise ValueError(f"the list has {len(items)} places, and the model has {len(marked)} labels")
        items = [name for name, item in zip(marked, items, strict=True) if mark(item)]
    return list({name_key(name): name for name in map(_flat_name, items) if name}.values())
