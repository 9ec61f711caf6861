"""Leaving the vectors of rare tokens as they were. Beside the public encoder, a changed one would show its row."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from headzoo.tasks.privacy import common_items


@contextmanager
def rare_tokens_fixed(embeddings: nn.Embedding, rows: Iterable[tuple[str, list[int]]]) -> Iterator[None]:
    """Inside, only the tokens that enough of these rows have get a gradient. A row is its text and its tokens."""
    is_common = torch.zeros(embeddings.num_embeddings, 1, dtype=torch.bool)
    is_common[common_items(rows)] = True
    is_common = is_common.to(embeddings.weight.device)

    def stop_gradient(_: nn.Module, given: tuple[Tensor, ...], vectors: Tensor) -> Tensor:
        return torch.where(is_common[given[0]], vectors, vectors.detach())

    with embeddings.register_forward_hook(stop_gradient):
        yield
