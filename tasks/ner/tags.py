"""Tags as corpora spell them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from headzoo.data.columns import cell_name
from headzoo.models.runtime.tags import OUTSIDE

ReadTag = Callable[[Any], str]  # from a cell to O, or to a type after B-, I-, E- or S-
WORD_NAMES = ("tokens", "words", "token", "word", "form")  # of columns
TAG_NAMES = ("ner_tags", "ner_tag", "tags", "tag", "ner", "labels", "label", "entity", "bio", "iob", "iob2")
TAG = re.compile(r"[Oo]|([BIESLUMbieslum])[-_]([^\s\"',\]]+)")
SPACED_TAG = re.compile(r"([BIESLUM])-(.+)")
TYPE_FIRST = re.compile(r"(.+)[-_]([BIES])")
SAME_PREFIX = str.maketrans("LUM", "ESI")  # BILOU and BMES
EMPTY_CELLS = ("_", "-")
ONLY_TYPE = "ENTITY"  # of tags that name none


def read_tag(cell: Any) -> str:
    """One such as O or B-PER."""
    text = cell_name(cell)
    match = TAG.fullmatch(text) or SPACED_TAG.fullmatch(text)
    if not match:
        advice = " Numbers need their names, as a data set's ClassLabel gives them." if text.isdecimal() else ""
        raise ValueError(f"{text[:40]!r} is not a tag such as O, B-PER or I-PER.{advice}")
    return f"{match[1].upper().translate(SAME_PREFIX)}-{match[2]}" if match[1] else OUTSIDE


def is_tag(cell: str) -> bool:
    """Whether it is one tag, whose type may hold spaces."""
    first, *rest = cell.split(" ")
    return bool(TAG.fullmatch(first)) and not (rest and (first in "Oo" or any(map(TAG.fullmatch, rest))))


def tag_reader(cells: Sequence[str]) -> ReadTag | None:
    """How to read the column of which these are some cells. None if it holds no tags."""
    counts = Counter(cells)
    outside = counts.pop("O", 0) + counts.pop("o", 0)
    empty = sum(counts.pop(cell, 0) for cell in EMPTY_CELLS)
    prefixed = sum(count for cell, count in counts.items() if is_tag(cell))
    if prefixed and prefixed == counts.total() and not outside:
        return _read_tag_or_empty
    if 2 * (outside + prefixed) > len(cells) and 2 * prefixed >= counts.total():
        return read_tag
    if outside < max([1, empty, *counts.values()]) or any(map(str.isdecimal, counts)):
        return None
    if counts.keys() <= set("BIESLUM"):
        return _read_prefix_alone
    return _read_type_first if all(map(TYPE_FIRST.fullmatch, counts)) else _read_type_alone


def _read_tag_or_empty(cell: Any) -> str:
    return OUTSIDE if cell in EMPTY_CELLS else read_tag(cell)


def _read_prefix_alone(cell: Any) -> str:
    return OUTSIDE if cell in ("O", "o") else read_tag(f"{cell}-{ONLY_TYPE}")


def _read_type_first(cell: Any) -> str:
    match = TYPE_FIRST.fullmatch(cell_name(cell))
    return read_tag(f"{match[2]}-{match[1]}" if match else cell)


def _read_type_alone(cell: Any) -> str:
    """IO tags: neighbouring words of one type are one entity."""
    text = cell_name(cell)
    return read_tag(text if not text or is_tag(text) else f"I-{text}")
