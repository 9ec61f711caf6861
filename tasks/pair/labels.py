"""The classes of pairs, of which one may be rare: calibrating them, and choosing their decision thresholds."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from headzoo.models.runtime.predictor import Logits, Predictor, calibrated, sigmoid, softmax
from headzoo.models.specs.classes import PairSpec
from headzoo.tasks.classify.labels import ClassLabels
from headzoo.tasks.fitting import fit_with_prior, softmax_loss, true_classes
from headzoo.tasks.labels import by_new_labels

log = logging.getLogger(__name__)
CANDIDATES = 201
ROUNDS = 2
MIN_FACTOR = 0.05  # a model's order of the rows is never reversed on the word of a few of them


class PairLabels(ClassLabels[PairSpec]):
    most_classes = 1000

    def fit(self, targets: Sequence[str], columns: Any, old: PairSpec | None = None) -> dict[str, Any]:
        # A few rows picked from running text do not show that they are that.
        return super().fit(targets, columns, old) | ({"running_text": True} if old and old.running_text else {})

    def majority_ratio(self, spec: PairSpec) -> float:
        return spec.majority_ratio if spec.tune_threshold else 0

    def calibrate(self, predictor: Predictor[PairSpec, Any], logits: Logits, targets: Sequence[str]) -> None:
        spec, logits = predictor.spec, np.asarray(logits, np.float64)
        if not spec.tune_threshold:
            return
        true = true_classes(self.encode(spec, targets), logits.shape[1])
        spec.temperature, spec.shifts = fit_scale_and_shifts(logits, true)
        spec.thresholds = tune_thresholds(calibrated(spec, logits), true).tolist()
        pairs = zip(spec.label_names(), spec.thresholds, strict=True)
        log.info("Thresholds: %s", ", ".join(f"{name} {threshold:.3f}" for name, threshold in pairs))

    def keep_calibration(self, old: PairSpec, spec: PairSpec) -> None:
        keys = [self.strata(each.label_names()) for each in (old, spec)]
        spec.temperature, spec.shifts = old.temperature, old.shifts and by_new_labels(old.shifts, *keys)
        if old.thresholds:
            thresholds = by_new_labels(old.thresholds, *keys)
            spec.thresholds = [threshold / sum(thresholds) for threshold in thresholds]


def fit_scale_and_shifts(logits: np.ndarray, true: np.ndarray) -> tuple[float, list[float]]:
    """A temperature, and a shift for each class. The shifts undo what sampling or weights did to the class shares."""
    classes = logits.shape[1]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        total, slopes = softmax_loss(max(values[0], MIN_FACTOR) * logits + values[1:], true)
        return total, np.array([(slopes * logits).sum() * (values[0] > MIN_FACTOR), *slopes.sum(0)])

    factor, *shifts = fit_with_prior(loss, [1.0] + [0.0] * classes, [0.3] + [1.0] * classes).tolist()
    return 1 / max(factor, MIN_FACTOR), shifts


def tune_thresholds(logits: np.ndarray, true: np.ndarray) -> np.ndarray:
    """One for each class, adding up to 1, for the best macro F1 of `argmax(probabilities / thresholds)`.

    The classes are tuned in turn. A row near the threshold counts partly on each side, and more so where rows are few:
    the exact best on a few hundred rows is mostly noise. Both arrays are (rows, classes).
    """
    classes = logits.shape[1]
    offsets = np.zeros(classes)
    tuned = [number for number, count in enumerate(true.sum(0)) if 0 < count < len(true)]
    for number in tuned[:1] if classes == 2 else tuned * ROUNDS:
        others = np.where(np.arange(classes) == number, -np.inf, logits - offsets)
        margins = logits[:, number] - others.max(1)
        if not (blur := margins.std() * len(margins) ** (-1 / 3)) > 0:
            continue
        candidates = np.linspace(margins.min(), margins.max(), CANDIDATES)
        wins = sigmoid((margins - candidates[:, None]) / blur)  # (candidates, rows)
        rival = np.eye(classes)[others.argmax(1)]
        given, right = (1 - wins) @ rival, (1 - wins) @ (rival * true)  # (candidates, classes)
        given[:, number], right[:, number] = wins.sum(1), wins @ true[:, number]
        offsets[number] = candidates[(right / (given + true.sum(0)).clip(min=1e-9)).sum(1).argmax()]
    return softmax(offsets).clip(min=1e-9)
