"""The ways in which a cell holds labels, and telling from a whole column which one it uses."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from headzoo.data.columns import cell_list, cell_name
from headzoo.models.runtime.names import name_key, without_point_zero

MARKS = dict.fromkeys(("1", "true", "yes", "x"), True) | dict.fromkeys(("0", "false", "no"), False)
SEPARATORS = "|;,"
NO_LABEL_HELP = "Cells that mean that a row is not labelled (default: -, and -1 among 0, 1, 2)."


def label_name(cell: Any) -> str:
    return without_point_zero(cell_name(cell))


def cell_items(cell: Any) -> list[Any] | None:
    """Those of a list; of a dict from names to scores, the names that score a half or more. None for another cell."""
    if isinstance(cell, Mapping):
        if not all(isinstance(score, int | float | None) for score in cell.values()):
            raise ValueError(f"expected labels, found {str(cell)[:60]}")
        return [name for name, score in cell.items() if (score or 0) >= 0.5]
    return cell_list(cell)


def mark(cell: Any) -> bool | None:
    """Whether a cell of a one-hot column or list is set. None if it is empty; a ValueError if it is no mark."""
    key = name_key(cell_name(cell))
    if key and key not in MARKS:
        raise ValueError(f"expected 0 or 1, not {key[:60]!r}")
    return MARKS.get(key)


def type_name(cell: Any) -> str:
    return type(cell.item() if isinstance(cell, np.generic) else cell).__name__


def usual_no_labels(names: Collection[str]) -> list[str]:
    """How SNLI and GLUE mark a row without a label, unless these names show that it is a class, as in -1, 0, 1."""
    others = set(names) - {"-", "-1", ""}
    found = ["-"] if all(any(map(str.isalnum, name)) for name in others) else []
    return found + (["-1"] if others >= {"0", "1", "2"} and all(map(str.isdecimal, others)) else [])


def usual_separator(cells: Collection[str]) -> str:
    """What divides the labels in a column with these distinct cells, or '' if each is one label."""
    whole = set(map(name_key, cells))
    for separator in SEPARATORS:
        joined = sorted(cell for cell in whole if separator in cell)
        parts = {part.strip() for cell in joined for part in cell.split(separator)} - {""}
        if parts and 2 * len(parts & whole) >= len(parts):  # most of them also stand alone
            return separator
        if joined and (separator == "|" or len(parts) < len(joined)):
            raise ValueError(
                f"{joined[0][:60]!r} may be several labels. If so, add --label_separator '{separator}'; "
                "if it is one, --label_separator ''."
            )
    return ""
