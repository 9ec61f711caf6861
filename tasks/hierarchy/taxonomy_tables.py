"""A label tree from a table with a header: one of paths, or one of labels and their parents."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from headzoo.data.columns import cell_name, cell_text
from headzoo.data.tables import Row, Table
from headzoo.errors import UserError
from headzoo.models.runtime.names import name_key
from headzoo.tasks.hierarchy.reader import LEVEL_COLUMN, PathColumns, names_level_columns, path_columns
from headzoo.tasks.hierarchy.taxonomy_edges import Edge, Entries, from_rows

log = logging.getLogger(__name__)
# Patterns for the names of columns, without case, spaces and underscores. The earlier pattern is preferred.
KIND = "(category|cat|class|label|node|child|topic)"
PARENT = (f"parent{KIND}?(id|code|key)|pid", f"parent{KIND}?(name)?")
ID = ("id", f"({KIND}|unique)(id|code|key)", "code|key", "slug")
NAME = ("child", "name", f"{KIND}name", f"{KIND}|title", "text|displayname")
DESCRIPTION = ("description", "desc|definition")
SUBLEVEL = re.compile(f"(sub)+{KIND}")
TIER = re.compile(r"tier\d+")
HEADERS = "Its header must name columns such as l1, l2; or path; or parent, child; or id, name, parent_id."


def column_like(columns: Sequence[str], patterns: Sequence[str]) -> str:
    """Empty if there is none."""
    return next((name for pattern in patterns for name in columns if re.fullmatch(pattern, _plain(name))), "")


def _plain(column: str) -> str:
    return re.sub(r"[\s_-]", "", column.casefold())


def is_taxonomy_column(name: str) -> bool:
    patterns = (*PARENT, *ID, *NAME, *DESCRIPTION, SUBLEVEL.pattern, TIER.pattern)
    return bool(column_like([name], patterns)) or names_level_columns([name_key(name)])


def from_table(table: Table, columns: PathColumns) -> Entries:
    parent, name, id_, described = (column_like(table.columns, role) for role in (PARENT, NAME, ID, DESCRIPTION))
    if parent and (name or id_):
        edges = _edges(table, [parent, name or id_, described, id_])
        has_others = bool({*table.columns} - {parent, id_, described})
        if not name and (has_others or all(edge.id.isdecimal() for edge in edges)):
            raise UserError(f"{table.name}: cannot tell which column has the labels' names. Call it name.")
        return from_rows(table.name, edges, parent)
    levels = _level_columns(table, columns)
    if unused := [column for column in table.columns if column not in (*levels, id_, described, "")]:
        log.warning("%s: the labels are from %s, and not %s. For levels, write l1, l2, ...", table.name, levels, unused)
    return (
        (place, [row.get(level) for level in levels] if len(levels) > 1 else row.get(levels[0]), row.get(described))
        for place, row in table.rows
    )


def _edges(table: Table, names: Sequence[str]) -> list[Edge]:
    def cells(row: Row) -> list[str]:
        parent, name, description, id_ = (row.get(name) if name else None for name in names)
        return [cell_name(parent), cell_name(name), cell_text(description), cell_name(id_)]

    return [Edge(place, *row) for place, row in table.parse(cells) if any(row)]


def _level_columns(table: Table, columns: PathColumns) -> list[str]:
    """Those that the training rows' labels are in, if the table has them. Else the usual ones."""
    asked = {name_key(name) for name in columns.label_columns or ()}
    sublevels = sorted((name for name in table.columns if SUBLEVEL.fullmatch(_plain(name))), key=len)
    if asked and asked <= set(map(name_key, table.columns)):
        return path_columns(table, replace(columns, label_separator=None))
    if numbered := [name for name in table.columns if LEVEL_COLUMN.fullmatch(name.strip())]:
        table, sublevels = replace(table, columns=numbered), []
    try:
        return path_columns(table, PathColumns()) + sublevels
    except UserError as error:  # its advice is for the training rows
        tiers = [name for name in table.columns if TIER.fullmatch(_plain(name))]
        if found := tiers or [name for name in [column_like(table.columns, ("path", *NAME))] if name]:
            return found + sublevels
        present = ", ".join(repr(name[:40]) for name in table.columns[:30])
        raise UserError(f"{table.name}: cannot tell which of {present} hold the labels. {HEADERS}") from error
