"""Judging ratings."""

from collections.abc import Iterable
from typing import Any

from headzoo.models.specs.rating import ScaleSpec
from headzoo.tasks.rating.labels import nearest_levels
from headzoo.tasks.scorer import Prediction, Scorer, Verdict


class ScaleScorer(Scorer[ScaleSpec]):
    main_metric = "mse"

    def metrics(self, spec: ScaleSpec) -> list[Any]:
        from headzoo.tasks.rating.metrics import RatingScores

        return [RatingScores(spec.levels or [])]

    def metric_rows(
        self, spec: ScaleSpec, predictions: Iterable[Prediction], targets: Iterable[float]
    ) -> Iterable[Any]:
        return (([p["rating"], self.answer(spec, p)], [float(t)]) for p, t in zip(predictions, targets, strict=True))

    def answer(self, spec: ScaleSpec, prediction: Prediction) -> float:
        """The value of its level."""
        names = spec.level_names
        return float((spec.levels or [])[names.index(prediction["label"])] if names else prediction["label"])

    def verdicts(self, spec: ScaleSpec, prediction: Prediction, target: float) -> list[Verdict]:
        given, true = ((str(row["label"]),) for row in (prediction, self.as_prediction(spec, target)))
        return [Verdict(prediction["score"], given, true, prediction.get("unsure", False))]

    def as_prediction(self, spec: ScaleSpec, target: float) -> Prediction:
        levels = spec.levels or []
        label = (spec.level_names or levels)[nearest_levels([target], levels)[0]]
        return {"rating": min(max(target, levels[0]), levels[-1]), "label": label}
