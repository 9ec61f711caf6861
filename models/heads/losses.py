"""Losses. Each is a mean over all rows of the batch, so that accumulated batches add up to one large batch."""

import torch
from torch import Tensor, nn

from ..runtime.lengths import IGNORED_LABEL


def label_shares(labels: Tensor, classes: Tensor) -> Tensor:
    """(rows,) or (rows, k) labels -> (rows, classes): each row's true classes share 1."""
    labels = labels.view(len(labels), -1)
    return (labels[..., None] == classes).sum(1) / (labels != IGNORED_LABEL).sum(1, keepdim=True).clamp(min=1)


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0, weights: Tensor | None = None) -> Tensor:
    """`logits` is (rows, classes). `labels` is (rows,), or (rows, k) for several classes that share a row equally.

    A row with only IGNORED_LABEL adds zero, and still counts.
    """
    if labels.ndim == 2:
        shares = label_shares(labels, torch.arange(logits.shape[1], device=labels.device))
        each = nn.functional.cross_entropy(logits, shares, weights, label_smoothing=smoothing, reduction="none")
        return (each * shares.any(1)).mean()
    return nn.functional.cross_entropy(
        logits, labels, weights, ignore_index=IGNORED_LABEL, label_smoothing=smoothing, reduction="none"
    ).mean()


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
