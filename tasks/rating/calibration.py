"""Fitting, on the validation rows, how a rating head's scores turn into levels."""

import torch
from torch import Tensor

from headzoo.models.heads.losses import level_cross_entropy, ordinal_loss
from headzoo.models.heads.rating import CUT_SCALE, FIRST_SLOPE, OrdinalHead, RatingHead, RegressionHead
from headzoo.tasks.fitting import fit_with_prior

SPREAD = 0.3  # of the prior on each log factor and on the shift


@torch.no_grad()
def calibrate(head: RatingHead, logits: Tensor, ratings: Tensor) -> Tensor:
    """Change the head in place. Takes its logits for the rated rows, and returns those it would give now."""
    targets, levels = head.in_steps(ratings), head.level_steps(logits)
    if isinstance(head, RegressionHead):  # its ratings lean to the middle, so the nearest level is not the median
        cuts = head.cuts.cpu()
        factor, moved = _fit_cuts(FIRST_SLOPE * logits, FIRST_SLOPE * cuts, targets, levels)
        head.cuts.copy_(moved / factor / FIRST_SLOPE)
        head.slope.fill_(factor * FIRST_SLOPE)
        return logits
    if isinstance(head, OrdinalHead):
        cuts = CUT_SCALE * head.cuts.sort().values.cpu()
        scores = logits[:, :1] + cuts[0]
        factor, moved = _fit_cuts(scores, cuts, targets, levels)
        head.cuts.copy_(moved / CUT_SCALE)
        logits = factor * scores - moved
    else:
        fitted = fit_with_prior(
            lambda log: len(logits) * level_cross_entropy(log.exp() * logits, targets, levels), [0.0], [SPREAD]
        )
        factor = fitted.exp().item()
        logits = factor * logits
    head.output.weight.mul_(factor)
    head.output.bias.mul_(factor)
    return logits


def _fit_cuts(scores: Tensor, cuts: Tensor, targets: Tensor, levels: Tensor) -> tuple[float, Tensor]:
    """(factor, new cuts) for the logits `factor * scores - new cuts`. The cuts are stretched and shifted as one."""
    middle = scores.mean()

    def apply(values: Tensor) -> tuple[Tensor, Tensor]:
        factor = values[0].exp()
        return factor, values[1].exp() * (cuts - middle) + factor * middle + values[2]

    def loss(values: Tensor) -> Tensor:
        factor, moved = apply(values)
        return len(scores) * min(len(cuts), 4) * ordinal_loss(factor * scores - moved, targets, levels)

    factor, moved = apply(fit_with_prior(loss, [0.0] * 3, [SPREAD] * 3))
    return factor.item(), moved
