"""The base of every task's head."""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from transformers.modeling_outputs import SequenceClassifierOutput

from .dtypes import AlwaysFp32


class Features(NamedTuple):
    """What a head reads of a batch: one vector a row, or a sequence of them."""

    vectors: Tensor  # (rows, width) or (rows, places, width)
    real: Tensor | None = None  # for sequences, (rows, places): False after a row's last vector

    def rows(self) -> list[Tensor]:
        """Each row's own, on the CPU."""
        if self.real is None:
            return list(self.vectors.cpu())
        return list(self.vectors[self.real].cpu().split(self.real.sum(1).tolist()))


class Head(AlwaysFp32):
    """Everything trainable that is not the encoder. It computes in fp32, and can train alone on cached features.

    A module of a head initialises itself in `reset_parameters`, through `nn.init`: transformers calls that for new
    models and for non-persistent buffers, and makes `nn.init` skip the weights that it has loaded.
    """

    logit_kind = "softmax"  # or "sigmoid", or "number": how a student is to match them
    is_new = True  # if not, it has learnt from other rows, and `adapt` would shift what it knows

    def forward(
        self, features: Tensor, labels: Tensor | None = None, real: Tensor | None = None
    ) -> SequenceClassifierOutput:
        """The arguments are those of `Features`. Sequences without a mask have no padding."""
        with torch.autocast(features.device.type, enabled=False):
            if features.ndim == 2:
                logits, loss = self.score(features, labels)
            else:
                real = features.new_ones(features.shape[:2]) if real is None else real
                logits, loss = self.score_sequences(features, real.bool(), labels)
        return SequenceClassifierOutput(loss=cast(Any, loss), logits=cast(Any, logits))

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The logits and, given labels, the loss as a mean over rows."""
        raise NotImplementedError

    def score_sequences(self, features: Tensor, real: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """In place of `score`, for a head that reads several vectors a row."""
        raise NotImplementedError

    def adapt(self, features: Tensor) -> None:
        """See some feature vectors of training rows, (vectors, width), once, before training."""
