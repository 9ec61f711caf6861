"""Metrics for label paths. A row is one path, as a list of names from the top, or a list of such paths."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import datasets
import evaluate

from headzoo.models.names import LabelPath, with_ancestors
from headzoo.tasks.metrics import LocalMetric

PATH = datasets.List(datasets.Value("string"))


def _as_sets(*columns: Sequence[Any]) -> Iterator[tuple[set[LabelPath], ...]]:
    sets = ([{tuple(row)} if isinstance(row[0], str) else set(map(tuple, row)) for row in rows] for rows in columns)
    return zip(*sets, strict=True)


class PathAccuracy(LocalMetric):
    """The share of rows whose paths are all right; and for each level, of rows that reach it, those right so far."""

    row_types = (PATH, datasets.List(PATH))

    def _compute(self, predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, float]:
        pairs = list(_as_sets(predictions, references))
        levels = {
            f"level_{level}_accuracy": fmean(
                {path[:level] for path in given} == {path[:level] for path in true}
                for given, true in pairs
                if max(map(len, true)) >= level
            )
            for level in range(1, max(len(path) for _, true in pairs for path in true) + 1)
        }
        return {
            "path_accuracy": fmean(given == true for given, true in pairs),
            **levels,
            "mean_level_accuracy": fmean(levels.values()),
        }


class NodeF1(LocalMetric):
    """F1 with each row read as the set of its paths' nodes. The macro mean is over nodes that are true or predicted."""

    row_types = PathAccuracy.row_types

    def _compute(self, predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, float]:
        right: Counter[LabelPath] = Counter()
        mentions: Counter[LabelPath] = Counter()
        for pair in _as_sets(predictions, references):
            predicted, true = (set(with_ancestors(paths)) for paths in pair)
            right.update(predicted & true)
            mentions.update([*predicted, *true])
        return {
            "micro_f1": 2 * right.total() / mentions.total(),
            "macro_f1": fmean(2 * right[node] / count for node, count in mentions.items()),
        }


def score_paths(predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, float]:
    metrics = evaluate.combine([PathAccuracy(keep_in_memory=True), NodeF1(keep_in_memory=True)])
    return metrics.compute(predictions=predictions, references=references)
