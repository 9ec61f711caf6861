"""Training a linear-chain CRF over BIOES tags, for a whole batch at once. `runtime/tags.py` decodes it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import initialization

from ..runtime.tags import NEVER, allowed_moves, tag_names


class Crf(nn.Module):
    """A row is read as if O came before it and filled all places after it, so neither end needs scores of its own.

    With `chained=False` there are no transitions, which leaves a plain softmax for each word.
    """

    allowed: Tensor  # (from, to): 0, or NEVER

    def __init__(self, types: Sequence[str], chained: bool = True) -> None:
        super().__init__()
        self.tags = tag_names(types)
        size = len(self.tags)
        self.register_buffer("allowed", torch.empty(size, size), persistent=False)
        self.transitions = nn.Parameter(torch.empty(size, size)) if chained else None

    def reset_parameters(self) -> None:
        if self.transitions is None:
            nn.init.zeros_(self.allowed)
        else:
            initialization.copy_(self.allowed, torch.tensor(allowed_moves(self.tags), dtype=torch.float32))
            nn.init.zeros_(self.transitions)

    def moves(self) -> Tensor:
        """(from, to)"""
        return self.allowed if self.transitions is None else self.allowed + self.transitions

    def loss(self, logits: Tensor, real: Tensor, labels: Tensor) -> Tensor:
        """The negative log likelihood of each row's tags, as a mean over rows. Logits are (rows, words, tags)."""
        outside = logits.new_full(logits.shape[2:], NEVER)
        outside[0] = 0
        has_word = nn.functional.pad(real, (1, 1)).T[..., None]
        by_place = nn.functional.pad(logits.log_softmax(2), (0, 0, 1, 1)).transpose(0, 1)
        emissions, moves = torch.where(has_word, by_place, outside), self.moves()  # (words + 2, rows, tags)
        tags = nn.functional.pad(labels * real, (1, 1)).T
        steps = moves[tags[:-1], tags[1:]] + emissions[1:].gather(2, tags[1:, :, None])[..., 0]
        return (_log_total(emissions, moves) - steps.sum(0)).mean()


def _log_total(emissions: Tensor, moves: Tensor) -> Tensor:
    """For each row, the log of the summed scores of all sequences.

    A matrix product stands in for logsumexp, whose backward pass would keep tags x tags values for every word.
    """
    weights, tiny = moves.exp(), torch.finfo(moves.dtype).tiny ** 0.8
    totals, *rest = emissions.unbind()
    for emission in rest:
        top = totals.detach().amax(1, keepdim=True)
        totals = ((totals - top).exp() @ weights + tiny).log() + top + emission
    return totals[:, 0]
