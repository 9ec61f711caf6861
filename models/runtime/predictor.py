"""A predictor has three steps: tokenize, a backend that gives logits, and decode. Only the backend needs weights."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeVar, Unpack

import numpy as np

from ..specs.base import ModelSpec
from ..specs.options import ABOVE_ZERO, NO_LIMIT, check_options, option, option_fields
from .lengths import check_length, in_chunks
from .predictions import Entity, Input, Marks, PredictKeywords
from .tokenizing import Tokenizer, Tokens, tokenize_texts

SpecT = TypeVar("SpecT", bound=ModelSpec)
PredictionT = TypeVar("PredictionT", bound=Mapping[str, object])
Logits = np.ndarray | Sequence[np.ndarray]  # an array for each row
CHUNK_LOGITS = 1 << 22


@dataclass
class PredictOptions:
    """The keywords of a task's `predict`, which are also flags of the command."""

    min_precision: float | None = option(
        None,
        "Flag answers that are less sure than this; in a tree, answer with a node that is.",
        within=(ABOVE_ZERO, 1),
    )

    def flag_unsure(self, answers: Iterable[Marks | Entity], scores: Iterable[float]) -> None:
        """Scores are calibrated, so answers that score at least `min_precision` are right at least that often."""
        if self.min_precision is not None:
            for answer, score in zip(answers, scores, strict=True):
                answer["unsure"] = score < self.min_precision


@dataclass
class RankOptions(PredictOptions):
    top_k: int | None = option(None, "Add this many of the likeliest answers.", within=(1, NO_LIMIT))
    threshold: float | None = option(
        None,
        "In place of the model's own: the least probability of one of several labels, or of the rarer of two classes.",
        within=(ABOVE_ZERO, 1),
    )


class Backend(Protocol):
    def logits(self, tokens: Tokens) -> Logits:
        """For each row, in order."""


class Predictor(Generic[SpecT, PredictionT]):
    options_class: ClassVar[type[PredictOptions]] = PredictOptions

    def __init__(self, spec: SpecT, tokenizer: Tokenizer, backend: Backend) -> None:
        self.spec, self.tokenizer, self.backend = spec, tokenizer, backend

    def tokenize(self, inputs: Sequence[Input]) -> Tokens:
        """Here each input is one text."""
        spec: Any = self.spec
        texts = [check_text(text) for text in inputs]
        return tokenize_texts(self.tokenizer, texts, spec.read_limit, spec.ending_share, spec.text_prefix)

    def decode(self, inputs: Sequence[Input], logits: Logits, options: Any) -> list[PredictionT]:
        """`options` is of the predictor's `options_class`."""
        raise NotImplementedError

    def unpadded(self, inputs: Sequence[Input], logits: Logits) -> list[np.ndarray]:
        """Each row's own logits."""
        return list(logits)

    def chances(self, logits: Logits) -> np.ndarray:
        """The calibrated probabilities, (rows, outputs)."""
        return (sigmoid if self.spec.independent_labels else softmax)(calibrated(self.spec, logits))

    def predict_chunk(self, inputs: Sequence[Input], options: Any) -> list[PredictionT]:
        tokens = self.tokenize(inputs)
        predictions: list[Any] = self.decode(inputs, self.backend.logits(tokens), options)
        for row in tokens.truncated_rows:
            predictions[row]["truncated"] = True
        return predictions

    def predict_text(self, text: str, options: Any) -> PredictionT | list[PredictionT]:
        return self.predict_chunk([text], options)[0]

    def predict(self, inputs: str | Iterable[Input], **options: Unpack[PredictKeywords]) -> Any:
        """A list with a prediction for each input, in order; for a single string, one prediction."""
        if isinstance(inputs, str):
            return self.predict_text(inputs, self.checked_options(options))
        return list(self.iter_predictions(inputs, **options))

    def predict_proba(self, inputs: str | Iterable[Input]) -> np.ndarray:
        """(inputs, outputs); for a single string, (outputs,)."""
        if isinstance(inputs, str):
            return self.predict_proba([inputs])[0]
        parts = [self.chances(self.backend.logits(self.tokenize(chunk))) for chunk in self._chunks(inputs)]
        return np.concatenate(parts) if parts else np.zeros((0, len(self.spec.output_names())))

    def iter_predictions(self, inputs: Iterable[Input], **options: Unpack[PredictKeywords]) -> Iterator[PredictionT]:
        """`predict` as a stream, holding one chunk of inputs at a time."""
        checked = self.checked_options(options)
        return (prediction for chunk in self._chunks(inputs) for prediction in self.predict_chunk(chunk, checked))

    def checked_options(self, keywords: Mapping[str, Any]) -> PredictOptions:
        known = [item.name for item in option_fields(self.options_class)]
        if unknown := keywords.keys() - set(known):
            raise ValueError(
                f"{min(unknown)} does not apply to a {self.spec.model_type} model, which takes {', '.join(known)}"
            )
        check_options(options := self.options_class(**keywords))
        return options

    def _chunks(self, inputs: Iterable[Input]) -> Iterator[list[Input]]:
        if hasattr(inputs, "columns") or isinstance(inputs, Mapping):  # iterating would yield the column names
            raise TypeError("pass the texts themselves, such as frame['text'], not a table")
        return in_chunks(inputs, most_rows=1 + CHUNK_LOGITS // self.logits_a_row)

    @property
    def logits_a_row(self) -> int:
        """It bounds a chunk's memory, where labels can be very many."""
        return 1


def check_text(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"each input must be a string, not {type(text).__name__}")
    return check_length(text)


def calibrated(spec: ModelSpec, logits: Logits) -> np.ndarray:
    return np.asarray(logits, np.float64) / spec.temperature + np.asarray(spec.shifts or 0.0)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def likeliest(chances: np.ndarray, count: int) -> tuple[list[list[int]], list[list[float]]]:
    """Each row's `count` likeliest columns, the best first, and their chances."""
    if count == 1:
        columns = chances.argmax(1)[:, None]
    else:
        count = min(count, chances.shape[1])
        some = np.sort(np.argpartition(-chances, count - 1, axis=1)[:, :count])
        columns = np.take_along_axis(some, np.argsort(-np.take_along_axis(chances, some, 1), stable=True), 1)
    return columns.tolist(), np.take_along_axis(chances, columns, 1).tolist()
