"""From a row's token states to one vector."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .dtypes import AlwaysFp32


def _state_at(states: Tensor, real: Tensor, columns: Tensor) -> Tensor:
    return states[torch.arange(len(states)), columns] * real.any(1)


# (rows, tokens, width) states and a (rows, tokens, 1) mask -> (rows, width). A row without tokens gives zeros.
FIXED_POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": lambda states, real: (states * real).sum(1) / real.sum(1).clamp(min=1),
    "cls": lambda states, real: _state_at(states, real, real[..., 0].int().argmax(1)),
    "last": lambda states, real: _state_at(states, real, real[..., 0].cumsum(1).argmax(1)),
    "max": lambda states, real: states.masked_fill(~real, -torch.inf).amax(1).masked_fill(~real.any(1), 0),
}


class Pooling(AlwaysFp32):
    """Two kinds have weights.

    `attention` is a mean in which each token's share is learnt; it starts as the plain mean. `context` is DeBERTa's
    pooler: the first token, a dense layer that starts as the identity, and GELU.
    """

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.kind = kind
        if kind == "attention":
            self.key = nn.Linear(width, width)
            self.query = nn.Parameter(torch.empty(width))
        if kind == "context":
            self.weight = nn.Parameter(torch.empty(width, width))
            self.bias = nn.Parameter(torch.empty(width))

    def reset_parameters(self) -> None:
        if self.kind == "attention":
            nn.init.zeros_(self.query)
        if self.kind == "context":
            nn.init.eye_(self.weight)
            nn.init.zeros_(self.bias)

    def forward(self, states: Tensor, real: Tensor) -> Tensor:
        """`real` is a boolean mask, (rows, tokens)."""
        if self.kind in FIXED_POOLINGS:
            return FIXED_POOLINGS[self.kind](states, real[..., None])
        with torch.autocast(states.device.type, enabled=False):
            if self.kind == "context":
                first = FIXED_POOLINGS["cls"](states, real[..., None])
                return nn.functional.gelu(nn.functional.linear(first, self.weight, self.bias))
            scores = (self.key(states).tanh() @ self.query).masked_fill(~real, torch.finfo(states.dtype).min)
            return (states * (scores.softmax(1) * real)[..., None]).sum(1)
