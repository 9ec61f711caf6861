"""Metrics for ratings."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import datasets
import numpy as np
from scipy.stats import rankdata

from headzoo.tasks.metrics import Counts, LocalMetric
from headzoo.tasks.rating.labels import MAX_LEVELS, nearest_levels


class RatingScores(LocalMetric):
    """Errors of ratings and of labels; accuracy; correlations; and Cohen's kappa with quadratic weights.

    A prediction is [rating, label] and a reference [rating], all in the user's units.
    """

    row_types = (datasets.List(datasets.Value("float64")),)

    def __init__(self, levels: Sequence[float], **options: Any) -> None:
        super().__init__(**options)
        self.levels = levels

    def count(self, predictions: Sequence[Any], references: Sequence[Any]) -> Counts:
        given, true = np.array(predictions), np.array(references)[:, 0]
        if is_real := len(set(true)) > MAX_LEVELS:
            pairs = zip(given[:, 1], np.take(self.levels, nearest_levels(true.tolist(), self.levels)), strict=True)
        else:
            pairs = zip(given[:, 1], true, strict=True)
        counts: Any = Counter(pairs)
        for prefix, errors in zip(("", "label_"), given.T - true, strict=True):
            counts.update({f"{prefix}mae": np.abs(errors).sum(), f"{prefix}mse": np.square(errors).sum()})
        counts["real"] = int(is_real)
        counts.update((given[:, 0] + 1j * true).tolist())  # ranks need every pair, and this is its smallest form
        return counts

    def summarize(self, counts: Counts) -> dict[str, float]:
        labels, ratings, rows = np.array([(*key, n) for key, n in counts.items() if isinstance(key, tuple)]).T
        # A rating that training never saw is a level of its own, and so never right, unless the scale is real.
        known = sorted({*self.levels, *ratings})
        scale = self.levels if counts["real"] or len(known) > MAX_LEVELS else known
        given, true = nearest_levels(labels, scale), nearest_levels(ratings, scale)

        def mean(values: np.ndarray) -> float:
            return float(np.average(values, weights=rows))

        by_chance = mean(given**2) + mean(true**2) - 2 * mean(given) * mean(true)
        return {name: float(counts[name] / rows.sum()) for name in ("mae", "mse", "label_mae", "label_mse")} | {
            "accuracy": mean(given == true),
            "quadratic_weighted_kappa": 1 - mean((given - true) ** 2) / by_chance if by_chance else 0.0,
            **_correlations(counts),
        }


def _correlations(counts: Counts) -> dict[str, float]:
    """Each is 0 where it is undefined."""
    pairs = {key: count for key, count in counts.items() if isinstance(key, complex)}
    both = np.repeat(list(pairs), list(pairs.values()))
    values = np.stack([both.real, both.imag])
    if not np.ptp(values, axis=1).all():
        return {"pearson": 0.0, "spearman": 0.0}
    return {"pearson": float(np.corrcoef(values)[0, 1]), "spearman": float(np.corrcoef(rankdata(values, axis=1))[0, 1])}
