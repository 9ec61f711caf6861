"""Keeping a part of a model in fp32 when the rest is cast to half precision."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn


class AlwaysFp32(nn.Module):
    """`half()` and `to(dtype)` leave this module's numbers as they are. A move to another device still moves them."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def without_rounding(tensor: Tensor) -> Tensor:
            changed = fn(tensor)
            return changed if changed.dtype in (tensor.dtype, torch.float32) else tensor.to(changed.device)

        return super()._apply(without_rounding, recurse)
