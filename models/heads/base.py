"""The base of every task's head."""

from typing import Any, cast

import torch
from torch import Tensor
from transformers.modeling_outputs import SequenceClassifierOutput

from .dtypes import AlwaysFp32


class Head(AlwaysFp32):
    """Everything trainable that is not the encoder. It computes in fp32, and can train alone on cached features.

    A module of a head initialises itself in `reset_parameters`, through `nn.init`: transformers calls that for new
    models and for non-persistent buffers, and makes `nn.init` skip the weights that it has loaded.
    """

    is_new = True  # if not, it has learnt from other rows, and `adapt` would shift what it knows

    def forward(self, features: Tensor, labels: Tensor | None = None) -> SequenceClassifierOutput:
        with torch.autocast(features.device.type, enabled=False):
            logits, loss = self.score(features, labels)
        return SequenceClassifierOutput(loss=cast(Any, loss), logits=cast(Any, logits))

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The logits and, given labels, the loss as a mean over rows."""
        raise NotImplementedError

    def adapt(self, features: Tensor) -> None:
        """See some feature vectors of training rows, (vectors, width), once, before training."""
