"""The base of the tasks' metrics: local `evaluate` modules, which need no network."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import quantiles
from typing import Any, ClassVar

import datasets
import evaluate

Counts = Counter[Any]
CHUNK_ROWS = 4096
BLOCKS, DRAWS = 200, 500


class LocalMetric(evaluate.Metric):
    """A metric that follows from counts or sums over rows, so that any number of rows takes the same memory."""

    row_types: ClassVar[tuple[Any, ...]]  # what one prediction and one reference may be, as `datasets` features

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"keep_in_memory": True} | options)

    def count(self, predictions: Sequence[Any], references: Sequence[Any]) -> Counts:
        raise NotImplementedError

    def summarize(self, counts: Counts) -> dict[str, float]:
        raise NotImplementedError

    def _compute(self, predictions: Sequence[Any], references: Sequence[Any], counts_only: bool = False) -> Any:
        counts = self.count(predictions, references)
        return counts if counts_only else self.summarize(counts)

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=self.__doc__,
            citation="",
            inputs_description="predictions, references: one of each for every row.",
            features=[datasets.Features(predictions=kind, references=kind) for kind in self.row_types],
        )


def score_stream(pairs: Iterable[tuple[Any, Any]], *metrics: LocalMetric) -> dict[str, float]:
    """`pairs` has a prediction and a reference for each row."""
    totals: list[Counts] = [Counter() for _ in metrics]
    stream = iter(pairs)
    while chunk := list(islice(stream, CHUNK_ROWS)):
        predictions, references = map(list, zip(*chunk, strict=True))
        for metric, total in zip(metrics, totals, strict=True):
            total.update(metric.compute(predictions=predictions, references=references, counts_only=True))
    return {k: v for metric, total in zip(metrics, totals, strict=True) for k, v in metric.summarize(total).items()}


def class_totals(confusions: Counts) -> tuple[Counts, Counts, Counts]:
    """Counts by (true, given) -> for each class, the rows that are right, that are given it, and that have it."""
    right, given, true = (Counter[Any]() for _ in range(3))
    for (reference, answer), count in confusions.items():
        right[answer] += count * (reference == answer)
        given[answer] += count
        true[reference] += count
    return right, given, true


def precision_recall_f1(right: int, given: int, true: int) -> dict[str, float]:
    """Each is 0 where it would be undefined."""
    return {"precision": right / max(given, 1), "recall": right / max(true, 1), "f1": 2 * right / max(given + true, 1)}


def bootstrap(pairs: Iterable[tuple[Any, Any]], metrics: Sequence[LocalMetric], name: str) -> tuple[float, float]:
    """A 95% interval for one score. Many rows are first dealt into blocks, and those are drawn."""
    rows, chance, draws = list(pairs), random.Random(0), []
    chance.shuffle(rows)
    parts = (rows[start::BLOCKS] for start in range(min(BLOCKS, len(rows))))
    metric = next(each for each in metrics if name in each.summarize(each.count(*zip(*rows, strict=True))))
    blocks = [metric.count(*zip(*part, strict=True)) for part in parts]
    for _ in range(DRAWS):
        total: Counts = Counter()
        for block in chance.choices(blocks, k=len(blocks)):
            total.update(block)
        draws.append(metric.summarize(total).get(name, 0.0))
    low, *_, high = quantiles(draws, n=40)
    return low, high
