"""Metrics for label paths. A row is one path, as a list of names from the top, or a list of such paths."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import datasets

from headzoo.models.runtime.names import LabelPath, with_ancestors
from headzoo.tasks.metrics import Counts, LocalMetric

PATH = datasets.List(datasets.Value("string"))


def _as_sets(*columns: Sequence[Any]) -> Iterator[tuple[set[LabelPath], ...]]:
    sets = ([{tuple(row)} if isinstance(row[0], str) else set(map(tuple, row)) for row in rows] for rows in columns)
    return zip(*sets, strict=True)


class PathAccuracy(LocalMetric):
    """The share of rows whose paths are all right; and for each level, of rows that reach it, those right so far."""

    row_types = (PATH, datasets.List(PATH))

    def count(self, predictions: Sequence[Any], references: Sequence[Any]) -> Counts:
        """By (level, whether right); level 0 is the whole path."""
        return Counter(
            (level, {path[: level or None] for path in given} == {path[: level or None] for path in true})
            for given, true in _as_sets(predictions, references)
            for level in range(max(map(len, true)) + 1)
        )

    def summarize(self, counts: Counts) -> dict[str, float]:
        whole, *shares = (counts[n, True] / (counts[n, True] + counts[n, False]) for n in range(max(counts)[0] + 1))
        levels = {f"level_{level}_accuracy": share for level, share in enumerate(shares, 1)}
        return {"path_accuracy": whole, **levels, "mean_level_accuracy": fmean(shares)}


class NodeF1(LocalMetric):
    """F1 with each row read as the set of its paths' nodes. The macro mean is over nodes that are true or predicted."""

    row_types = PathAccuracy.row_types

    def count(self, predictions: Sequence[Any], references: Sequence[Any]) -> Counts:
        counts: Counts = Counter()
        for pair in _as_sets(predictions, references):
            predicted, true = (set(with_ancestors(paths)) for paths in pair)
            counts.update(("right", node) for node in predicted & true)
            counts.update(("named", node) for node in (*predicted, *true))
        return counts

    def summarize(self, counts: Counts) -> dict[str, float]:
        nodes = [(counts["right", node], count) for (kind, node), count in counts.items() if kind == "named"]
        return {
            "micro_f1": 2 * sum(right for right, _ in nodes) / sum(named for _, named in nodes),
            "macro_f1": fmean(2 * right / named for right, named in nodes),
        }
