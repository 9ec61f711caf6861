"""Metrics for one class a row."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import datasets

from headzoo.tasks.metrics import Counts, LocalMetric, class_totals, precision_recall_f1


class ClassScores(LocalMetric):
    """Accuracy; precision, recall, F1 and support of each class that is true or predicted; and their means.

    `pair` names a model's two classes. `f1` is then that of the one with fewer true rows or, in a tie, of the first.
    """

    row_types = (datasets.Value("string"),)

    def __init__(self, pair: Sequence[str] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.pair = pair

    def count(self, predictions: Sequence[str], references: Sequence[str]) -> Counts:
        return Counter(zip(references, predictions, strict=True))

    def summarize(self, counts: Counts) -> dict[str, float]:
        pair, (right, given, true) = self.pair, class_totals(counts)
        names = sorted({*given, *true})
        scores = {name: precision_recall_f1(right[name], given[name], true[name]) for name in {*names, *(pair or ())}}
        result = {"accuracy": right.total() / true.total()}
        if pair:
            result["f1"] = scores[min(pair, key=true.__getitem__)]["f1"]
        for measure in ("precision", "recall", "f1"):
            values = [scores[name][measure] for name in names]
            result[f"macro_{measure}"] = fmean(values)
            result[f"weighted_{measure}"] = fmean(values, [true[name] for name in names])
        for name in sorted(scores):
            result |= {f"{measure}_{name}": value for measure, value in scores[name].items()}
            result[f"support_{name}"] = true[name]
        return result
