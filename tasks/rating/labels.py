"""An ordered scale: its levels, and how a head's scores are made to fit them."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headzoo.models.runtime.predictor import Logits, Predictor
from headzoo.models.runtime.scales import level_chances, level_logits
from headzoo.models.specs.rating import ScaleSpec
from headzoo.tasks.fitting import fit_with_prior, softmax_loss
from headzoo.tasks.labels import LabelSpace, by_new_labels, drawn_classes
from headzoo.tasks.rating.reader import RatingColumns, read_rating

log = logging.getLogger(__name__)
MAX_LEVELS = 101  # every whole percentage; a scale with more values is read as real
MIN_GAP = 1e-5  # as a share of the largest value; models compute in fp32, where closer levels would merge
MAX_STRATA = 21  # 0 to 10 in halves
SPREAD = 0.3  # of the prior on each log factor and on the shift


class Scale(LabelSpace[ScaleSpec]):
    def strata(self, targets: Sequence[float]) -> list[float]:
        """Real ratings fall into tenths, with the two ends apart, so that training keeps the whole range."""
        if len(set(targets)) <= MAX_STRATA:
            return list(targets)
        tenths = np.quantile(targets, np.linspace(0, 1, 11))
        return np.where(np.equal(targets, tenths[-1]), 11, np.searchsorted(tenths, targets)).tolist()

    def class_counts(self, targets: Sequence[float]) -> Counter[str]:
        return Counter(f"{rating:g}" for rating in targets) if len(set(targets)) <= MAX_STRATA else Counter()

    def fit(self, targets: Sequence[float], columns: RatingColumns, old: ScaleSpec | None = None) -> dict[str, Any]:
        words = columns.label_order
        if old is not None and bool(old.level_names) == bool(words):
            targets = [*targets, *np.repeat(_levels_among(old, words), np.maximum(old.level_counts or 1, 1)).tolist()]
        levels = learn_levels(targets)
        if len(levels) < 2:
            rating = words[int(levels[0]) - 1] if words else levels[0]
            raise ValueError(f"every training row has the rating {rating}; a model needs at least two")
        if words:
            levels = list(range(1, len(words) + 1))
        log.info("A scale of %d levels, from %s to %s", len(levels), (words or levels)[0], (words or levels)[-1])
        counts = np.bincount(nearest_levels(targets, levels), minlength=len(levels))
        return {"levels": levels, "level_names": words, "level_counts": counts.tolist()}

    def known(self, spec: ScaleSpec) -> list[tuple[float, int]]:
        levels = spec.levels or []
        return list(zip(map(float, levels), spec.level_counts or [1] * len(levels), strict=True))

    def label_test(self, spec: ScaleSpec) -> Callable[[float], dict[str, bool]]:
        """A rating between two levels is on the scale."""
        lowest, *_, highest = spec.levels or []
        return lambda rating: {f"{rating:g}": lowest <= rating <= highest}

    def encode(self, spec: ScaleSpec, targets: Sequence[float]) -> list[float]:
        return list(targets)

    def calibrate(self, predictor: Predictor[ScaleSpec, Any], logits: Logits, targets: Sequence[float]) -> None:
        spec, levels = predictor.spec, np.array(predictor.spec.levels)
        logits = level_logits(spec, logits)
        passed = ((np.array(targets)[:, None] - levels[:-1]) / np.diff(levels)).clip(0, 1)  # of each step of the scale
        if spec.loss == "cross_entropy":
            shares = -np.diff(passed, prepend=1, append=0)
            [log_factor] = fit_with_prior(lambda log: softmax_loss(np.exp(log) * logits, shares)[0], [0.0], [SPREAD])
            spec.temperature = float(np.exp(-log_factor))
        else:
            spec.temperature, spec.shifts = _fit_cuts(logits, passed)

    def keep_calibration(self, old: ScaleSpec, spec: ScaleSpec) -> None:
        """A cut goes with the level below it."""
        cuts = [each.label_names()[:-1] for each in (old, spec)]
        spec.temperature, spec.shifts = old.temperature, old.shifts and by_new_labels(old.shifts, *cuts)

    def draw(
        self, old: Predictor[ScaleSpec, Any], spec: ScaleSpec, logits: np.ndarray, chance: np.random.Generator
    ) -> list[float]:
        levels, chances = (
            _levels_among(old.spec, spec.level_names),
            level_chances(old.spec, level_logits(old.spec, logits)),
        )
        return [levels[number] for number in drawn_classes(chances, chance)]


def _levels_among(old: ScaleSpec, words: Sequence[str] | None) -> list[Any]:
    """An old model's levels, as targets of a new one with these words. A new word moves those above it."""
    if old.level_names and words:
        return [read_rating(word, words) for word in old.level_names]
    return list(map(float, old.levels or []))


def _fit_cuts(logits: np.ndarray, passed: np.ndarray) -> tuple[float, list[float]]:
    """A temperature and shifts. Each logit is a row's score less a cut, and the cuts are stretched and moved as one.

    Regression needs this most: its ratings lean to the middle, so the nearest level is not the median.
    """
    means = logits.mean(0)  # how far each cut is below the mean score

    def scale_and_shifts(values: np.ndarray) -> tuple[float, np.ndarray]:
        factor, stretch = np.exp(values[:2])
        return float(factor), (stretch - factor) * means - values[2]

    def loss(values: np.ndarray) -> float:
        factor, shifts = scale_and_shifts(values)
        moved = factor * logits + shifts
        return min(len(means), 4) * (np.logaddexp(0, moved) - passed * moved).mean(1).sum()

    factor, shifts = scale_and_shifts(fit_with_prior(loss, [0.0] * 3, [SPREAD] * 3))
    return 1 / factor, shifts.tolist()


def learn_levels(ratings: Sequence[float]) -> list[float]:
    """The distinct ratings or, where there are many, those at evenly spaced ranks. Whole numbers stay whole."""
    values = np.unique(ratings)
    if len(values) > MAX_LEVELS:
        values = np.unique(np.quantile(ratings, np.linspace(0, 1, MAX_LEVELS), method="nearest"))
    levels, gap = [float(values[0])], MIN_GAP * np.abs(values).max()
    for value in values.tolist():
        if value - levels[-1] > gap:
            levels.append(value)
    if len(levels) > 1:
        levels[-1] = float(values[-1])
    return list(map(int, levels)) if all(level.is_integer() for level in levels) else levels


def nearest_levels(ratings: Sequence[float], levels: Sequence[float]) -> np.ndarray:
    return np.searchsorted((np.array(levels[1:]) + levels[:-1]) / 2, ratings)
