"""Tokenizing two texts together, and decoding their class."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..specs.pair import PairSpec
from .lengths import check_length, in_chunks
from .predictions import ClassPrediction, Input, ScoredLabel, TextSpan
from .predictor import Logits, Predictor, RankOptions, calibrated, likeliest, softmax
from .sentences import pairs_in_context, sentence_spans
from .tokenizing import Tokens, tokenize_pairs


class PairPredictor(Predictor[PairSpec, ClassPrediction]):
    options_class = RankOptions

    def tokenize(self, inputs: Sequence[Input]) -> Tokens:
        spec, pairs = self.spec, [_two_texts(value) for value in inputs]
        return tokenize_pairs(self.tokenizer, pairs, spec.token_limit, bool(spec.running_text), spec.text_prefix)

    def decode(self, inputs: Sequence[Input], logits: Logits, options: RankOptions) -> list[ClassPrediction]:
        """The `label` and its probability as `score`. Of two classes, the rarer is given above `threshold`."""
        classes, thresholds = self.spec.classes or [], self.spec.thresholds
        if (threshold := options.threshold) is not None:
            if len(classes) != 2 or threshold == 1:
                raise ValueError("threshold must be between 0 and 1, and is for a model of two classes")
            thresholds = [threshold if number == self.spec.rarest else 1 - threshold for number in range(2)]
        chances = softmax(calibrated(self.spec, logits))
        chosen = (chances / np.asarray(thresholds or 1.0)).argmax(1)
        scores = chances[np.arange(len(chances)), chosen].tolist()
        predictions = [ClassPrediction(label=classes[n], score=s) for n, s in zip(chosen, scores, strict=True)]
        if options.top_k:
            for prediction, *ranked in zip(predictions, *likeliest(chances, options.top_k), strict=True):
                prediction["top_k"] = [ScoredLabel(label=classes[n], score=s) for n, s in zip(*ranked, strict=True)]
        options.flag_unsure(predictions, scores)
        return predictions

    def predict_text(self, text: str, options: RankOptions) -> list[Any]:
        """A single string is running text: each sentence after its first gets a prediction, with a `TextSpan`."""
        if not self.spec.running_text:
            raise ValueError("this model was not trained on running text, so it needs pairs of texts")
        spans = sentence_spans(text)
        sentences = [" ".join(text[start:end].split()) for start, end in spans]
        pairs = pairs_in_context(sentences, (self.spec.columns or {}).get("context_sentences", 0))
        predictions = (each for chunk in in_chunks(pairs) for each in self.predict_chunk(chunk, options))
        return [
            {**prediction, **TextSpan(start=start, end=end, text=text[start:end])}
            for prediction, (start, end) in zip(predictions, spans[1:], strict=True)
        ]


def _two_texts(value: Any) -> list[str]:
    if isinstance(value, Mapping):  # the form that transformers' pipelines take
        value = [value.get("text"), value.get("text_pair")]
    texts = [] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if len(texts) != 2 or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"each input must be two strings, as in [('first', 'second')], not {str(value)[:60]!r}")
    return list(map(check_length, texts))
