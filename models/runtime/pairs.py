"""Tokenizing two texts together."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..specs.classes import PairSpec
from .classes import ClassPredictor
from .lengths import check_length, in_chunks
from .passages import tokenize_passages
from .predictions import Input, TextSpan
from .predictor import PredictOptions, Predictor
from .scales import ScalePredictor
from .sentences import pairs_in_context, sentence_spans
from .tokenizing import Tokens, tokenize_pairs, tokenize_texts


class ReadsPairs(Predictor[PairSpec, Any]):
    """The first step of a predictor, whatever it decodes."""

    def tokenize(self, inputs: Sequence[Input]) -> Tokens:
        spec, pairs = self.spec, [_two_texts(value) for value in inputs]
        if spec.passages:
            return tokenize_passages(self.tokenizer, pairs, spec.token_limit, spec.text_prefix)
        if spec.apart:
            return self._tokenize_apart(pairs)
        return tokenize_pairs(self.tokenizer, pairs, spec.token_limit, bool(spec.running_text), spec.text_prefix)

    def _tokenize_apart(self, pairs: Sequence[Sequence[str]]) -> Tokens:
        """Each text as it would be alone, one after the other. `token_type_ids` tells whose a token is."""
        spec, texts = self.spec, [text for pair in pairs for text in pair]
        alone = tokenize_texts(self.tokenizer, texts, spec.token_limit, 0, spec.text_prefix)
        both = list(zip(alone["input_ids"][::2], alone["input_ids"][1::2], strict=True))
        tokens = Tokens(input_ids=[first + second for first, second in both])
        tokens["token_type_ids"] = [[0] * len(first) + [1] * len(second) for first, second in both]
        tokens["attention_mask"] = [[1] * len(ids) for ids in tokens["input_ids"]]
        tokens.truncated_rows = {number // 2 for number in alone.truncated_rows}
        return tokens

    def predict_text(self, text: str, options: PredictOptions) -> list[Any]:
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


class PairPredictor(ReadsPairs, ClassPredictor[PairSpec]):
    pass


class PairScalePredictor(ReadsPairs, ScalePredictor[PairSpec]):
    pass


def _two_texts(value: Any) -> list[str]:
    if isinstance(value, Mapping):  # the form that transformers' pipelines take
        value = [value.get("text"), value.get("text_pair")]
    texts = [] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if len(texts) != 2 or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"each input must be two strings, as in [('first', 'second')], not {str(value)[:60]!r}")
    return list(map(check_length, texts))
