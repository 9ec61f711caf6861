"""The base of the tasks' metrics: local `evaluate` modules, which need no network."""

from typing import Any, ClassVar

import datasets
import evaluate


class LocalMetric(evaluate.Metric):
    row_types: ClassVar[tuple[Any, ...]]  # what one prediction and one reference may be, as `datasets` features

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=self.__doc__,
            citation="",
            inputs_description="predictions, references: one of each for every row.",
            features=[datasets.Features(predictions=kind, references=kind) for kind in self.row_types],
        )


def precision_recall_f1(right: int, given: int, true: int) -> dict[str, float]:
    """Each is 0 where it would be undefined."""
    return {"precision": right / max(given, 1), "recall": right / max(true, 1), "f1": 2 * right / max(given + true, 1)}
