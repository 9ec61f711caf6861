"""Heads for an ordered scale. Each decodes a real rating, for squared error, and a level, for absolute error."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import initialization

from .base import Head
from .losses import level_cross_entropy, ordinal_loss, regression_loss

# Cuts must move several logits in a few hundred steps, so they are stored divided by this. Saved weights depend on it.
CUT_SCALE = 10.0
FIRST_CUT_SPREAD = 2.2  # a useful model spreads its rows wider than the bare shares of the levels imply
FIRST_SLOPE = 2.5
STEPS = 4  # regression reads any scale as five stars, so that its losses and rates mean the same on all


class RatingHead(Head):
    """`levels` are the scale's values, rising. Labels are ratings in those units, and may lie between levels."""

    def __init__(self, width: int, outputs: int, levels: Sequence[float]) -> None:
        super().__init__()
        self.levels = list(levels)
        self.unit = (levels[-1] - levels[0]) / STEPS
        self.output = Output(width, outputs)

    def in_steps(self, ratings: Tensor) -> Tensor:
        """The user's units -> 0 to STEPS."""
        return (ratings.float() - self.levels[0]) / self.unit

    def level_steps(self, like: Tensor) -> Tensor:
        return self.in_steps(like.new_tensor(self.levels))

    def decode(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The mean, in steps, and the number of the median level."""
        above = self.above(logits)
        return above @ self.level_steps(logits).diff(), (above > 0.5).sum(1)

    def chances(self, logits: Tensor) -> Tensor:
        """(rows, levels)"""
        above = self.above(logits)
        return (-above.diff(prepend=above.new_ones(len(above), 1), append=above.new_zeros(len(above), 1))).clamp(0, 1)

    def above(self, logits: Tensor) -> Tensor:
        """(rows, levels - 1): the probability of a rating above each level."""
        raise NotImplementedError


class Output(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=1e-3)  # an untrained head should say the same of every text
        nn.init.zeros_(self.bias)


class OrdinalHead(RatingHead):
    """One score a text, and rising cuts on it: so the probabilities of being above each level can only fall."""

    def __init__(self, width: int, levels: Sequence[float], counts: Sequence[int]) -> None:
        super().__init__(width, 1, levels)
        self.counts = list(counts)
        self.cuts = nn.Parameter(torch.empty(len(levels) - 1))

    def reset_parameters(self) -> None:
        counts = torch.tensor(self.counts) + 0.5
        initialization.copy_(self.cuts, FIRST_CUT_SPREAD / CUT_SCALE * (counts.cumsum(0)[:-1] / counts.sum()).logit())

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits = self.output(features) - CUT_SCALE * self.cuts.sort().values
        return logits, None if labels is None else ordinal_loss(logits, self.in_steps(labels), self.level_steps(logits))

    def above(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()


class SoftmaxHead(RatingHead):
    def __init__(self, width: int, levels: Sequence[float]) -> None:
        super().__init__(width, len(levels), levels)

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits = self.output(features)
        if labels is None:
            return logits, None
        return logits, level_cross_entropy(logits, self.in_steps(labels), self.level_steps(logits))

    def above(self, logits: Tensor) -> Tensor:
        return 1 - logits.softmax(1).cumsum(1)[:, :-1]


class RegressionHead(RatingHead):
    """Its one logit is the rating in steps, which the loss never clamps."""

    cuts: Tensor  # (levels - 1,): where one label gives way to the next; halfway, until they are fitted
    slope: Tensor  # (1,): logits of being above a cut, for each step past it

    def __init__(self, width: int, levels: Sequence[float], loss: str) -> None:
        super().__init__(width, 1, levels)
        self.loss = loss
        self.register_buffer("cuts", torch.empty(len(levels) - 1))
        self.register_buffer("slope", torch.empty(1))

    def reset_parameters(self) -> None:
        nn.init.constant_(self.slope, FIRST_SLOPE)
        steps = self.level_steps(self.cuts)
        initialization.copy_(self.cuts, (steps[1:] + steps[:-1]) / 2)

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits = self.output(features) + STEPS / 2
        if labels is None:
            return logits, None
        low, *_, high = self.level_steps(logits).tolist()
        return logits, regression_loss(self.loss, logits[:, 0], self.in_steps(labels), low, high)

    def decode(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        return logits[:, 0], super().decode(logits)[1]

    def above(self, logits: Tensor) -> Tensor:
        return (self.slope.to(logits.device) * (logits - self.cuts.to(logits.device))).sigmoid()
