"""Cutting sequences of any length into overlapping windows that an encoder can read."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..runtime.lengths import window_starts
from ..specs.base import WindowedSpec


@dataclass
class Windows:
    """The windows of a padded batch, in order. Each has its row's own special tokens around its share of the text."""

    rows: Tensor  # (windows,)
    columns: Tensor  # (windows, size): where in its row each token comes from
    real: Tensor  # (windows, size)
    central: Tensor  # (windows, size): each token of the text is True in one window, the one where it lies deepest
    budget: int  # windows that the encoder may hold in memory at once

    @classmethod
    def cut(cls, real: Tensor, spec: WindowedSpec) -> "Windows":
        """`real` is the batch's mask."""
        before, after = spec.special_counts or [0, 0]
        room, overlap, lengths = spec.window_room, spec.window_overlap or 0, real.sum(1)
        texts = (lengths - before - after).clamp(min=0)
        plan = [(row, start) for row, text in enumerate(texts.tolist()) for start in window_starts(text, room, overlap)]
        rows, start = lengths.new_tensor(plan).split(1, dim=1)  # each is (windows, 1)
        held = (texts[rows] - start).clamp(max=room)
        sizes = lengths[rows] - texts[rows] + held
        place = torch.arange(int(sizes.max()), device=real.device) - before  # in the window's text
        # Which of its row's real tokens each one is: from the opening, the text or the closing.
        ranks = before + place + torch.where(place < held, start * (place >= 0), texts[rows] - held)
        inside = place + before < sizes
        columns = (~real).argsort(dim=1, stable=True)[rows, ranks * inside]
        is_last = start + held == texts[rows]
        low, high = (start > 0) * (overlap // 2), torch.where(is_last, held, room - overlap + overlap // 2)
        budget = spec.window_budget * spec.token_limit // max(1, columns.shape[1])
        return cls(rows[:, 0], columns, inside, (low <= place) & (place < high), budget)

    def take(self, values: Tensor, fill: int) -> Tensor:
        """(rows, tokens) -> (windows, size)"""
        return values[self.rows[:, None], self.columns].masked_fill(~self.real, fill)

    def map(self, encode: Callable[[Tensor, Tensor], Tensor], input_ids: Tensor, pad_token_id: int) -> Tensor:
        """`encode(ids, mask)` on a budget of windows at a time, joined.

        In training only the last lot keeps its activations, since the backward pass starts there. The others are
        computed again when it reaches them, so gradients are exact.
        """
        ids = self.take(input_ids, pad_token_id)
        sizes = [(len(ids) - 1) % self.budget + 1] + [self.budget] * ((len(ids) - 1) // self.budget)
        *earlier, last = zip(ids.split(sizes), self.real.split(sizes), strict=True)
        if torch.is_grad_enabled():
            return torch.cat([*(checkpoint(encode, *lot, use_reentrant=False) for lot in earlier), encode(*last)])
        return torch.cat([encode(*lot) for lot in (*earlier, last)])
