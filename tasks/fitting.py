"""Fitting a few numbers on the validation rows, once training is over."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from headzoo.models.runtime.predictor import log_softmax

TEMPERATURE_SPREAD = 0.5
MOST_SPREADS = 6  # no value goes further from the prior's mean


def fit_with_prior(
    loss: Callable[[np.ndarray], float | tuple[float, np.ndarray]], mean: Sequence[float], spread: Sequence[float]
) -> np.ndarray:
    """The likeliest values under a normal prior, which decides where rows are few.

    `loss` is a sum over rows. It may give its gradient too, which is quicker where there are many values.
    """
    from scipy.optimize import minimize  # slow to import

    center, width = np.array(mean), np.array(spread)

    def cost(offset: np.ndarray) -> float | tuple[float, np.ndarray]:
        """`offset` is from the prior's mean, in units of its spread."""
        own, prior = loss(center + width * offset), offset @ offset / 2
        return (own[0] + prior, own[1] * width + offset) if isinstance(own, tuple) else own + prior

    start, bounds = np.zeros(len(center)), [(-MOST_SPREADS, MOST_SPREADS)] * len(center)
    found = minimize(cost, start, jac=isinstance(cost(start), tuple), method="L-BFGS-B", bounds=bounds, tol=1e-5)
    return center + width * found.x


def fit_temperature(outcomes: Callable[[float], tuple[np.ndarray, np.ndarray]]) -> float:
    """`outcomes` gives each answer's score at a temperature, and whether it is right. The prior is on no change."""

    def loss(log: np.ndarray) -> float:
        scores, right = outcomes(math.exp(log[0]))
        return -np.log(np.where(right, scores, 1 - scores).clip(min=1e-6)).sum()

    return math.exp(fit_with_prior(loss, [0.0], [TEMPERATURE_SPREAD])[0])


def softmax_loss(logits: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed cross-entropy and its gradient. A row's true classes share 1; it has none if its label is unknown."""
    log_chances = log_softmax(logits)
    return -(shares * log_chances).sum(), np.exp(log_chances) * shares.sum(1, keepdims=True) - shares


def class_shares(labels: Sequence[int | Sequence[int]], classes: int) -> np.ndarray:
    """Encoded targets, with one class or several -> (rows, classes). A negative number is no class."""
    shares = np.zeros((len(labels), classes), np.float32)
    for row, numbers in zip(shares, labels, strict=True):
        known = [number for number in np.atleast_1d(numbers) if number >= 0]
        row[known] = 1 / max(1, len(known))
    return shares
