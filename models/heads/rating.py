"""Heads for an ordered scale. `runtime/scales.py` decodes their logits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import initialization

from ..runtime.scales import STEPS
from ..specs.rating import ScaleSpec
from .base import Head
from .losses import level_cross_entropy, ordinal_loss, regression_loss

# Cuts must move several logits in a few hundred steps, so they are stored divided by this. Saved weights depend on it.
CUT_SCALE = 10.0
FIRST_CUT_SPREAD = 2.2  # a useful model spreads its rows wider than the bare shares of the levels imply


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


class Output(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=1e-3)  # an untrained head should say the same of every text
        nn.init.zeros_(self.bias)


class OrdinalHead(RatingHead):
    """One score a text, and rising cuts on it: so the probabilities of being above each level can only fall."""

    logit_kind = "sigmoid"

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


class SoftmaxHead(RatingHead):
    def __init__(self, width: int, levels: Sequence[float]) -> None:
        super().__init__(width, len(levels), levels)

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits = self.output(features)
        if labels is None:
            return logits, None
        return logits, level_cross_entropy(logits, self.in_steps(labels), self.level_steps(logits))


class RegressionHead(RatingHead):
    """Its one logit is the rating in steps, which the loss never clamps."""

    logit_kind = "number"

    def __init__(self, width: int, levels: Sequence[float], loss: str) -> None:
        super().__init__(width, 1, levels)
        self.loss = loss

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits = self.output(features) + STEPS / 2
        if labels is None:
            return logits, None
        low, *_, high = self.level_steps(logits).tolist()
        return logits, regression_loss(self.loss, logits[:, 0], self.in_steps(labels), low, high)


def scale_head(spec: ScaleSpec, width: int) -> RatingHead:
    levels = spec.levels or []
    if len(levels) < 2 or levels != sorted(set(levels)):
        raise ValueError("levels must be two or more rising numbers")
    if spec.loss == "ordinal":
        return OrdinalHead(width, levels, spec.level_counts or [1] * len(levels))
    return SoftmaxHead(width, levels) if spec.loss == "cross_entropy" else RegressionHead(width, levels, spec.loss)


def scale_axes(spec: ScaleSpec) -> dict[str, Any]:
    """The `label_axes` of a model with that head."""
    levels = spec.label_names()
    if spec.loss == "cross_entropy":
        return dict.fromkeys(("output.weight", "output.bias"), (levels,))
    return {"cuts": (levels[:-1],)} if spec.loss == "ordinal" else {}  # a cut goes with the level below it
