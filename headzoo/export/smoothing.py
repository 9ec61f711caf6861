"""Evening out the inputs of linear layers before they are quantized (SmoothQuant: Xiao et al. 2023).

In some encoders a few channels are far larger than the rest, which one 8-bit scale then rounds to nothing.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

SMALLEST = 1e-3


@contextmanager
def largest_inputs(encoder: nn.Module) -> Iterator[dict[str, Tensor]]:
    """Fills, for each linear layer that runs inside, the largest size of each input channel."""
    largest: dict[str, Tensor] = {}

    def note(name: str, _: nn.Module, args: Any) -> None:
        seen = args[0].abs().flatten(0, -2).amax(0)
        largest[name] = seen.maximum(largest.get(name, seen))

    with ExitStack() as hooks:
        for name, part in encoder.named_modules():
            if isinstance(part, nn.Linear):
                hooks.enter_context(part.register_forward_pre_hook(partial(note, name)))
        yield largest


class Smoothed(nn.Module):
    """The same function, in which each channel's input and weights are equally large."""

    factors: Tensor

    @torch.no_grad()
    def __init__(self, linear: Any, largest: Tensor) -> None:
        super().__init__()
        self.register_buffer("factors", (linear.weight.abs().amax(0).clamp(SMALLEST) / largest.clamp(SMALLEST)).sqrt())
        linear.weight /= self.factors
        self.linear = linear

    def forward(self, values: Tensor) -> Tensor:
        return self.linear(values * self.factors)


def smooth(encoder: nn.Module, largest: Mapping[str, Tensor]) -> None:
    for name, sizes in largest.items():
        encoder.set_submodule(name, Smoothed(encoder.get_submodule(name), sizes))
