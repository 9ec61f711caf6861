"""Decoding an ordered scale: a real rating, for squared error, and a level, for absolute error."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from ..specs.rating import ScaleSpec
from .predictions import Input, RatingPrediction
from .predictor import Logits, PredictOptions, Predictor, calibrated, sigmoid, softmax

STEPS = 4  # heads read any scale as five stars, so that their losses and rates mean the same on all
REGRESSION_SLOPE = 2.5  # logits of being above a cut, for each step past it. Saved calibrations depend on it.
ScaleSpecT = TypeVar("ScaleSpecT", bound=ScaleSpec)


def in_steps(ratings: Sequence[float], levels: Sequence[float]) -> np.ndarray:
    """The user's units -> 0 to STEPS."""
    return STEPS * (np.asarray(ratings, np.float64) - levels[0]) / (levels[-1] - levels[0])


def halfway_cuts(levels: Sequence[float]) -> np.ndarray:
    steps = in_steps(levels, levels)
    return (steps[1:] + steps[:-1]) / 2


def level_logits(spec: ScaleSpec, logits: Logits) -> np.ndarray:
    """What calibration acts on: for `cross_entropy`, a logit for each level; otherwise, for being above each cut."""
    given = np.asarray(logits, np.float64)
    if spec.loss in ("ordinal", "cross_entropy"):
        return given
    return REGRESSION_SLOPE * (given - halfway_cuts(spec.levels or []))


def level_chances(spec: ScaleSpec, logits: np.ndarray) -> np.ndarray:
    """From `level_logits`, calibrated or not -> (rows, levels)."""
    if spec.loss == "cross_entropy":
        return softmax(logits)
    above = np.minimum.accumulate(sigmoid(logits), axis=1)
    return -np.diff(above, prepend=1, append=0)


class ScalePredictor(Predictor[ScaleSpecT, RatingPrediction]):
    def chances(self, logits: Logits) -> np.ndarray:
        return level_chances(self.spec, calibrated(self.spec, level_logits(self.spec, logits)))

    def decode(self, inputs: Sequence[Input], logits: Logits, options: PredictOptions) -> list[RatingPrediction]:
        """`rating` is the mean, `label` the median level, and `score` that level's chance."""
        spec, levels = self.spec, self.spec.levels or []
        chances = self.chances(logits)
        if spec.loss in ("ordinal", "cross_entropy"):
            ratings = chances @ np.asarray(levels, np.float64)
        else:  # a regression head's one logit is the rating, in steps
            ratings = levels[0] + np.asarray(logits, np.float64)[:, 0] * (levels[-1] - levels[0]) / STEPS
        medians = (chances.cumsum(1)[:, :-1] < 0.5).sum(1)
        labels, scores = spec.level_names or levels, chances[np.arange(len(chances)), medians].tolist()
        rows = zip(ratings.clip(levels[0], levels[-1]).tolist(), medians, scores, strict=True)
        predictions = [RatingPrediction(rating=rating, label=labels[n], score=score) for rating, n, score in rows]
        options.flag_unsure(predictions, scores)
        return predictions
