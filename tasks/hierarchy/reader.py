"""Label paths as people write them: one column a level, a list, or a string with a separator."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from headzoo.data.columns import (
    SEQUENCES,
    Columns,
    cell_list,
    cell_name,
    cell_text,
    find_columns,
    missing_column,
    usual_columns,
)
from headzoo.data.tables import Row, Table
from headzoo.errors import UserError
from headzoo.models.runtime.names import name_key, path_key
from headzoo.models.specs.options import option
from headzoo.tasks.hierarchy.not_a_tree import side_by_side
from headzoo.tasks.reader import Reader

Paths = list[list[str]]  # a target: the row's paths, of which there is often one
USUAL_LABEL_COLUMNS = ("label", "labels", "path", "category", "categories", "class")
LEVEL_COLUMN = re.compile(r"(l|lvl|level|cat|category|label|class)[ _-]?(\d+)", re.IGNORECASE)
DEFAULT_SEPARATOR = " > "
MAX_DEPTH = 64
ONE_HOT_ADVICE = "If each label has a column of 0 and 1, use the task `classify`."


@dataclass
class PathColumns(Columns):
    label_separator: str | None = option(
        None, f"What divides the levels of a path in one cell (default: {DEFAULT_SEPARATOR!r}). '' for nothing."
    )
    path_separator: str | None = option(None, "What divides several paths in one cell, such as '|'. '' for nothing.")
    taxonomy_file: str | None = option(None, "The tree of labels, which may have some that no row has.")
    stop_word: str = option("unknown", "A name that ends a path, as an empty cell does. '' for none.")


class PathReader(Reader[PathColumns]):
    columns_class = PathColumns

    def label_columns(self, table: Table, columns: PathColumns) -> list[str]:
        return path_columns(table, columns)

    def is_usual(self, column: str) -> bool:
        return super().is_usual(column) or names_level_columns([column])

    def settle(self, table: Table, columns: PathColumns, old: Mapping[str, Any]) -> PathColumns:
        """Labels that stand side by side would make a tree that means nothing."""
        if columns.path_separator is None and (example := side_by_side(table, self.label_columns(table, columns))):
            raise UserError(
                f"{table.name}: {example[:80]} looks like labels that stand side by side. If so, use the task "
                "`classify`; if it is a path in a tree, add --path_separator ''."
            )
        return columns

    def read_target(self, row: Row, columns: PathColumns) -> Paths | None:
        return read_paths([row.get(column) for column in columns.label_columns or []], columns) or None

    def survey(self, inputs: Iterable[str], targets: Iterable[Paths], columns: PathColumns) -> dict[str, Any]:
        targets = list(targets)
        if columns.path_separator is None and len(columns.label_columns or []) == 1:
            for path in (path for target in targets for path in target):
                if len(path) > 2 and any("|" in name for name in path[1:-1]):
                    raise ValueError(
                        f"{path} may be several paths. If so, add --path_separator '|'; if not, --path_separator ''."
                    )
        return {"several_labels": any(len(target) > 1 for target in targets)}


def path_columns(table: Table, columns: PathColumns) -> list[str]:
    if columns.label_columns is not None:
        found = find_columns(table, columns.label_columns, "label_columns")
    else:
        families = defaultdict(list)
        for column in table.columns:
            if match := LEVEL_COLUMN.fullmatch(column.strip()):
                families[match[1].lower()].append((int(match[2]), column))
        candidates = [[column for _, column in sorted(family)] for family in families.values()]
        candidates += [[column] for column in usual_columns(table, USUAL_LABEL_COLUMNS)]
        if len(candidates) != 1:
            raise missing_column(table, f"cannot tell which columns hold the label. {ONE_HOT_ADVICE}", "label_columns")
        found = find_columns(table, candidates[0], "label_columns")
    if len(found) > 1 and columns.label_separator:
        raise UserError(f"--label_separator does not apply, and must be '': the levels are columns, {', '.join(found)}")
    return found


def names_level_columns(header: Sequence[str]) -> bool:
    return bool(header) and all(LEVEL_COLUMN.fullmatch(cell) or cell in USUAL_LABEL_COLUMNS for cell in header)


def read_paths(cells: Sequence[Any], columns: PathColumns) -> list[list[str]]:
    """A row's distinct paths. A cell has several as a list of lists, or with `path_separator` between them."""
    rows = [cells]
    if len(cells) == 1:
        items = _split(cells[0], columns.path_separator or "")
        if columns.path_separator or any(isinstance(item, SEQUENCES) for item in items):
            rows = [[item] for item in items]
    paths = (read_path(row, columns) for row in rows)
    return list({path_key(path): path for path in paths if path}.values())


def read_path(cells: Sequence[Any], columns: PathColumns) -> list[str]:
    """The names in a row's label cells, down to where the path stops."""
    parts = cells if len(cells) > 1 else _split(cells[0], columns.label_separator)
    names = [cell_name(part) for part in parts]
    stops = [name_key(name) in ("", name_key(columns.stop_word)) for name in names]
    depth = stops.index(True) if any(stops) else len(names)
    if not all(stops[depth:]):
        cause = f"{names[depth]!r}, the --stop_word," if names[depth] else "empty"
        raise ValueError(f"a gap in the path {names}: level {depth + 1} is {cause} but a later level has a name")
    if depth > MAX_DEPTH:
        raise ValueError(f"the path has {depth} levels, and the limit is {MAX_DEPTH}")
    return names[:depth]


def _split(cell: Any, separator: str | None) -> Sequence[Any]:
    if (items := cell_list(cell)) is not None:
        return items
    return [cell_text(cell)] if separator == "" else cell_text(cell).split(separator or DEFAULT_SEPARATOR)
