"""Turning tokenized rows into padded batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

IGNORED_LABEL = -100
CHUNK_ROWS = 1024
CHUNK_CHARACTERS = 1 << 23  # rows times the longest, as if padded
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
            dtype = longest.dtype if len(longest) else np.int64
            stacked = np.full((len(rows), max(len(longest), 1), *longest.shape[1:]), fills.get(name, 0), dtype)
            for target, value in zip(stacked, values, strict=True):
                target[: len(value)] = value
        tensor = torch.from_numpy(stacked)
        batch[name] = tensor.float() if tensor.is_floating_point() else tensor.long()
    return batch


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


def in_chunks(inputs: Iterable[Any]) -> Iterator[list[Any]]:
    """As many inputs at a time as can be tokenized and sorted by length together."""
    chunk: list[Any] = []
    longest = 0
    for value in inputs:
        size = len(str(value))
        if chunk and max(longest, size) * (len(chunk) + 1) > CHUNK_CHARACTERS:
            yield chunk
            chunk, longest = [], 0
        chunk.append(value)
        longest = max(longest, size)
        if len(chunk) == CHUNK_ROWS:
            yield chunk
            chunk, longest = [], 0
    if chunk:
        yield chunk


@cache
def reuse_freed_memory() -> None:
    """glibc keeps freed memory up to twice the largest block, under 32 MiB, that it has had back. So it gets one.

    Otherwise each layer's activations go back to the system, and faulting them in again takes a fifth of the time.
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def token_budget(device: torch.device) -> int:
    return CPU_TOKEN_BUDGET if device.type == "cpu" else ACCELERATOR_TOKEN_BUDGET


def batches_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Row numbers in batches of like length, each within a budget of padded tokens or of a single row."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, budget // max(1, lengths[order[start]]))
        yield order[start : start + size]
        start += size
