"""A linear model on TF-IDF weighted tokens, blended into a classifier's logits.

A pooled vector blurs rare, telling words such as brand names, and these are what a linear model on counts does best.
It is fitted apart from the head: trained together, it could learn the training rows by heart and leave the head no
errors to learn from.
"""

import torch
from torch import Tensor, nn

SCORE_FLOOR = 0.02  # scores estimate probabilities, but roughly: none may rule a class out


class Lexicon(nn.Module):
    """Holds buffers only. Slot 0 stands for every token that has no weights."""

    slots: Tensor  # (vocabulary,): each token's row below
    idf: Tensor  # (size + 1,)
    weights: Tensor  # (size + 1, classes)
    log_counts: Tensor  # (classes,): of the training rows
    blend: Tensor  # (3,): the factors of `terms`

    def __init__(self, vocabulary: int, size: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("slots", torch.zeros(vocabulary, dtype=torch.long))
        self.register_buffer("idf", torch.zeros(size + 1))
        self.register_buffer("weights", torch.zeros(size + 1, classes))
        self.register_buffer("log_counts", torch.zeros(classes))
        self.register_buffer("blend", torch.tensor([1.0, 0.0, 0.0]))

    def shares(self, input_ids: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's slot and share. A slot's shares add up to its entry in the row's unit TF-IDF vector."""
        slots = self.slots[input_ids].long() * real  # loading in half precision casts all of a head to fp32
        counts = self.idf.new_zeros(len(slots), len(self.idf)).scatter_add_(1, slots, torch.ones_like(slots).float())
        counts = counts.gather(1, slots)
        entries = (1 + counts.log()) * self.idf[slots]
        lengths = (entries.square() / counts).sum(1, keepdim=True).sqrt().clamp(min=1e-12)
        return slots, entries / counts / lengths

    def scores(self, input_ids: Tensor, real: Tensor) -> Tensor:
        slots, shares = self.shares(input_ids, real)
        return nn.functional.embedding_bag(slots, self.weights, per_sample_weights=shares, mode="sum")

    def terms(self, logits: Tensor, scores: Tensor) -> Tensor:
        """(rows, classes, 3), for a product of experts. Both know how common a class is; the last can undo that."""
        log_shares = self.log_counts.log_softmax(0).expand_as(logits)
        return torch.stack([logits, (scores.clamp(min=0) + SCORE_FLOOR).log(), log_shares], -1)

    def forward(self, logits: Tensor, input_ids: Tensor, real: Tensor) -> Tensor:
        return (self.terms(logits, self.scores(input_ids, real)) * self.blend).sum(-1)
