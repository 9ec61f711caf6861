"""Cutting sequences of any length into overlapping windows that an encoder can read."""

from dataclasses import dataclass

import torch
from torch import Tensor

MAX_CHARACTERS = 2_000_000


def check_length(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the text has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}: split it")
    return text


def window_starts(length: int, size: int, overlap: int) -> range:
    """The fewest windows that cover every token; at least one."""
    return range(0, max(1, length - overlap), size - overlap)


@dataclass
class Windows:
    """The windows of a padded batch, in order. Each has its row's own special tokens around its share of the text."""

    rows: Tensor  # (windows,)
    columns: Tensor  # (windows, size): where in its row each token comes from
    real: Tensor  # (windows, size)
    central: Tensor  # (windows, size): each token of the text is True in one window, the one where it lies deepest

    @classmethod
    def cut(cls, real: Tensor, size: int, overlap: int, specials: list[int]) -> "Windows":
        """`real` is the batch's mask, and `size` counts the special tokens."""
        before, after = specials
        room, lengths = size - before - after, real.sum(1)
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
        return cls(rows[:, 0], columns, inside, (low <= place) & (place < high))

    def take(self, values: Tensor, fill: int) -> Tensor:
        """(rows, tokens) -> (windows, size)"""
        return values[self.rows[:, None], self.columns].masked_fill(~self.real, fill)
