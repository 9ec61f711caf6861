"""Ratings as people write them, and the scale that they imply."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from headzoo.data.columns import Columns, cell_name
from headzoo.errors import suggestion
from headzoo.models.config import option
from headzoo.models.runtime.names import name_key

MAX_LEVELS = 101  # every whole percentage; a scale with more values is read as real
MIN_GAP = 1e-5  # as a share of the largest value; models compute in fp32, where closer levels would merge
NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)(?: ?stars?)?")
MISSING = ("", "na", "n/a", "nan", "null", "none")


@dataclass
class RatingColumns(Columns):
    label_order: list[str] | None = option(None, "The words of the scale, from lowest to highest.")

    def __post_init__(self) -> None:
        keys = [name_key(word) for word in self.label_order or ()]
        if self.label_order is not None and (len(keys) < 2 or len(set(keys) - {""}) < len(keys)):
            raise ValueError("label_order needs two or more different words, each given apart")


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


def learn_levels(ratings: Sequence[float]) -> list[float]:
    """The distinct ratings or, where there are many, those at evenly spaced ranks. Whole numbers stay whole."""
    values = np.unique(ratings)
    if len(values) > MAX_LEVELS:
        values = np.unique(np.quantile(ratings, np.linspace(0, 1, MAX_LEVELS), method="nearest"))
    levels, gap = [float(values[0])], MIN_GAP * np.abs(values).max()
    for value in values.tolist():
        if value - levels[-1] > gap:
            levels.append(value)
    if len(levels) > 1:
        levels[-1] = float(values[-1])
    return list(map(int, levels)) if all(level.is_integer() for level in levels) else levels


def nearest_levels(ratings: Sequence[float], levels: Sequence[float]) -> np.ndarray:
    return np.searchsorted((np.array(levels[1:]) + levels[:-1]) / 2, ratings)
