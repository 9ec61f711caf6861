"""Metrics for flat classes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import datasets

from headzoo.tasks.metrics import Counts, LocalMetric, class_totals, precision_recall_f1

ROLES = ("right", "given", "true")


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
        right, given, true = class_totals(counts)
        result = {"accuracy": right.total() / true.total()}
        if self.pair:
            rarer = min(self.pair, key=true.__getitem__)
            result["f1"] = precision_recall_f1(right[rarer], given[rarer], true[rarer])["f1"]
        return result | _by_class(right, given, true, self.pair or ())


class LabelScores(LocalMetric):
    """For any number of labels a row. `accuracy` is the share of rows whose labels are all right."""

    row_types = (datasets.List(datasets.Value("string")),)

    def count(self, predictions: Sequence[Any], references: Sequence[Any]) -> Counts:
        counts: Counts = Counter()
        for given, true in zip(map(set, predictions), map(set, references), strict=True):
            counts["rows", given == true] += 1
            for role, names in zip(ROLES, (given & true, given, true), strict=True):
                counts.update((role, name) for name in names)
        return counts

    def summarize(self, counts: Counts) -> dict[str, float]:
        right, given, true = (Counter({key[1]: n for key, n in counts.items() if key[0] == role}) for role in ROLES)
        micro = precision_recall_f1(right.total(), given.total(), true.total())
        accuracy = counts["rows", True] / (counts["rows", True] + counts["rows", False])
        by_class = _by_class(right, given, true)
        first = {"micro_f1": micro["f1"], "macro_f1": by_class["macro_f1"], "accuracy": accuracy}
        return first | {f"micro_{measure}": value for measure, value in micro.items()} | by_class


def _by_class(right: Counts, given: Counts, true: Counts, also: Sequence[str] = ()) -> dict[str, float]:
    """The means over the classes that are true or given, and then the scores of each of those, and of `also`."""
    names, result = sorted({*given, *true}), {}
    scores = {name: precision_recall_f1(right[name], given[name], true[name]) for name in sorted({*names, *also})}
    for measure in ("precision", "recall", "f1"):
        values = {name: scores[name][measure] for name in names}
        result[f"macro_{measure}"] = sum(values.values()) / max(len(names), 1)
        result[f"weighted_{measure}"] = sum(true[name] * values[name] for name in names) / max(true.total(), 1)
    for name, own in scores.items():
        result |= {f"{measure}_{name}": value for measure, value in own.items()} | {f"support_{name}": true[name]}
    return result
