"""Judging one class a row."""

from collections.abc import Iterable
from typing import Any

from headzoo.models.runtime.names import name_key
from headzoo.models.specs.pair import PairSpec
from headzoo.tasks.scorer import Prediction, Scorer, Verdict


class ClassScorer(Scorer[PairSpec]):
    main_metric = "macro_f1"

    def metrics(self, spec: PairSpec) -> list[Any]:
        from headzoo.tasks.pair.metrics import ClassScores

        classes = spec.classes or []
        return [ClassScores([classes[spec.rarest], classes[1 - spec.rarest]] if len(classes) == 2 else None)]

    def metric_rows(self, spec: PairSpec, predictions: Iterable[Prediction], targets: Iterable[str]) -> Iterable[Any]:
        spelling = {name_key(name): name for name in spec.classes or []}
        rows = zip((row["label"] for row in predictions), targets, strict=True)
        return (tuple(spelling.setdefault(name_key(name), name) for name in names) for names in rows)

    def verdicts(self, spec: PairSpec, prediction: Prediction, target: str) -> list[Verdict]:
        return [Verdict(prediction["score"], (prediction["label"],), (target,), prediction.get("unsure", False))]

    def as_prediction(self, spec: PairSpec, target: str) -> Prediction:
        return {"label": target}
