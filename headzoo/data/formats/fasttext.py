"""fastText: a line is a text, and each of its words that starts with `__label__` is a label."""

import re
from collections.abc import Sequence
from typing import Any

from headzoo.data.formats.base import LABEL, TEXT, Export, PlacedRows, Tags

LABEL_WORD = re.compile(r"(?<!\S)__label__(\S+?),?(?:\s+,)?(?:\s+|$)")  # some scripts put a comma after it


class Line(str):
    """A record that is a line of a file, and no JSON string."""


def fits(records: Sequence[Any]) -> bool:
    return any(isinstance(record, Line) for record in records)


def read(export: Export) -> PlacedRows:
    for place, line in export.records():
        names = Tags(dict.fromkeys(LABEL_WORD.findall(line)))
        yield place, {TEXT: LABEL_WORD.sub("", line).strip(), LABEL: names or None}
