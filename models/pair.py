"""Two texts together get a class, or a value on a scale."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .base import HeadzooModel
from .config import HeadzooConfig
from .encoders.batching import real_tokens, texts_apart
from .heads.base import Features, Head
from .heads.losses import cross_entropy
from .heads.rating import scale_axes, scale_head
from .runtime.pairs import PairPredictor, PairScalePredictor
from .saving.inheritance import LabelAxes
from .specs.classes import PairSpec

COSINE_SCALE = 20.0  # so that a head learns the cosine before the rest. Saved weights depend on it.


class PairConfig(PairSpec, HeadzooConfig):
    pass


class PairHead(Head):
    def __init__(self, width: int, counts: Sequence[int], weighted: bool, smoothing: float) -> None:
        super().__init__()
        self.classifier = nn.Linear(width, len(counts))
        self.weights = [sum(counts) / len(counts) / count for count in counts] if weighted else None
        self.smoothing = smoothing

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits = self.classifier(features)
        if labels is None:
            return logits, None
        weights = None if self.weights is None else logits.new_tensor(self.weights)
        return logits, cross_entropy(logits, labels, self.smoothing, weights)


class PairModel(HeadzooModel):
    """An input is two texts. The logits are (rows, classes) or, on a scale, those of `RatingModel`."""

    config: PairConfig
    config_class = PairConfig

    def predictor(self) -> PairPredictor | PairScalePredictor:
        kind = PairScalePredictor if self.config.ordered else PairPredictor
        return kind(self.config, self.text_tokenizer, self.backend)

    def feature_width(self, pooled_width: int) -> int:
        return 2 * pooled_width + 1 if self.config.apart else pooled_width

    def forward_features(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> Features:
        """Of texts that are read apart: the cosine of their vectors, and the product and the gap in each dimension."""
        if not self.config.apart:
            return super().forward_features(input_ids, attention_mask, token_type_ids)
        if token_type_ids is None:
            raise ValueError("this model needs token_type_ids to tell the texts apart")
        ids, real = texts_apart(input_ids, real_tokens(input_ids, attention_mask), token_type_ids, self.pad_token_id)
        first, second = nn.functional.normalize(self.pooled_vectors(ids, self._after_token_dropout(real))).chunk(2)
        products = first * second
        cosines = COSINE_SCALE * (products.sum(1, keepdim=True) - 0.5)
        return Features(torch.cat([cosines, products, (first - second).abs()], dim=1))

    def label_axes(self) -> LabelAxes:
        if self.config.ordered:
            return scale_axes(self.config)
        return dict.fromkeys(("classifier.weight", "classifier.bias"), (self.label_names(),))

    def build_head(self) -> Head:
        config = self.config
        if config.apart and len(self.poolers) > 1:
            raise ValueError("apart does not apply: a GRU on word vectors has its own way to read two texts")
        if config.ordered:
            return scale_head(config, self.width)
        return PairHead(self.width, config.class_counts or [], config.class_weights, config.label_smoothing_factor)
