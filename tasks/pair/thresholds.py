"""Calibrating a classifier and choosing its decision thresholds, on validation rows."""

import torch
from torch import Tensor

from headzoo.models.heads.losses import cross_entropy
from headzoo.tasks.fitting import fit_with_prior

CANDIDATES = 201
ROUNDS = 2
MIN_FACTOR = 0.05  # a model's order of the rows is never reversed on the word of a few of them


def calibrate(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """A factor on all logits and a shift of each. The shifts undo what sampling or weights did to the class shares."""
    classes = logits.shape[1]

    def loss(values: Tensor) -> Tensor:
        return len(labels) * cross_entropy(values[0].clamp(min=MIN_FACTOR) * logits + values[1:], labels)

    values = fit_with_prior(loss, [1.0] + [0.0] * classes, [0.3] + [1.0] * classes)
    return values[0].clamp(min=MIN_FACTOR), values[1:]


def tune_thresholds(logits: Tensor, labels: Tensor) -> Tensor:
    """One for each class, adding up to 1, for the best macro F1 of `argmax(probabilities / thresholds)`.

    The classes are tuned in turn. A row near the threshold counts partly on each side, and more so where rows are few:
    the exact best on a few hundred rows is mostly noise.
    """
    classes = logits.shape[1]
    truth = (labels[:, None] == torch.arange(classes)).float()
    offsets = torch.zeros(classes)
    tuned = [number for number, count in enumerate(truth.sum(0)) if 0 < count < len(labels)]
    for number in tuned[:1] if classes == 2 else tuned * ROUNDS:
        rival_logits, rivals = (logits - offsets).index_fill(1, torch.tensor(number), -torch.inf).max(1)
        margins = logits[:, number] - rival_logits
        if not (blur := margins.std() * len(margins) ** (-1 / 3)) > 0:
            continue
        candidates = torch.linspace(margins.min(), margins.max(), CANDIDATES)
        wins = ((margins - candidates[:, None]) / blur).sigmoid()  # (candidates, rows)
        rival = (rivals[:, None] == torch.arange(classes)).float()
        given, right = (1 - wins) @ rival, (1 - wins) @ (rival * truth)  # (candidates, classes)
        given[:, number], right[:, number] = wins.sum(1), wins @ truth[:, number]
        offsets[number] = candidates[(right / (given + truth.sum(0)).clamp(min=1e-9)).sum(1).argmax()]
    return offsets.softmax(0).clamp(min=1e-9)
