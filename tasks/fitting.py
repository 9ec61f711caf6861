"""Fitting a few numbers on the validation rows, once training is over."""

import math
from collections.abc import Callable, Sequence

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

TEMPERATURE_SPREAD = 0.5


def fit_with_prior(loss: Callable[[Tensor], Tensor], mean: Sequence[float], spread: Sequence[float]) -> Tensor:
    """The likeliest values under a normal prior, which decides where rows are few. `loss` is a sum over rows."""
    center, width = torch.tensor(mean), torch.tensor(spread)
    offset = torch.zeros(len(center), requires_grad=True)  # from the prior's mean, in units of its spread
    optimizer = torch.optim.LBFGS([offset], line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        total = loss(center + width * offset) + offset.square().sum() / 2
        total.backward()
        return total

    optimizer.step(objective)
    return center + width * offset.detach()


def fit_temperature(outcomes: Callable[[float], tuple[Tensor, Tensor]]) -> float:
    """`outcomes` gives each answer's score at a temperature, and whether it is right. The prior is on no change."""

    def cost(log: float) -> float:
        scores, right = outcomes(math.exp(log))
        chances = torch.where(right, scores, 1 - scores).clamp(min=1e-6)
        return -chances.log().sum().item() + (log / TEMPERATURE_SPREAD) ** 2 / 2

    return math.exp(minimize_scalar(cost, bounds=(-2, 3), method="bounded", options={"xatol": 0.02}).x)
