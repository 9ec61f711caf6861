"""What the readers of other tools' files share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

Row: TypeAlias = dict[str, Any]
PlacedRows: TypeAlias = Iterator[tuple[str, Row]]  # (place, such as "line 7", row)
TEXT, LABEL, ENTITIES = "text", "label", "entities"  # columns that every task finds unasked


class Tags(list[str]):
    """A cell of labels that its format says stand side by side, and so are no path in a tree."""


@dataclass(frozen=True)
class Export:
    """A file that a tool wrote."""

    records: Callable[[], Iterator[tuple[str, Any]]]  # each call starts again at the first (place, record)
    is_wanted: Callable[[str], bool]  # whether a flag or the task looks for a column of this name


@dataclass(frozen=True)
class Format:
    """`read` gives a row for each record. One that is not to be learnt has no label, and its place says why."""

    fits: Callable[[Sequence[Any]], bool]  # given the first records
    read: Callable[[Export], PlacedRows]


def has_key(records: Sequence[Any], key: str, kind: type = object) -> bool:
    """Whether any record has a value of that kind under the key."""
    return any(isinstance(record, dict) and key in record and isinstance(record[key], kind) for record in records)


def renamed(row: Row, names: dict[str, str]) -> Row:
    """A renamed cell replaces any that had its new name."""
    kept = {name: cell for name, cell in row.items() if name not in names}
    return kept | {new: row[old] for old, new in names.items() if old in row}
