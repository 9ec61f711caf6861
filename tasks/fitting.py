"""Fitting a few numbers on the validation rows, once training is over."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from headzoo.models.runtime.predictor import log_softmax, sigmoid, softmax

TEMPERATURE_SPREAD = 0.5
LEAST_FITTED_LOGIT = -3.0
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


def true_classes(labels: Sequence[int | Sequence[int]], classes: int) -> np.ndarray:
    """Encoded targets, with one class or several -> (rows, classes) of 0 and 1. A negative number is no class."""
    true = np.zeros((len(labels), classes), np.float32)
    for row, numbers in zip(true, labels, strict=True):
        row[[number for number in np.atleast_1d(numbers) if number >= 0]] = 1
    return true


def fit_softmax_temperature(logits: np.ndarray, labels: Sequence[int]) -> float:
    right = logits.argmax(1) == labels
    return fit_temperature(lambda heat: (softmax(logits / heat).max(1), right))


def sigmoid_loss(logits: np.ndarray, true: np.ndarray) -> tuple[float, np.ndarray]:
    """As `softmax_loss`, where each label is there or not."""
    return (np.logaddexp(0, logits) - true * logits).sum(), sigmoid(logits) - true


def fit_independent(logits: np.ndarray, true: np.ndarray) -> tuple[float, list[float]]:
    """A temperature and one shift for labels that are each there or not. Both arrays are (rows, labels).

    Nearly all labels are plainly absent, and would decide the fit. So it goes by those that have a chance.
    """
    has_a_chance = logits > LEAST_FITTED_LOGIT
    logits, true = logits[has_a_chance].astype(float), true[has_a_chance]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        factor = math.exp(values[0])
        total, slopes = sigmoid_loss(factor * logits + values[1], true)
        return total, np.array([factor * slopes @ logits, slopes.sum()])

    log_factor, shift = fit_with_prior(loss, [0.0, 0.0], [TEMPERATURE_SPREAD, 1.0])
    return math.exp(-log_factor), [float(shift)]


def best_thresholds(chances: np.ndarray) -> np.ndarray:
    """For each column of calibrated probabilities, the threshold with the best F1 that they let one expect.

    That is half of this F1 (Lipton et al. 2014). Going by the true labels instead would fit their noise.
    """
    right = np.sort(chances, axis=0)[::-1].cumsum(0)
    given = np.arange(1, len(chances) + 1)[:, None]
    return (right / (given + right[-1])).max(0)
