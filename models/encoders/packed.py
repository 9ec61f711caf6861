"""Linear layers for prediction on a CPU, whose weights are cast and laid out for the bf16 kernels just once.

Autocast would convert every weight again for each batch, and the kernel would then reorder it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from .batching import CPU_TOKEN_BUDGET

# Outside the modules, since a packed tensor can be neither saved nor copied: each one's checksum and packed weight.
_kept: WeakKeyDictionary[nn.Module, tuple[tuple[int, int], Tensor]] = WeakKeyDictionary()
_checked: ContextVar[set[nn.Module] | None] = ContextVar("checked_linears", default=None)


class PackedLinear(nn.Linear):
    """A plain linear layer, except inside `fixed_weights` and bf16 autocast."""

    def forward(self, input: Tensor) -> Tensor:
        checked, ops = _checked.get(), torch.ops.mkldnn
        if checked is None or not torch.is_autocast_enabled("cpu") or torch.get_autocast_dtype("cpu") != torch.bfloat16:
            return super().forward(input)
        if self not in checked:
            # Of every bit, since a change through `.data`, such as merging an adapter, leaves the version as it was.
            weight, kept = self.weight, _kept.get(self)
            stamp = 0 if weight.is_inference() else weight._version, int(weight.contiguous().view(torch.int64).sum())
            if kept is None or kept[0] != stamp:
                _kept[self] = stamp, ops._reorder_linear_weight(weight.bfloat16(), CPU_TOKEN_BUDGET)
            checked.add(self)
        bias = None if self.bias is None else self.bias.bfloat16()
        return ops._linear_pointwise(input.bfloat16(), _kept[self][1], bias, "none", [], "")


@contextmanager
def fixed_weights(encoder: nn.Module, device: torch.device) -> Iterator[None]:
    """A promise that no weight changes inside, and that no gradient is wanted."""
    ops = torch.ops.mkldnn
    usable = device.type == "cpu" and hasattr(ops, "_linear_pointwise") and ops._is_mkldnn_bf16_supported()
    # The checksum reads 64 bits at a time.
    linears = [part for part in encoder.modules() if usable and type(part) is nn.Linear and part.in_features % 4 == 0]
    for part in linears:
        part.__class__ = PackedLinear
    token = _checked.set(set() if usable else None)
    try:
        yield
    finally:
        _checked.reset(token)
        for part in linears:
            part.__class__ = nn.Linear
