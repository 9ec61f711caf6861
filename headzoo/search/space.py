"""The options that `compare` and `sweep` vary, and what the two share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from headzoo.errors import UserError
from headzoo.settings.flags import convert_values, flags_of
from headzoo.settings.options import DataOptions
from headzoo.settings.run_settings import Settings, make_settings, train_flags
from headzoo.settings.trainer_flags import DEFAULT_SEED
from headzoo.tasks.base import Task

# They change which rows train, and leave the held-out rows as they are.
TRAINING_ROW_OPTIONS = ("equalize_classes", "extra_majority_rows")
ENCODER_OPTIONS = ("model_name_or_path", "encoder_size", "time_limit")


def row_options(task: Task) -> set[str]:
    return {"data_seed", *flags_of(DataOptions, task.reader.columns_class)}


@dataclass
class Range:
    low: Any
    high: Any

    @property
    def is_log(self) -> bool:
        return self.low > 0 and self.high >= 10 * self.low

    def place(self, value: float) -> float:
        """From 0 at the low end to 1 at the high one."""
        value, low, high = map(math.log if self.is_log else float, (max(value, self.low), self.low, self.high))
        return min(1.0, (value - low) / (high - low))

    def value(self, place: float) -> Any:
        value = self.low * (self.high / self.low) ** place if self.is_log else self.low + place * (self.high - self.low)
        return round(value) if isinstance(self.low, int) else min(max(float(f"{value:.3g}"), self.low), self.high)


@dataclass
class Variants:
    task: Task
    recipe: Mapping[str, Any]
    flags: Mapping[str, Any]
    space: dict[str, Range | list[Any]]

    @classmethod
    def parse(cls, task: Task, recipe: Mapping[str, Any], flags: Mapping[str, Any], words: Sequence[str]) -> "Variants":
        """Each word is `option=a,b,c` or `option=low..high`."""
        known, space = train_flags(task), dict[str, Range | list[Any]]()
        for word in words:
            name, _, text = word.lstrip("-").partition("=")
            name, is_range = name.replace("-", "_"), ".." in text and "/" not in text
            if name in row_options(task) - {*TRAINING_ROW_OPTIONS}:
                raise UserError(f"{name} cannot vary: every variant must be scored on the same rows")
            if not text or name in space:
                raise UserError(f"--vary takes each option once, as NAME=A,B,C or NAME=LOW..HIGH, not {word}")
            values = [convert_values(known, {name: part})[name] for part in text.split(".." if is_range else ",")]
            if is_range and not (len(values) == 2 and type(values[0]) in (int, float) and values[0] < values[1]):
                raise UserError(f"{word}: a range needs two numbers, the lower first")
            space[name] = Range(*values) if is_range else values
        return cls(task, recipe, flags, space)

    def settings(self, point: Mapping[str, Any] | None = None) -> Settings:
        """A varied seed leaves the split alone. Unless the user says otherwise, all have the same small encoder."""
        base = {**self.recipe, **self.flags}
        is_open = all({**base, **self.space}.get(name) is None for name in ENCODER_OPTIONS)
        size = {"encoder_size": "small"} if is_open and self.task.has_encoder else {}
        seed = {"data_seed": base.get("data_seed", base.get("seed", DEFAULT_SEED))} if "seed" in self.space else {}
        return make_settings(self.task, self.recipe, {**self.flags, **size, **seed, **(point or {})})

    def grid(self) -> list[dict[str, Any]]:
        """Every combination, each checked before any trains. A range gives its ends and its middle."""
        axes = (dict.fromkeys(map(v.value, (0, 0.5, 1))) if isinstance(v, Range) else v for v in self.space.values())
        points = [dict(zip(self.space, values, strict=True)) for values in product(*axes)]
        for point in points:
            self.settings(point)
        return points
