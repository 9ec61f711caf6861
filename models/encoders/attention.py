"""Attention over a batch whose padding was removed, plugged into stock encoders by name.

Every other layer of a transformer treats tokens one by one, so it can run on one flat row of real tokens. Attention
alone needs to know the sequences: it gathers those of like length into small padded groups.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

FLAT_ATTENTION = "headzoo_flat"
# CPU matrix kernels are compiled and cached for each shape, so sizes are rounded up to a multiple of this, or to
# its half.
SIZE_STEP = 32
# Up to this width, two matrix products beat PyTorch's fused CPU kernel; past it their scores take too much memory.
MAX_UNFUSED_WIDTH = 512
THREAD_SCORES = 1 << 19  # attention scores at a time: about what one core's cache holds
# Elsewhere, starting a kernel costs more than padding does, so a whole batch is one group.
GROUPING_DEVICES = ("cpu",)
MAX_KERNEL_AXIS = 65_535  # CUDA's fused kernels take no more sequences times heads in one call


def length_groups(lengths: Tensor) -> list[tuple[Tensor, int]]:
    """Group rows as (row numbers, width). On a CPU, a row's width depends on its own length, never on its mates'."""
    widths = (lengths.clamp(min=1) + SIZE_STEP - 1) // SIZE_STEP * SIZE_STEP
    widths = widths.masked_fill(lengths <= SIZE_STEP // 2, SIZE_STEP // 2)
    if lengths.device.type not in GROUPING_DEVICES:
        return [(torch.arange(len(lengths), device=lengths.device), int(widths.max()))]
    return [((widths == width).nonzero()[:, 0], width) for width in widths.unique().tolist()]


def _kernel_sized(groups: list[tuple[Tensor, int]], heads: int) -> list[tuple[Tensor, int]]:
    """Split the groups to fit a CPU's cache, or the limit of an accelerator's kernel."""
    if groups[0][0].device.type not in GROUPING_DEVICES:
        return [(some, width) for rows, width in groups for some in rows.split(MAX_KERNEL_AXIS // heads)]
    scores = THREAD_SCORES * torch.get_num_threads() // heads
    return [(some, width) for rows, width in groups for some in rows.split(max(1, scores // width**2))]


@dataclass
class Packing:
    """How (token, head) vectors move between the flat row and the groups. Built once a batch, used by every layer."""

    to_groups: Tensor  # for each slot of each group, the flat vector that fills it
    to_flat: Tensor  # for each flat vector, its slot
    real: list[Tensor]  # for each group, (sequences * heads, 1, width): False on padding

    @classmethod
    def from_lengths(cls, lengths: Tensor, filler: int, heads: int) -> "Packing":
        """The flat row ends in at least one `filler` token, whose state must be dropped. The last pads the groups."""
        lengths = nn.functional.pad(lengths, (0, 1), value=filler)
        ends = lengths.cumsum(0)
        head = torch.arange(heads, device=lengths.device)[:, None]
        sources, real = [], []
        for rows, width in _kernel_sized(length_groups(lengths), heads):
            column = torch.arange(width, device=lengths.device)
            inside = column < lengths[rows, None, None]  # (sequences, 1, width)
            token = torch.where(inside, (ends - lengths)[rows, None, None] + column, ends[-1] - 1)
            sources.append((token * heads + head).flatten())
            real.append(inside.expand(-1, heads, -1).reshape(-1, 1, width))
        to_groups = torch.cat(sources)
        slots = torch.cat([group.flatten() for group in real]).nonzero()[:, 0]
        return cls(to_groups, torch.empty_like(slots).index_copy_(0, to_groups[slots], slots), real)


class _Move(torch.autograd.Function):
    """`index_select` between the flat row and the groups, whose gradient is the move back, not a slow scatter.

    That is exact, since padding slots and the filler token in them both have a gradient of zero.
    """

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, there: Tensor, back: Tensor) -> Tensor:
        ctx.back = back
        return vectors.index_select(0, there)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, ctx.back), None, None


def flat_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float,
    dropout: float = 0.0,
    packing: Packing | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    """(1, heads, tokens, size) -> (1, tokens, heads, size). Without a `packing` this is the stock padded attention."""
    if packing is None:
        return sdpa_attention_forward(
            module, query, key, value, attention_mask, dropout=dropout, scaling=scaling, **kwargs
        )
    _, heads, tokens, size = query.shape
    slots = [real.numel() for real in packing.real]
    grouped = [
        _Move.apply(flat.transpose(1, 2).reshape(-1, size), packing.to_groups, packing.to_flat).split(slots)
        for flat in (query, key, value)
    ]
    outputs = []
    for real, *parts in zip(packing.real, *grouped, strict=True):
        q, k, v = (part.view(len(real), -1, size) for part in parts)
        outputs.append(_attend(q, k, v, real, scaling, dropout, kwargs.get("sliding_window")).reshape(-1, size))
    joined = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
    return _Move.apply(joined, packing.to_flat, packing.to_groups).view(1, tokens, heads, size), None


def _attend(
    q: Tensor, k: Tensor, v: Tensor, visible: Tensor, scale: float, dropout: float, window: int | None
) -> Tensor:
    width = q.shape[1]
    if window is not None:
        column = torch.arange(width, device=q.device)
        visible = visible & ((column[:, None] - column).abs() < window)
    # Finite, so that a padding slot that sees nothing gives no NaN.
    bias = v.new_zeros(visible.shape).masked_fill_(~visible, torch.finfo(v.dtype).min / 2)
    if q.device.type not in GROUPING_DEVICES or width > MAX_UNFUSED_WIDTH:
        return nn.functional.scaled_dot_product_attention(q[None], k[None], v[None], bias[None], dropout, scale=scale)
    weights = torch.baddbmm(bias, q, k.transpose(1, 2), alpha=scale).softmax(-1)
    return torch.bmm(nn.functional.dropout(weights, dropout), v)


AttentionInterface.register(FLAT_ATTENTION, flat_attention)
# Without this, an encoder that is called directly on a padded batch would lose its mask.
AttentionMaskInterface.register(FLAT_ATTENTION, sdpa_mask)
