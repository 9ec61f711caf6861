"""Judging paths."""

from collections.abc import Iterable
from typing import Any

from headzoo.models.runtime.names import path_key
from headzoo.models.specs.paths import PathSpec
from headzoo.tasks.hierarchy.reader import Paths
from headzoo.tasks.scorer import Prediction, Scorer, Verdict, verdicts_of_several

PLOTTED_LEVELS = 8


class PathScorer(Scorer[PathSpec]):
    main_metric = "path_accuracy"
    curves = {f"level_{n}_accuracy": f"level {n}" for n in range(1, PLOTTED_LEVELS + 1)}  # noqa: RUF012

    def metrics(self, spec: PathSpec) -> list[Any]:
        from headzoo.tasks.hierarchy.metrics import NodeF1, PathAccuracy

        return [PathAccuracy(), NodeF1()]

    def metric_rows(self, spec: PathSpec, predictions: Iterable[Prediction], targets: Iterable[Paths]) -> Iterable[Any]:
        unhedged = (row.get("best", row) for row in predictions)
        given = (row.get("paths", [row["path"]]) for row in unhedged)
        return zip(*((list(map(path_key, paths)) for paths in rows) for rows in (given, targets)), strict=True)

    def verdicts(self, spec: PathSpec, prediction: Prediction, target: Paths) -> list[Verdict]:
        """An answer that stops short, to be sure, is judged as far as it goes."""
        if "paths" in prediction or len(target) > 1:
            paths, scores = (
                prediction.get("paths", [prediction["path"]]),
                prediction.get("scores", [prediction["score"]]),
            )
            return verdicts_of_several(((path, s) for path, s in zip(paths, scores, strict=True) if path), target)
        given, depth = tuple(prediction["path"]), len(prediction["path"]) if "best" in prediction else None
        return [Verdict(prediction["score"], given, tuple(target[0][:depth]), prediction.get("unsure", False))]

    def before_hedging(self, prediction: Prediction) -> Prediction | None:
        return prediction.get("best")

    def answer(self, spec: PathSpec, prediction: Prediction) -> Paths:
        return prediction.get("paths", [prediction["path"]])

    def as_prediction(self, spec: PathSpec, target: Paths) -> Prediction:
        return {"path": target[0], "paths": target}
