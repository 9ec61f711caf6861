"""Ratings: each text has a value on an ordered scale."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor

from headzoo.data.files import file_type
from headzoo.data.tables import GRIDS, Row, Source, Table
from headzoo.defaults import Tuning
from headzoo.models.rating import RatingConfig, RatingModel
from headzoo.models.runtime.names import name_key
from headzoo.tasks.base import Task, Verdict, drawn_classes
from headzoo.tasks.rating.calibration import calibrate
from headzoo.tasks.rating.scale import (
    RatingColumns,
    learn_levels,
    nearest_levels,
    parse_number,
    read_rating,
)

log = logging.getLogger(__name__)
TOTALS = ("total", "totals", "grand total", "subtotal", "sum")
MAX_STRATA = 21  # 0 to 10 in halves


class RatingTask(Task[RatingColumns]):
    name = "rating"
    model_class = RatingModel
    columns_class = RatingColumns
    main_metric = "mse"
    tuning = Tuning(warmup_rows=0, one_epoch_rows=35_000, rate=2e-4, head_rate=3e-3, freeze_embeddings=True)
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

    def strata(self, targets: Sequence[float]) -> list[float]:
        """Real ratings fall into tenths, with the two ends apart, so that training keeps the whole range."""
        if len(set(targets)) <= MAX_STRATA:
            return list(targets)
        tenths = np.quantile(targets, np.linspace(0, 1, 11))
        return np.where(np.equal(targets, tenths[-1]), 11, np.searchsorted(tenths, targets)).tolist()

    def class_counts(self, targets: Sequence[float]) -> Counter[str]:
        return Counter(f"{rating:g}" for rating in targets) if len(set(targets)) <= MAX_STRATA else Counter()

    def label_space(self, targets: Sequence[float], columns: RatingColumns) -> dict[str, Any]:
        words, levels = columns.label_order, learn_levels(targets)
        if len(levels) < 2:
            rating = words[int(levels[0]) - 1] if words else levels[0]
            raise ValueError(f"every training row has the rating {rating}; a model needs at least two")
        if words:
            levels = list(range(1, len(words) + 1))
        log.info("A scale of %d levels, from %s to %s", len(levels), (words or levels)[0], (words or levels)[-1])
        counts = np.bincount(nearest_levels(targets, levels), minlength=len(levels))
        return {"levels": levels, "level_names": words, "level_counts": counts.tolist()}

    def known_targets(self, config: RatingConfig) -> list[float]:
        return [] if config.level_names else list(map(float, config.levels or []))

    def trained_targets(self, config: RatingConfig) -> list[float]:
        return list(map(float, config.levels or []))

    def label_test(self, config: RatingConfig) -> Callable[[float], dict[str, bool]]:
        """A rating between two levels is on the scale."""
        lowest, *_, highest = config.levels or []
        return lambda rating: {f"{rating:g}": lowest <= rating <= highest}

    def encode_targets(self, config: RatingConfig, targets: Sequence[float]) -> list[float]:
        return list(targets)

    def metrics(self, config: RatingConfig) -> list[Any]:
        from headzoo.tasks.rating.metrics import RatingScores

        return [RatingScores(config.levels or [])]

    def metric_rows(
        self, config: RatingConfig, predictions: Iterable[dict[str, Any]], targets: Iterable[float]
    ) -> Iterable[Any]:
        levels = config.levels or []
        values = dict(zip(config.level_names or levels, map(float, levels), strict=True))
        return (([p["rating"], values[p["label"]]], [float(t)]) for p, t in zip(predictions, targets, strict=True))

    def verdicts(self, config: RatingConfig, prediction: dict[str, Any], target: float) -> list[Verdict]:
        given, true = ((str(row["label"]),) for row in (prediction, self.as_prediction(config, target)))
        return [Verdict(prediction["score"], given, true, prediction.get("unsure", False))]

    def as_prediction(self, config: RatingConfig, target: float) -> dict[str, Any]:
        levels = config.levels or []
        label = (config.level_names or levels)[nearest_levels([target], levels)[0]]
        return {"rating": min(max(target, levels[0]), levels[-1]), "label": label}

    def rehearsal_targets(
        self, model: RatingModel, config: Any, logits: Tensor, generator: torch.Generator
    ) -> list[float]:
        levels: list[Any] = model.config.levels or []
        if model.config.level_names and config.level_names:  # a new word moves those above it
            levels = [read_rating(word, config.level_names) for word in model.config.level_names]
        return [float(levels[number]) for number in drawn_classes(model.head.chances(logits), generator)]

    def finish(
        self, model: RatingModel, train: Dataset, validation: Dataset | None, logits: Tensor | None
    ) -> Tensor | None:
        if validation is None or logits is None:
            return logits
        return calibrate(model.head, logits, torch.tensor(validation["target"][:]))
