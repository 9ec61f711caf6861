"""The base of the models that read every token of a text, however long."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..base import HeadzooModel
from ..batching import drop_tokens, real_tokens
from ..config import HeadzooConfig, option
from ..encoders.windows import Windows
from ..runtime.tokenizing import special_counts


class WindowedConfig(HeadzooConfig):
    special_counts: list[int] | None = None  # tokens that come before and after the text in each window
    max_seq_length: int | None = option(
        None, "Tokens in a window (default: 256, or the encoder's limit if lower).", within=(4, 1 << 20)
    )
    window_overlap: int | None = option(
        None, "Tokens that adjacent windows share (default: an eighth of a window).", within=(0, 1 << 20)
    )
    window_budget: int = option(
        32, "Full windows that the encoder holds in memory at once, also in training.", within=(1, 1 << 20)
    )


class WindowedModel(HeadzooModel):
    """`input_ids` holds whole texts, as the tokenizer gives them without truncation."""

    config: WindowedConfig

    def set_up(self) -> None:
        config = self.config
        config.special_counts = special_counts(self.text_tokenizer, config.text_prefix)
        if config.window_overlap is None:
            config.window_overlap = self.token_limit // 8
        if config.window_overlap >= self.window_room:
            raise ValueError(f"window_overlap must be below the {self.window_room} tokens of text in a window")

    @property
    def window_room(self) -> int:
        return self.token_limit - sum(self.config.special_counts or ())

    @property
    def read_limit(self) -> int | None:
        return None

    def cut_windows(self, input_ids: Tensor, attention_mask: Tensor | None) -> Windows:
        config, real = self.config, real_tokens(input_ids, attention_mask)
        return Windows.cut(real, self.token_limit, config.window_overlap or 0, config.special_counts or [0, 0])

    def map_windows(self, encode: Callable[[Tensor, Tensor], Tensor], input_ids: Tensor, windows: Windows) -> Tensor:
        """`encode(ids, mask)` on a budget of windows at a time, joined.

        In training only the last lot keeps its activations, since the backward pass starts there. The others are
        computed again when it reaches them, so gradients are exact.
        """
        ids = windows.take(input_ids, self.pad_token_id)
        budget = self.config.window_budget * self.token_limit // max(1, ids.shape[1])
        sizes = [(len(ids) - 1) % budget + 1] + [budget] * ((len(ids) - 1) // budget)
        *earlier, last = zip(ids.split(sizes), windows.real.split(sizes), strict=True)
        if torch.is_grad_enabled():
            return torch.cat([*(checkpoint(encode, *lot, use_reentrant=False) for lot in earlier), encode(*last)])
        return torch.cat([encode(*lot) for lot in (*earlier, last)])

    def pooled_vectors(self, input_ids: Tensor, real: Tensor) -> Tensor:
        """One for each row of a batch that the encoder can read at once."""
        return self.poolers[0](self.token_states(input_ids, real), real)

    def window_vectors(self, input_ids: Tensor, windows: Windows) -> Tensor:
        """(windows, width), with token dropout in training."""
        if self.training and self.config.token_dropout:
            windows.real = drop_tokens(windows.real, self.config.token_dropout, self.config.token_dropout_span)
        return self.map_windows(self.pooled_vectors, input_ids, windows)


class SequenceModel(WindowedModel):
    """Its features are a sequence of vectors for each row."""

    def unpad_features(self, features: Tensor) -> Tensor:
        return features[: max(1, int(features.ne(0).any(1).sum()))].clone()

    def embed(self, inputs: Sequence[Any]) -> Tensor:
        """The mean of each text's feature vectors, on the CPU."""
        return torch.stack([vectors.mean(0) for vectors in self.features(inputs)])
