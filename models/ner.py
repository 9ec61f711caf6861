"""Named entities: an encoder's states, averaged for each word, under a CRF."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from transformers.modeling_outputs import SequenceClassifierOutput

from .batching import IGNORED_LABEL
from .config import option
from .families.entities import EntityConfig, EntityModel, Passage
from .families.windowed import SequenceModel, WindowedConfig
from .heads.base import Head
from .heads.crf import Crf, ScoredRun
from .runtime.tokenizing import Tokens, composed, tokenize_words
from .saving.inheritance import LabelAxes


class NerConfig(WindowedConfig, EntityConfig):
    model_type = "headzoo-ner"

    # Not options here: every word needs a state of its own.
    pooling: str = "mean"
    text_prefix: str = ""
    token_dropout: float = 0.0
    token_dropout_span: int = 1
    head: str = option("crf", "crf: the best valid sequence; softmax: each word alone.", choices=("crf", "softmax"))
    head_dropout: float = option(0.1, "Dropout on the word vectors.", within=(0, 1))


class TagHead(Head):
    """Features are (rows, words, width), with zeros after a row's last word."""

    def __init__(self, width: int, types: Sequence[str], chained: bool, dropout: float) -> None:
        super().__init__()
        self.crf = Crf(types, chained)
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(width, len(self.crf.tags))

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        real = features.ne(0).any(2)
        logits = features.new_full((*real.shape, len(self.crf.tags)), IGNORED_LABEL)
        logits[real] = self.classifier(self.dropout(features[real]))
        return logits, None if labels is None else self.crf.loss(logits, labels)


class NerModel(EntityModel, SequenceModel):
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

    def preprocess(self, inputs: Sequence[Any]) -> Tokens:
        passages, tokenizer = [Passage.of(value, self.config) for value in inputs], self.text_tokenizer
        # With a space in front, every kind of tokenizer reads a word as it would in running text.
        rows = [composed(f" {word}" for word in (*each.before, *each.words, *each.after)) for each in passages]
        columns, owners_by_row = tokenize_words(tokenizer, rows)
        columns["word_numbers"] = []
        for row, (passage, words, owners) in enumerate(zip(passages, rows, owners_by_row, strict=True)):
            if lost := set(range(len(words))).difference(owners):  # such as a zero-width space
                stand_in = tokenizer.unk_token or "?"
                readable = [stand_in if number in lost else word for number, word in enumerate(words)]
                again, [owners] = tokenize_words(tokenizer, [readable])
                for name, [values] in again.items():
                    columns[name][row] = values
            first, count = len(passage.before), len(passage.spans)
            numbers = (0 if owner is None else owner + 1 - first for owner in owners)
            columns["word_numbers"].append([number if 0 < number <= count else 0 for number in numbers])
        return columns

    def forward_features(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, word_numbers: Tensor | None = None
    ) -> Tensor:
        """(rows, words, width), with zeros after a row's last word."""
        if word_numbers is None:
            raise ValueError("this model needs word_numbers, as its `preprocess` gives them")
        windows, words = self.cut_windows(input_ids, attention_mask), max(1, int(word_numbers.max()))
        states = self.map_windows(self.token_states, input_ids, windows)
        numbers = windows.take(word_numbers, 0) * windows.central
        places = (windows.rows[:, None] * (words + 1) + numbers).flatten()
        sums = states.new_zeros(len(input_ids) * (words + 1), self.width).index_add_(0, places, states.flatten(0, 1))
        means = sums / places.bincount(minlength=len(sums)).clamp(min=1)[:, None]
        return means.view(len(input_ids), words + 1, -1)[:, 1:]

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        word_numbers: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> SequenceClassifierOutput:
        return self.head(self.forward_features(input_ids, attention_mask, word_numbers), labels)

    def find_runs(self, passages: Sequence[Passage]) -> list[list[ScoredRun]]:
        columns = self.preprocess(passages)
        return self._infer(columns, lambda batch: self.head.crf.decode(self(**batch).logits, self.config.temperature))

    def decode(self, inputs: Sequence[Any], logits: Tensor) -> list[dict[str, Any]]:
        found = self.head.crf.decode(logits, self.config.temperature)
        return [Passage.of(value, self.config).prediction(runs) for value, runs in zip(inputs, found, strict=True)]
