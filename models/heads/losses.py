"""Losses. Each is a mean over all rows of the batch, so that accumulated batches add up to one large batch."""

import math

import torch
from torch import Tensor, nn

from ..runtime.lengths import IGNORED_LABEL

SHIFT_SCALE = 10.0  # so that a shift moves several logits in a few hundred steps. Saved weights depend on it.


def true_classes(labels: Tensor, classes: Tensor) -> Tensor:
    """(rows,) or (rows, k) labels -> (rows, classes): 1 where a row has that class."""
    return (labels.view(len(labels), -1, 1) == classes).any(1).float()


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0, weights: Tensor | None = None) -> Tensor:
    """`logits` is (rows, classes). `labels` is (rows,), or (rows, k) for several classes that share a row equally.

    A row with only IGNORED_LABEL adds zero, and still counts.
    """
    if labels.ndim == 2:
        true = true_classes(labels, torch.arange(logits.shape[1], device=labels.device))
        shares = true / true.sum(1, keepdim=True).clamp(min=1)
        each = nn.functional.cross_entropy(logits, shares, weights, label_smoothing=smoothing, reduction="none")
        return (each * shares.any(1)).mean()
    return nn.functional.cross_entropy(
        logits, labels, weights, ignore_index=IGNORED_LABEL, label_smoothing=smoothing, reduction="none"
    ).mean()


class LabelLoss(nn.Module):
    """From a head's scores to its logits and its loss, where the classes compete in one softmax."""

    logit_kind = "softmax"

    def __init__(self, smoothing: float) -> None:
        super().__init__()
        self.smoothing = smoothing

    def forward(self, scores: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return scores, None if labels is None else cross_entropy(scores, labels, self.smoothing)


class IndependentLoss(LabelLoss):
    """The same where each label is there or not, whatever the others are.

    The loss is a sum over the labels, and they start as rare as `first_shift` makes them. With a mean, and a start
    at even odds, the first epochs would only learn that most labels are absent.
    """

    logit_kind = "sigmoid"

    def __init__(self, smoothing: float, first_shift: float) -> None:
        super().__init__(smoothing)
        self.first_shift = first_shift
        self.shift = nn.Parameter(torch.empty(1))

    def reset_parameters(self) -> None:
        nn.init.constant_(self.shift, self.first_shift / SHIFT_SCALE)

    def forward(self, scores: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits = scores + SHIFT_SCALE * self.shift
        if labels is None:
            return logits, None
        true = true_classes(labels, torch.arange(logits.shape[1], device=labels.device))
        true = true.lerp(true.mean(1, keepdim=True), self.smoothing)
        return logits, nn.functional.binary_cross_entropy_with_logits(logits, true, reduction="sum") / len(logits)


def label_loss(independent: bool, smoothing: float, labels: int) -> LabelLoss:
    return IndependentLoss(smoothing, -math.log(labels)) if independent else LabelLoss(smoothing)


def imitation_loss(kind: str, logits: Tensor, taught: Tensor, labels: Tensor) -> Tensor:
    """How far a head's logits are from a teacher's. Of sequences, the padding of the labels tells the real places."""
    if kind == "number":
        return nn.functional.mse_loss(logits, taught)
    if kind == "sigmoid":  # the labels of a row add up, as in their own loss; the cuts of a scale do not
        each = nn.functional.binary_cross_entropy_with_logits(logits, taught.sigmoid(), reduction="none")
        return each.mean() if labels.is_floating_point() else each.sum(1).mean()
    each = -(taught.softmax(-1) * logits.log_softmax(-1)).sum(-1)
    return (each if each.ndim == 1 else (each * (labels != IGNORED_LABEL)).sum(1)).mean()


def regression_loss(kind: str, predictions: Tensor, targets: Tensor, low: float, high: float) -> Tensor:
    """Both are (rows,). A masked loss forgives going past an end of the scale when the target is that very end."""
    errors = predictions - targets
    if kind.startswith("masked"):
        errors = errors.masked_fill(((targets <= low) & (errors < 0)) | ((targets >= high) & (errors > 0)), 0)
    if kind.endswith("mse"):
        return errors.square().mean()
    return nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors))


def steps_passed(targets: Tensor, levels: Tensor) -> Tensor:
    """(rows, levels - 1): 1 for each step of the scale below the target, and a share of the step that it lies on."""
    return ((targets[:, None] - levels[:-1]) / levels.diff()).clamp(0, 1)


def ordinal_loss(logits: Tensor, targets: Tensor, levels: Tensor) -> Tensor:
    """`logits` is (rows, levels - 1), for being above each level but the last. The mean of those binary losses."""
    return nn.functional.binary_cross_entropy_with_logits(logits, steps_passed(targets, levels))


def level_cross_entropy(logits: Tensor, targets: Tensor, levels: Tensor) -> Tensor:
    """`logits` is (rows, levels). A target between two levels is shared between them, so that its mean is kept."""
    passed = steps_passed(targets, levels)
    reached = torch.cat([torch.ones_like(passed[:, :1]), passed, torch.zeros_like(passed[:, :1])], dim=1)
    return nn.functional.cross_entropy(logits, -reached.diff(dim=1))
