"""Classification of two texts together."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .base import HeadzooModel
from .config import HeadzooConfig, option
from .encoders.windows import check_length
from .heads.base import Head
from .heads.losses import cross_entropy
from .runtime.abstention import check_top_k, flagged
from .runtime.sentences import pairs_in_context, sentence_spans
from .runtime.tokenizing import Tokens, tokenize_pairs
from .saving.inheritance import LabelAxes


class PairConfig(HeadzooConfig):
    model_type = "headzoo-pair"

    classes: list[str] | None = None  # in the order of the logits
    class_counts: list[int] | None = None  # of the training rows
    thresholds: list[float] | None = None  # the answer is the class whose probability is most times its threshold
    running_text: bool | None = option(
        None, "The second text follows the first, so a cut keeps the words at the join (default: as the rows show)."
    )
    class_weights: bool = option(False, "Weigh each class in the loss by the inverse of its share of the rows.")
    tune_threshold: bool = option(True, "Calibrate the scores and choose the thresholds on the validation rows.")
    majority_ratio: float = option(
        2.0,
        "Spread the commonest class over the epochs, down to this many rows for each other row. 0 for never.",
        within=(0, 1e6),
        only={"tune_threshold": (True,)},
    )
    label_smoothing_factor: float = option(0.0, "Label smoothing in the cross-entropy.", within=(0, 1))

    @property
    def rarest(self) -> int:
        """The number of the class with the fewest training rows; of several, the last."""
        counts = self.class_counts or []
        return min(reversed(range(len(counts))), key=counts.__getitem__)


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
    """An input is two texts. The logits are (rows, classes)."""

    config: PairConfig
    config_class = PairConfig
    head: PairHead
    texts_per_input = 2
    predict_options = ("min_precision", "threshold", "top_k")
    summary = "Gives two texts one `label`, and a `score`."
    example = ("Put the first text here.", "And the second here.")

    def label_names(self) -> list[str]:
        return self.config.classes or []

    def label_axes(self) -> LabelAxes:
        return dict.fromkeys(("classifier.weight", "classifier.bias"), (self.label_names(),))

    def build_head(self) -> Head:
        config = self.config
        return PairHead(self.width, config.class_counts or [], config.class_weights, config.label_smoothing_factor)

    def preprocess(self, inputs: Sequence[Any]) -> Tokens:
        pairs = [_two_texts(value) for value in inputs]
        near_join = bool(self.config.running_text)
        return tokenize_pairs(self.text_tokenizer, pairs, self.token_limit, near_join, self.config.text_prefix)

    def postprocess(
        self,
        logits: Tensor,
        top_k: int | None = None,
        threshold: float | None = None,
        min_precision: float | None = None,
    ) -> list[dict[str, Any]]:
        """The `label` and its probability as `score`. Of two classes, the rarer is given above `threshold`."""
        classes, thresholds = self.config.classes or [], self.config.thresholds
        check_top_k(top_k)
        if threshold is not None:
            if len(classes) != 2 or not 0 < threshold < 1:
                raise ValueError("threshold must be between 0 and 1, and is for a model of two classes")
            thresholds = [threshold if number == self.config.rarest else 1 - threshold for number in range(2)]
        chosen = (logits if thresholds is None else logits - logits.new_tensor(thresholds).log()).argmax(-1)
        predictions = []
        for number, scores in zip(chosen.tolist(), logits.softmax(-1).tolist(), strict=True):
            answers = [{"label": name, "score": score} for name, score in zip(classes, scores, strict=True)]
            ranked = {"top_k": sorted(answers, key=lambda answer: -answer["score"])[:top_k]} if top_k else {}
            predictions.append(answers[number] | ranked)
        return flagged(predictions, min_precision)

    def predict(self, inputs: str | Iterable[Any], **options: Any) -> Any:
        """One dict for each pair. A single string is running text: one dict for each sentence after its first."""
        if not isinstance(inputs, str):
            return super().predict(inputs, **options)
        if not self.config.running_text:
            raise ValueError("this model was not trained on running text, so it needs pairs of texts")
        spans = sentence_spans(inputs)
        sentences = [" ".join(inputs[start:end].split()) for start, end in spans]
        pairs = pairs_in_context(sentences, (self.config.columns or {}).get("context_sentences", 0))
        return [
            prediction | {"start": start, "end": end, "text": inputs[start:end]}
            for prediction, (start, end) in zip(super().predict(pairs, **options), spans[1:], strict=True)
        ]

    @torch.no_grad()
    def rescale(self, factor: Tensor, shifts: Tensor) -> None:
        """From now on the logits are `factor` times what they were, plus `shifts`."""
        classifier = self.head.classifier
        classifier.weight.mul_(factor.to(self.device))
        classifier.bias.mul_(factor.to(self.device)).add_(shifts.to(self.device))


def _two_texts(value: Any) -> list[str]:
    if isinstance(value, Mapping):  # the form that transformers' pipelines take
        value = [value.get("text"), value.get("text_pair")]
    texts = [] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if len(texts) != 2 or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"each input must be two strings, as in [('first', 'second')], not {str(value)[:60]!r}")
    return list(map(check_length, texts))
