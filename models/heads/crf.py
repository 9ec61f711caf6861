"""A linear-chain CRF over BIOES tags, for a whole batch at once."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import initialization

from ..batching import IGNORED_LABEL
from ..runtime.tags import tag_names, tag_runs

ScoredRun = tuple[int, int, str, float]  # a `Run`, and the probability of its tags
NEVER = -1e9


class Crf(nn.Module):
    """Logits are (rows, words, tags), and IGNORED_LABEL after a row's last word, as the Trainer pads them.

    A row is read as if O came before it and filled all places after it, so neither end needs scores of its own. With
    `chained=False` there are no transitions, which leaves a plain softmax for each word.
    """

    allowed: Tensor  # (from, to): 0, or NEVER

    def __init__(self, types: Sequence[str], chained: bool = True, learnt: bool = True) -> None:
        super().__init__()
        self.tags, self.chained = tag_names(types), chained
        size = len(self.tags)
        self.register_buffer("allowed", torch.empty(size, size), persistent=False)
        self.transitions = nn.Parameter(torch.empty(size, size)) if chained and learnt else None

    def reset_parameters(self) -> None:
        def follows(before: str, tag: str) -> bool:
            return tag[0] in "IE" and tag[2:] == before[2:] if before[0] in "BI" else tag[0] not in "IE"

        table = [[0.0 if follows(a, b) or not self.chained else NEVER for b in self.tags] for a in self.tags]
        initialization.copy_(self.allowed, torch.tensor(table))
        if self.transitions is not None:
            nn.init.zeros_(self.transitions)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The negative log likelihood of each row's tags, (rows, words), as a mean over rows."""
        emissions, moves = _emissions(logits), self._moves()
        tags = nn.functional.pad(labels.clamp(min=0), (1, 1)).T
        return (_sweep(emissions, moves)[-1, :, 0] - _steps(emissions, moves, tags).sum(0)).mean()

    @torch.no_grad()
    def decode(self, logits: Tensor, temperature: float = 1.0) -> list[list[ScoredRun]]:
        """The entities of each row's best sequence. The temperature changes only their scores."""
        emissions, moves = _emissions(logits.cpu().double()) / temperature, self._moves().cpu().double() / temperature
        tags = _best_tags(emissions, moves)
        forward, backward = _sweep(emissions, moves), _sweep(emissions.flip(0), moves.T).flip(0) - emissions
        along = nn.functional.pad(_steps(emissions, moves, tags).cumsum(0), (0, 0, 1, 0))
        # A run's log probability is what `opening` has at its first word plus what `closing` has at its last.
        opening = forward.gather(2, tags[..., None])[..., 0] - along - forward[-1, :, 0]
        closing = backward.gather(2, tags[..., None])[..., 0] + along
        return [
            [(a, b, kind, math.exp(min(0, opens[a] + closes[b - 1]))) for a, b, kind in tag_runs(map(self._name, row))]
            for row, opens, closes in zip(*(part[1:].T.tolist() for part in (tags, opening, closing)), strict=True)
        ]

    def _name(self, number: int) -> str:
        return self.tags[number]

    def _moves(self) -> Tensor:
        return self.allowed if self.transitions is None else self.allowed + self.transitions


def _emissions(logits: Tensor) -> Tensor:
    """(words + 2, rows, tags) log probabilities, with a sure O in every place that has no word."""
    logits = nn.functional.pad(logits, (0, 0, 1, 1), value=IGNORED_LABEL).transpose(0, 1)
    outside = logits.new_full(logits.shape[2:], NEVER)
    outside[0] = 0
    return torch.where((logits == IGNORED_LABEL).all(2, keepdim=True), outside, logits.log_softmax(2))


def _steps(emissions: Tensor, moves: Tensor, tags: Tensor) -> Tensor:
    """The score that each place after the first adds to the sequences `tags`, (places, rows)."""
    return moves[tags[:-1], tags[1:]] + emissions[1:].gather(2, tags[1:, :, None])[..., 0]


def _sweep(emissions: Tensor, moves: Tensor) -> Tensor:
    """For each place and tag, the log of the summed scores of all sequences that get there.

    A matrix product stands in for logsumexp, whose backward pass would keep tags x tags values for every word.
    """
    weights, tiny = moves.exp(), torch.finfo(moves.dtype).tiny ** 0.8
    first, *rest = emissions.unbind()
    totals = [first]
    for emission in rest:
        top = totals[-1].detach().amax(1, keepdim=True)
        totals.append(((totals[-1] - top).exp() @ weights + tiny).log() + top + emission)
    return torch.stack(totals)


def _best_tags(emissions: Tensor, moves: Tensor) -> Tensor:
    """Viterbi: (places, rows)."""
    best, origins = emissions[0], []
    for emission in emissions[1:]:
        best, origin = (best[:, :, None] + moves).max(1)
        best = best + emission
        origins.append(origin)
    tags = [torch.zeros(len(best), 1, dtype=torch.long)]
    for origin in reversed(origins):
        tags.append(origin.gather(1, tags[-1]))
    return torch.stack(tags[::-1])[..., 0]
