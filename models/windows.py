"""Cutting sequences of any length into overlapping windows that an encoder can read."""

from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

MAX_CHARACTERS = 2_000_000


def check_length(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the text has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}: split it")
    return text


def special_counts(tokenizer: PreTrainedTokenizerBase) -> list[int]:
    """How many special tokens come before a text, and how many after it."""
    special = tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
    return [special.index(0), special[::-1].index(0)]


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
        (before, after), rows, columns, bounds = specials, [], [], []
        room = size - before - after
        for row, mask in enumerate(real):
            places = mask.nonzero()[:, 0]
            end = max(before, len(places) - after)
            opening, text, closing = places[:before], places[before:end], places[end:]
            starts = window_starts(len(text), room, overlap)
            for start in starts:
                rows.append(row)
                stop = len(text) - start if start == starts[-1] else room - overlap + overlap // 2
                bounds.append([overlap // 2 if start else 0, stop])
                columns.append(torch.cat([opening, text[start : start + room], closing]))
        padded = torch.nn.utils.rnn.pad_sequence(columns, batch_first=True, padding_value=-1)
        low, high = padded.new_tensor(bounds).split(1, dim=1)
        place = torch.arange(padded.shape[1], device=real.device) - before
        return cls(padded.new_tensor(rows), padded.clamp(min=0), padded >= 0, (low <= place) & (place < high))

    def take(self, values: Tensor, fill: int) -> Tensor:
        """(rows, tokens) -> (windows, size)"""
        return values[self.rows[:, None], self.columns].masked_fill(~self.real, fill)
