"""Losses. Each is a mean over all rows of the batch, so that accumulated batches add up to one large batch."""

from torch import Tensor, nn

from .batching import IGNORED_LABEL


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """`logits` is (rows, classes) and `labels` is (rows,). A row with IGNORED_LABEL adds zero, and still counts."""
    return nn.functional.cross_entropy(
        logits, labels, ignore_index=IGNORED_LABEL, label_smoothing=smoothing, reduction="none"
    ).mean()
