"""A rough summary of the vectors that a head read in training, from which more like them can be drawn.

Prediction never reads it. It lets a model that goes on with other rows rehearse what it knew, with no old row at hand.
"""

import torch
from torch import Tensor, nn


class Memory(nn.Module):
    """A mixture of normal distributions that share one covariance."""

    centers: Tensor  # (groups, width): each is the mean of several rows
    rows: Tensor  # (groups,): how many training rows each stands for
    directions: Tensor  # (directions, width): those in which vectors lie furthest from their centers, to scale
    spread: Tensor  # (width,): the standard deviation that the directions leave

    def __init__(self, groups: int, directions: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centers", torch.zeros(groups, width))
        self.register_buffer("rows", torch.zeros(groups))
        self.register_buffer("directions", torch.zeros(directions, width))
        self.register_buffer("spread", torch.zeros(width))

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """(count, width), on the CPU."""
        centers = self.centers.cpu()[torch.multinomial(self.rows.cpu(), count, True, generator=generator)]
        along = torch.randn(count, len(self.directions), generator=generator) @ self.directions.cpu()
        return centers + along + torch.randn(centers.shape, generator=generator) * self.spread.cpu()
