"""Fitting a few numbers on the validation rows, once training is over."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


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
