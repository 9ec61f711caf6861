"""Named entities: an encoder's states, averaged for each word, under a CRF."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import SequenceClassifierOutput

from .base import HeadzooModel
from .config import HeadzooConfig
from .encoders.batching import real_tokens
from .encoders.windows import Windows
from .heads.base import Features, Head
from .heads.crf import Crf
from .runtime.entities import NerPredictor
from .saving.inheritance import LabelAxes
from .specs.entities import NerSpec


class NerConfig(NerSpec, HeadzooConfig):
    pass


class TagHead(Head):
    """Features are (rows, words, width), and logits (rows, words, tags)."""

    def __init__(self, width: int, types: Sequence[str], chained: bool, dropout: float) -> None:
        super().__init__()
        self.crf = Crf(types, chained)
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(width, len(self.crf.tags))

    def score_sequences(self, features: Tensor, real: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits = features.new_zeros(*real.shape, len(self.crf.tags))
        logits[real] = self.classifier(self.dropout(features[real]))
        return logits, None if labels is None else self.crf.loss(logits, real, labels)


class NerModel(HeadzooModel):
    """`word_numbers` gives each token's word, from 1; it is 0 for special tokens, context and padding.

    `labels` is (rows, words): positions in `head.crf.tags`, padded with IGNORED_LABEL.
    """

    config: NerConfig
    config_class = NerConfig
    head: TagHead

    def build_head(self) -> Head:
        config = self.config
        return TagHead(self.width, config.entity_types or [], config.head == "crf", config.head_dropout)

    def label_axes(self) -> LabelAxes:
        tags = self.head.crf.tags
        return {"classifier.weight": (tags,), "classifier.bias": (tags,), "crf.transitions": (tags, tags)}

    def predictor(self) -> NerPredictor:
        moves = self.head.crf.moves().detach().cpu().numpy().astype(float)
        return NerPredictor(self.config, self.text_tokenizer, self.backend, moves)

    def forward_features(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, word_numbers: Tensor | None = None
    ) -> Features:
        if word_numbers is None:
            raise ValueError("this model needs word_numbers, as its `preprocess` gives them")
        windows, counts = Windows.cut(real_tokens(input_ids, attention_mask), self.config), word_numbers.amax(1)
        states, words = windows.map(self.token_states, input_ids, self.pad_token_id), max(1, int(counts.max()))
        numbers = windows.take(word_numbers, 0) * windows.central
        places = (windows.rows[:, None] * (words + 1) + numbers).flatten()
        sums = states.new_zeros(len(input_ids) * (words + 1), self.width).index_add_(0, places, states.flatten(0, 1))
        means = sums / places.bincount(minlength=len(sums)).clamp(min=1)[:, None]
        real = torch.arange(words, device=counts.device) < counts[:, None]
        return Features(means.view(len(input_ids), words + 1, -1)[:, 1:], real)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        word_numbers: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> SequenceClassifierOutput:
        features = self.forward_features(input_ids, attention_mask, word_numbers)
        return self.head(features.vectors, labels, features.real)
