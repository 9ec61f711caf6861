"""Ratings as people write them."""

import logging
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from headzoo.data.columns import Columns, cell_name
from headzoo.data.files import file_type
from headzoo.data.tables import GRIDS, Row, Source, Table, Tags
from headzoo.data.workbooks import FormattedNumber
from headzoo.errors import suggestion
from headzoo.models.runtime.names import name_key
from headzoo.models.specs.options import option
from headzoo.tasks.reader import Reader

log = logging.getLogger(__name__)
TOTALS = ("total", "totals", "grand total", "subtotal", "sum")
NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)(?: ?stars?)?")
MISSING = ("", "na", "n/a", "nan", "null", "none")
DECIMAL = r"[+-]?\d+(?:[.,]\d+)?"
WORDS = r"[^\W\d]\D*"
OUT_OF = re.compile(
    rf"(?:rated )?({DECIMAL})(?: stars?)?(?: ?/ ?| (?:out of|of|von|sur|de|su|van) )({DECIMAL})(?: ?{WORDS})?"
)
NUMBERED_WORDS = (  # 1 - Poor, (1) Poor; and Poor (1), Poor = 1
    re.compile(rf"[(\[]?(?P<number>{DECIMAL})[-\N{{EN DASH}}\N{{EM DASH}}=:.)\]( ]+(?P<words>{WORDS})"),
    re.compile(rf"(?P<words>{WORDS}?)(?: ?[(\[]| ?= ?| - |: )(?P<number>{DECIMAL})[)\]]?"),
)
NO_ANSWER = re.compile(r"n/?a|not applicable|do(n.?t| not) know|no (answer|opinion)|refused|prefer not.*")
# Words that change what the number before them means. A spreadsheet turns 4/5 into 5-Apr.
NO_LEVEL = re.compile(r".*\bhalf\b.*|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
STAR, HOLLOW_STAR = "[★⭐🌟✭*]", "[☆✩]"
STARS = re.compile(rf"(?P<full>{STAR}*)(?P<half>1\N{{FRACTION SLASH}}2|⯪|⯨)?{HOLLOW_STAR}*")


@dataclass
class RatingColumns(Columns):
    label_order: list[str] | None = option(None, "The words of the scale, from lowest to highest.")

    def __post_init__(self) -> None:
        keys = [name_key(word) for word in self.label_order or ()]
        if self.label_order is not None and (len(keys) < 2 or len(set(keys) - {""}) < len(keys)):
            raise ValueError("label_order needs two or more different words, each given apart")

    @cached_property
    def tops(self) -> set[float | None]:
        """The 5 of `4/5`, for the rows read so far. Each table is read with its own copy of the columns."""
        return set()


class RatingReader(Reader[RatingColumns]):
    columns_class = RatingColumns
    usual_label_columns = ("label", "rating", "stars", "score", "overall", "grade")

    def open(self, source: Source, name: str, columns: RatingColumns) -> Table:
        """A file that starts with a rating and a text has no header: the form in which Yelp-5 was published."""
        table = super().open(source, name, columns)
        if not isinstance(source, str | os.PathLike) or file_type(Path(source)) not in GRIDS:
            return table
        keys = [name_key(cell) for cell in table.columns]
        numeric = [parse_number(key) is not None for key in keys]
        if not any(numeric) and not any(map(self.is_usual, keys)):
            numeric = [_out_of(key) is not None or _stars(key) is not None for key in keys]
        if sorted(numeric) != [False, True] or {*table.columns} & {*(columns.label_columns or ())}:
            return table
        log.info(r"%s has no header: reading a rating and a text, with \n as a line break", table.name)
        text, label = (columns.text_columns or ["text"])[0], (columns.label_columns or ["label"])[0]
        names = [label, text] if numeric[0] else [text, label]
        return super().open(source, name, replace(columns, column_names=names, backslash_escapes=True))

    def read_target(self, row: Row, columns: RatingColumns) -> float | None:
        if (text := self.read_input(row, columns).strip()).casefold().removesuffix(":") in TOTALS:
            raise ValueError(f"the text is {text!r}, so this looks like a sum of the ratings: remove the row")
        cell = row.get((columns.label_columns or [""])[0])
        if isinstance(cell, str) and not columns.label_order and (written := OUT_OF.fullmatch(name_key(cell))):
            columns.tops.add(parse_number(written[2]))
            if len(columns.tops) > 1:
                raise ValueError(f"{cell[:60]!r} is out of another number than the ratings above it. Use one scale.")
        return read_rating(cell, columns.label_order)


def read_rating(cell: Any, order: Sequence[str] | None) -> float | None:
    """A number; for a word, its place in `order`, from 1. None if the cell is empty or says so."""
    if isinstance(cell, Tags):
        if len(cell) > 1:
            raise ValueError(f"a row takes one rating, and this has {len(cell)}: {str(cell)[:60]}")
        cell = cell[0] if cell else None
    if isinstance(cell, FormattedNumber) and not order:
        cell = cell.number
    text = cell_name(cell)
    key = name_key(text)
    if order:
        keys = [name_key(word) for word in order]
        if key in keys:
            return float(keys.index(key) + 1)
    if key in MISSING:
        return None
    if order:
        raise ValueError(f"{text[:60]!r} is not in --label_order.{suggestion(text, order)}")
    numbered = _numbered_words(key)
    if numbered and NO_ANSWER.fullmatch(numbered[1]):
        return None
    readings = (parse_number(key), _out_of(key), _stars(key), numbered and numbered[0])
    if (rating := next((reading for reading in readings if reading is not None), None)) is None:
        raise ValueError(f"the rating {text[:60]!r} is not a number. For words, give their order with --label_order.")
    if re.search(r"[1-9]\d*,\d{3}\b", key):
        raise ValueError(f"the comma in {text!r} may mark decimals or thousands. Write a point, or nothing.")
    return rating


def parse_number(key: str) -> float | None:
    match = NUMBER.fullmatch(key.replace("\N{MINUS SIGN}", "-"))
    number = float(match[1].replace(",", ".")) if match else math.inf
    return number if abs(number) < 1e30 else None


def _out_of(key: str) -> float | None:
    """`4/5` and `4.0 out of 5 stars` are 4."""
    if not (match := OUT_OF.fullmatch(key)):
        return None
    rating, top = parse_number(match[1]), parse_number(match[2])
    return rating if rating is not None and top is not None and rating <= top else None


def _stars(key: str) -> float | None:
    """`★★★★☆` and `4★` are 4. Under five hollow stars alone may be that many stars or none, and so are neither."""
    key = re.sub("[ \N{VARIATION SELECTOR-16}]", "", key)
    if counted := re.fullmatch(f"({DECIMAL}){STAR}", key):
        return parse_number(counted[1])
    match = STARS.fullmatch(key)
    if not match or not (match["full"] or match["half"] or len(key) >= 5):
        return None
    return len(match["full"]) + 0.5 * bool(match["half"])


def _numbered_words(key: str) -> tuple[float | None, str] | None:
    """The number and the words of an answer such as `1 - Strongly disagree`."""
    for form in NUMBERED_WORDS:
        if (match := form.fullmatch(key.replace("\N{MINUS SIGN}", "-"))) and not NO_LEVEL.fullmatch(match["words"]):
            return parse_number(match["number"]), match["words"].rstrip(")")
    return None
