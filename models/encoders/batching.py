"""Turning tokenized rows into padded batches."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..runtime.lengths import IGNORED_LABEL

SPARED_TOKENS = 16  # in a text this short, every word may decide the label
SPARED_SPANS = 3
# Padded tokens in one inference batch: enough to fill the matrix kernels, few enough to stay in the CPU's cache.
CPU_TOKEN_BUDGET = 2048
ACCELERATOR_TOKEN_BUDGET = 32768


def collate(rows: Sequence[Mapping[str, Any]], pad_token_id: int) -> dict[str, Tensor]:
    """Stack each column, padding sequences on the right."""
    fills = {"input_ids": pad_token_id, "labels": IGNORED_LABEL}
    batch = {}
    for name in rows[0]:
        values = [np.asarray(row[name]) for row in rows]
        if values[0].ndim == 0:
            stacked = np.stack(values)
        else:
            longest = max(values, key=len)
            dtype = np.int64 if longest.shape == (0,) else longest.dtype  # NumPy takes an empty list for floats
            stacked = np.full((len(rows), max(len(longest), 1), *longest.shape[1:]), fills.get(name, 0), dtype)
            for target, value in zip(stacked, values, strict=True):
                target[: len(value)] = value
        tensor = torch.from_numpy(stacked)
        batch[name] = tensor.float() if tensor.is_floating_point() else tensor.long()
    return batch


def pad_ids(rows: Sequence[Sequence[int] | np.ndarray], pad_token_id: int) -> tuple[Tensor, Tensor]:
    """Padded token ids, and the mask of the real ones."""
    ids = collate([{"input_ids": row} for row in rows], pad_token_id)["input_ids"]
    return ids, torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]


def real_tokens(input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
    return torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()


def row_ends(real: Tensor) -> Tensor:
    """For each row of a mask, the place after its last True."""
    return (real * torch.arange(1, real.shape[1] + 1, device=real.device)).amax(1)


def drop_tokens(real: Tensor, rate: float, span: int = 1) -> Tensor:
    """Mask out, on average, `rate` of what each row has beyond a few tokens, in runs of `span`, but never its ends.

    Unlike dropout on hidden states, this makes a padding-free step cheaper.
    """
    lengths, place = real.sum(1, keepdim=True), real.cumsum(1)
    spared = max(SPARED_TOKENS, SPARED_SPANS * span)
    chance = rate * (1 - spared / lengths.clamp(min=spared))
    draws = torch.rand(real.shape, device=real.device)
    if span > 1:
        columns = torch.arange(real.shape[1], device=real.device)
        draws = draws.gather(1, (columns + torch.randint_like(lengths, span)).div(span, rounding_mode="floor"))
    return real & ((draws >= chance) | (place == 1) | (place == lengths))


@cache
def reuse_freed_memory() -> None:
    """glibc keeps freed memory up to twice the largest block, under 32 MiB, that it has had back. So it gets one.

    Otherwise each layer's activations go back to the system, and faulting them in again takes a fifth of the time.
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def token_budget(device: torch.device) -> int:
    return CPU_TOKEN_BUDGET if device.type == "cpu" else ACCELERATOR_TOKEN_BUDGET


def texts_apart(input_ids: Tensor, real: Tensor, token_type_ids: Tensor, pad_token_id: int) -> tuple[Tensor, Tensor]:
    """Rows of two texts -> twice as many rows of one, the first texts before the second; and their mask."""
    own = torch.cat([real & (token_type_ids == kind) for kind in (0, 1)])
    lengths = own.sum(1, keepdim=True)
    filled = torch.arange(int(lengths.max()), device=real.device) < lengths
    return input_ids.new_full(filled.shape, pad_token_id).masked_scatter(filled, input_ids.repeat(2, 1)[own]), filled
