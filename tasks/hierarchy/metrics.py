"""Metrics for label paths."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import datasets
import evaluate

from headzoo.tasks.metrics import LocalMetric

Paths = Sequence[Sequence[str]]


class PathMetric(LocalMetric):
    row_type = datasets.List(datasets.Value("string"))  # the names, from the top level down


class PathAccuracy(PathMetric):
    """The share of whole paths that are right; and for each level, of rows that reach it, the share right so far."""

    def _compute(self, predictions: Paths, references: Paths) -> dict[str, float]:
        pairs = list(zip(predictions, references, strict=True))
        levels = {
            f"level_{level}_accuracy": fmean(p[:level] == r[:level] for p, r in pairs if len(r) >= level)
            for level in range(1, max(map(len, references)) + 1)
        }
        return {
            "path_accuracy": fmean(p == r for p, r in pairs),
            **levels,
            "mean_level_accuracy": fmean(levels.values()),
        }


class NodeF1(PathMetric):
    """F1 with each path read as the set of its nodes. The macro mean is over nodes that are true or predicted."""

    def _compute(self, predictions: Paths, references: Paths) -> dict[str, float]:
        right: Counter[tuple[str, ...]] = Counter()
        mentions: Counter[tuple[str, ...]] = Counter()
        for pair in zip(predictions, references, strict=True):
            predicted, true = ({tuple(path[: level + 1]) for level in range(len(path))} for path in pair)
            right.update(predicted & true)
            mentions.update([*predicted, *true])
        return {
            "micro_f1": 2 * right.total() / mentions.total(),
            "macro_f1": fmean(2 * right[node] / count for node, count in mentions.items()),
        }


def score_paths(predictions: Paths, references: Paths) -> dict[str, float]:
    metrics = evaluate.combine([PathAccuracy(keep_in_memory=True), NodeF1(keep_in_memory=True)])
    return metrics.compute(predictions=predictions, references=references)
