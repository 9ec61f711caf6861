"""Metrics for one class a row."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import datasets

from headzoo.tasks.metrics import LocalMetric, precision_recall_f1


class ClassScores(LocalMetric):
    """Accuracy; precision, recall, F1 and support of each class that is true or predicted; and their means.

    `pair` names a model's two classes. `f1` is then that of the one with fewer true rows or, in a tie, of the first.
    """

    row_types = (datasets.Value("string"),)

    def _compute(
        self, predictions: Sequence[str], references: Sequence[str], pair: Sequence[str] | None = None
    ) -> dict[str, float]:
        given, true = Counter(predictions), Counter(references)
        right = Counter(p for p, r in zip(predictions, references, strict=True) if p == r)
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
