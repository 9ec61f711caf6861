"""The base of the models that give a text of any length one vector: the mean of its windows' vectors."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from ..base import DEFAULT_SEQ_LENGTH
from ..config import option
from .windowed import WindowedConfig, WindowedModel

ENDING_SHARE_HELP = "Of the tokens that are read of a text that is cut, the share taken from its end."
CUTTING_OPTIONS = {"max_seq_length", "ending_share"}


class WholeTextConfig(WindowedConfig):
    max_seq_length: int | None = option(
        None,
        "Read only this many tokens of a text; with --read_all, this many at a time (default: all, 256 at a time).",
        within=(3, 1 << 20),
    )
    read_all: bool | None = option(
        None, "Read a long text in windows (default: unless --max_seq_length or --ending_share is given)."
    )
    ending_share: float = option(0.0, ENDING_SHARE_HELP, within=(0, 1))
    window_overlap: int | None = 0  # not an option here: a mean gains nothing from reading a token twice


class WholeTextModel(WindowedModel):
    config: WholeTextConfig

    @classmethod
    def complete_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        return {"read_all": not options.keys() & CUTTING_OPTIONS, **options}

    def options_to_keep(self, given: Mapping[str, Any]) -> dict[str, Any]:
        kept = super().options_to_keep(given)
        if given.keys() & CUTTING_OPTIONS:
            kept["read_all"] = False
        elif kept["read_all"] is None:  # format 1 cut every text, and only a length of the user's own was a choice
            kept["read_all"] = self.token_limit == DEFAULT_SEQ_LENGTH
        return kept

    @property
    def read_limit(self) -> int | None:
        return None if self.config.read_all else self.token_limit

    @property
    def ending_share(self) -> float:
        return self.config.ending_share

    def forward_features(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> Tensor:
        """(rows, width). Each window counts as much as the share of its row's tokens that it holds."""
        if not self.config.read_all or input_ids.shape[1] <= self.token_limit:
            return super().forward_features(input_ids, attention_mask, token_type_ids)
        windows = self.cut_windows(input_ids, attention_mask)
        sizes = windows.central.sum(1, keepdim=True).clamp(min=1).float()
        vectors = self.window_vectors(input_ids, windows)
        sums = vectors.new_zeros(len(input_ids), self.width).index_add(0, windows.rows, sizes * vectors)
        return sums / sizes.new_zeros(len(input_ids), 1).index_add(0, windows.rows, sizes)
