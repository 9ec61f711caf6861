"""Metrics for ratings."""

from collections.abc import Sequence

import datasets
import numpy as np

from headzoo.tasks.metrics import LocalMetric
from headzoo.tasks.rating.scale import nearest_levels


class RatingErrors(LocalMetric):
    """Mean absolute and mean squared error."""

    row_types = (datasets.Value("float64"),)

    def _compute(self, predictions: Sequence[float], references: Sequence[float]) -> dict[str, float]:
        errors = np.subtract(predictions, references)
        return {"mae": float(np.abs(errors).mean()), "mse": float(np.square(errors).mean())}


class LevelAgreement(LocalMetric):
    """Accuracy, and Cohen's kappa with squared differences of the levels' ranks as weights."""

    row_types = (datasets.Value("float64"),)

    def _compute(
        self, predictions: Sequence[float], references: Sequence[float], levels: Sequence[float]
    ) -> dict[str, float]:
        given, true = nearest_levels(predictions, levels), nearest_levels(references, levels)
        by_chance = given.var() + true.var() + (given.mean() - true.mean()) ** 2
        return {
            "accuracy": float(np.mean(given == true)),
            "quadratic_weighted_kappa": float(1 - np.square(given - true).mean() / by_chance) if by_chance else 0.0,
        }
