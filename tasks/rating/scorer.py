"""Judging ratings."""

from collections.abc import Iterable
from typing import Any

from headzoo.models.specs.rating import RatingSpec
from headzoo.tasks.rating.labels import nearest_levels
from headzoo.tasks.scorer import Prediction, Scorer, Verdict


class ScaleScorer(Scorer[RatingSpec]):
    main_metric = "mse"

    def metrics(self, spec: RatingSpec) -> list[Any]:
        from headzoo.tasks.rating.metrics import RatingScores

        return [RatingScores(spec.levels or [])]

    def metric_rows(
        self, spec: RatingSpec, predictions: Iterable[Prediction], targets: Iterable[float]
    ) -> Iterable[Any]:
        levels = spec.levels or []
        values = dict(zip(spec.level_names or levels, map(float, levels), strict=True))
        return (([p["rating"], values[p["label"]]], [float(t)]) for p, t in zip(predictions, targets, strict=True))

    def verdicts(self, spec: RatingSpec, prediction: Prediction, target: float) -> list[Verdict]:
        given, true = ((str(row["label"]),) for row in (prediction, self.as_prediction(spec, target)))
        return [Verdict(prediction["score"], given, true, prediction.get("unsure", False))]

    def as_prediction(self, spec: RatingSpec, target: float) -> Prediction:
        levels = spec.levels or []
        label = (spec.level_names or levels)[nearest_levels([target], levels)[0]]
        return {"rating": min(max(target, levels[0]), levels[-1]), "label": label}
