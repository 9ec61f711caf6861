"""Two texts together get a class, or a value on a scale."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .base import HeadzooModel
from .config import HeadzooConfig
from .encoders.batching import real_tokens, row_ends, texts_apart
from .heads.base import Features, Head
from .heads.losses import cross_entropy
from .heads.rating import scale_axes, scale_head
from .runtime.pairs import PairPredictor, PairScalePredictor
from .runtime.passages import FIRST, SECOND
from .saving.inheritance import LabelAxes
from .specs.classes import PairSpec

PASSAGE_HEAD_WIDTH = 256
COSINE_SCALE = 20.0  # so that a head learns the cosine before the rest. Saved weights depend on it.


class PairConfig(PairSpec, HeadzooConfig):
    pass


class PairHead(Head):
    def __init__(self, width: int, counts: Sequence[int], weighted: bool, smoothing: float, hidden: int = 0) -> None:
        """`hidden` is the width of a layer before the classifier, if there is to be one."""
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(width, hidden), nn.GELU()) if hidden else nn.Identity()
        self.classifier = nn.Linear(hidden or width, len(counts))
        self.weights = [sum(counts) / len(counts) / count for count in counts] if weighted else None
        self.smoothing = smoothing

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits = self.classifier(self.hidden(features))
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
        if self.config.passages:
            return 3 * pooled_width
        return 2 * pooled_width + 1 if self.config.apart else pooled_width

    def forward_features(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> Features:
        if not (self.config.apart or self.config.passages):
            return super().forward_features(input_ids, attention_mask, token_type_ids)
        if token_type_ids is None:
            raise ValueError("this model needs token_type_ids to tell the texts apart")
        read = self._boundary_vectors if self.config.passages else self._compared_vectors
        return Features(read(input_ids, real_tokens(input_ids, attention_mask), token_type_ids))

    def _boundary_vectors(self, input_ids: Tensor, real: Tensor, types: Tensor) -> Tensor:
        """The state of the separator between a row's two sentences, and the mean state of each."""
        is_new = nn.functional.pad((input_ids[1:] != input_ids[:-1]).any(1), (1, 0), value=True)
        passage = is_new.cumsum(0) - 1  # of each row
        states = self.token_states(input_ids[is_new], self._after_token_dropout(real[is_new]))
        vectors = [states[passage, row_ends(types == FIRST) - 1]]
        for kind in (FIRST, SECOND):
            rows, places = (types == kind).nonzero().unbind(1)
            sums = torch.zeros_like(vectors[0]).index_add(0, rows, states[passage[rows], places])
            vectors.append(sums / (types == kind).sum(1, keepdim=True).clamp(min=1))
        return torch.cat(vectors, dim=1)

    def _compared_vectors(self, input_ids: Tensor, real: Tensor, types: Tensor) -> Tensor:
        """The cosine of the two texts' own vectors, and their product and their gap in each dimension."""
        ids, real = texts_apart(input_ids, real, types, self.pad_token_id)
        first, second = nn.functional.normalize(self.pooled_vectors(ids, self._after_token_dropout(real))).chunk(2)
        products = first * second
        cosines = COSINE_SCALE * (products.sum(1, keepdim=True) - 0.5)
        return torch.cat([cosines, products, (first - second).abs()], dim=1)

    def label_axes(self) -> LabelAxes:
        if self.config.ordered:
            return scale_axes(self.config)
        return dict.fromkeys(("classifier.weight", "classifier.bias"), (self.label_names(),))

    def build_head(self) -> Head:
        config = self.config
        for name in ("apart", "passages"):
            if getattr(config, name) and len(self.poolers) > 1:
                raise ValueError(f"{name} does not apply: a GRU on word vectors has its own way to read two texts")
        if config.passages and config.pooling != "mean":
            raise ValueError("pooling does not apply to passages: add --passages false")
        if config.ordered:
            return scale_head(config, self.width)
        counts, hidden = config.class_counts or [], PASSAGE_HEAD_WIDTH if config.passages else 0
        return PairHead(self.width, counts, config.class_weights, config.label_smoothing_factor, hidden)
