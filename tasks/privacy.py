"""Keeping the words of a single row out of what is fitted, and so out of what is shared."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TypeVar

from headzoo.models.runtime.names import text_key
from headzoo.models.specs.base import MIN_WORD_ROWS

ItemT = TypeVar("ItemT", bound=Hashable)


def common_items(rows: Iterable[tuple[str, Iterable[ItemT]]]) -> list[ItemT]:
    """The items that enough distinct rows have. A row is its text, and its words, tokens or features."""
    counts: Counter[ItemT] = Counter()
    seen = set()
    for text, items in rows:
        if (key := text_key(text)) not in seen:
            seen.add(key)
            counts.update(set(items))
    return [item for item, count in counts.items() if count >= MIN_WORD_ROWS]
