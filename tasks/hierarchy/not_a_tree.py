"""Telling a row's several labels from the levels of one path, since both are written as lists or as columns."""

from collections.abc import Mapping, Sequence
from typing import Any

from headzoo.data.columns import cell_list, cell_name
from headzoo.data.tables import Row, Table, Tags
from headzoo.models.runtime.names import LabelPath, path_key


def side_by_side(table: Table, columns: Sequence[str]) -> str | None:
    """An example, if the label columns look like no tree. It reads only as far as they might."""

    def read(row: Row) -> Any:
        cells = [row.get(name) for name in columns]
        if isinstance(cells[0], Mapping | Tags):
            return cells[0]
        items = cells if len(cells) > 1 else cell_list(cells[0])
        if items is None:
            return cell_name(cells[0]) or None
        return "paths" if any(cell_list(item) is not None for item in items) else path_key(map(cell_name, items))

    lists: set[LabelPath] = set()
    for _, cell in table.parse(read):
        if isinstance(cell, Mapping) or (isinstance(cell, Tags) and len(cell) > 1):
            return str(cell)
        if isinstance(cell, str) or (len(columns) > 1 and not _are_marks([cell])):
            return None
        if cell is not None:
            lists.add(path_key(cell))
    longest = max(sorted(lists), key=len, default=())
    tops, lower = {names[0] for names in lists if names}, {name for names in lists for name in names[1:]}
    if len(longest) < 2:
        return "[]" if () in lists and tops else None
    # In a tree, few of the lower names are also at its top, unless they are numbers.
    is_mixed = 2 * len(lower & tops) > len(lower) and not all(map(str.isdecimal, lower))
    return str(list(longest)) if is_mixed or _are_marks(lists) else None


def _are_marks(lists: Any) -> bool:
    return all(name in ("0", "1", "true", "false") for names in lists for name in names)
