"""Linear layers for bulk prediction on a CPU, with weights that are cast and laid out for the bf16 kernels once."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .batching import CPU_TOKEN_BUDGET


class _PackedLinears(TorchFunctionMode):
    """Autocast would convert every weight again for each batch, and the kernel would then reorder it."""

    def __init__(self) -> None:
        super().__init__()
        self.packed: dict[Tensor, Tensor] = {}

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not nn.functional.linear or len(args) != 3 or type(args[1]) is not nn.Parameter:
            return func(*args, **kwargs or {})
        (values, weight, bias), ops = args, torch.ops.mkldnn
        if weight not in self.packed:
            self.packed[weight] = ops._reorder_linear_weight(weight.bfloat16(), CPU_TOKEN_BUDGET)
        bias = None if bias is None else bias.bfloat16()
        return ops._linear_pointwise(values.bfloat16(), self.packed[weight], bias, "none", [], "")


_current: ContextVar[_PackedLinears | None] = ContextVar("packed_linears", default=None)


@contextmanager
def fixed_weights() -> Iterator[None]:
    """A promise that no weight changes inside, and that no gradient is wanted. Nothing is kept afterwards."""
    token = _current.set(_PackedLinears())
    try:
        yield
    finally:
        _current.reset(token)


def packed_linears(device: torch.device) -> AbstractContextManager[Any]:
    """For around an encoder. It acts inside `fixed_weights`, under bf16 autocast, where torch has the kernels."""
    mode, ops = _current.get(), torch.ops.mkldnn
    in_bf16 = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
    if mode and in_bf16 and device.type == "cpu" and hasattr(ops, "_linear_pointwise"):
        return mode if ops._is_mkldnn_bf16_supported() else nullcontext()
    return nullcontext()
