"""Ratings as people write them."""

import logging
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from headzoo.data.columns import Columns, cell_name
from headzoo.data.files import file_type
from headzoo.data.tables import GRIDS, Row, Source, Table
from headzoo.errors import suggestion
from headzoo.models.runtime.names import name_key
from headzoo.models.specs.options import option
from headzoo.tasks.reader import Reader

log = logging.getLogger(__name__)
TOTALS = ("total", "totals", "grand total", "subtotal", "sum")
NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)(?: ?stars?)?")
MISSING = ("", "na", "n/a", "nan", "null", "none")


@dataclass
class RatingColumns(Columns):
    label_order: list[str] | None = option(None, "The words of the scale, from lowest to highest.")

    def __post_init__(self) -> None:
        keys = [name_key(word) for word in self.label_order or ()]
        if self.label_order is not None and (len(keys) < 2 or len(set(keys) - {""}) < len(keys)):
            raise ValueError("label_order needs two or more different words, each given apart")


class RatingReader(Reader[RatingColumns]):
    columns_class = RatingColumns
    usual_label_columns = ("label", "rating", "stars", "score", "overall", "grade")

    def open(self, source: Source, name: str, columns: RatingColumns) -> Table:
        """A file that starts with a rating and a text has no header: the form in which Yelp-5 was published."""
        table = super().open(source, name, columns)
        if not isinstance(source, str | os.PathLike) or file_type(Path(source)) not in GRIDS:
            return table
        numeric = [parse_number(name_key(cell)) is not None for cell in table.columns]
        if sorted(numeric) != [False, True] or {*table.columns} & {*(columns.label_columns or ())}:
            return table
        log.info(r"%s has no header: reading a rating and a text, with \n as a line break", table.name)
        text, label = (columns.text_columns or ["text"])[0], (columns.label_columns or ["label"])[0]
        names = [label, text] if numeric[0] else [text, label]
        return super().open(source, name, replace(columns, column_names=names, backslash_escapes=True))

    def read_target(self, row: Row, columns: RatingColumns) -> float | None:
        if (text := self.read_input(row, columns).strip()).casefold().removesuffix(":") in TOTALS:
            raise ValueError(f"the text is {text!r}, so this looks like a sum of the ratings: remove the row")
        return read_rating(row.get((columns.label_columns or [""])[0]), columns.label_order)


def read_rating(cell: Any, order: Sequence[str] | None) -> float | None:
    """A number; for a word, its place in `order`, from 1. None if the cell is empty or says so."""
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
    if (rating := parse_number(key)) is None:
        raise ValueError(f"the rating {text[:60]!r} is not a number. For words, give their order with --label_order.")
    if re.search(r"[1-9]\d*,\d{3}\b", key):
        raise ValueError(f"the comma in {text!r} may mark decimals or thousands. Write a point, or nothing.")
    return rating


def parse_number(key: str) -> float | None:
    match = NUMBER.fullmatch(key.replace("\N{MINUS SIGN}", "-"))
    number = float(match[1].replace(",", ".")) if match else math.inf
    return number if abs(number) < 1e30 else None
