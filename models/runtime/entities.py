"""Finding named entities: from an input to words, and from runs of words back to its characters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, pairwise
from typing import Any, TypeVar

import numpy as np

from ..specs.entities import EntitySpec, NerSpec
from ..specs.options import option
from .lengths import check_length
from .predictions import Entity, EntityPrediction, Input
from .predictor import Backend, Logits, PredictOptions, Predictor, log_softmax
from .sentences import Span
from .tags import ScoredRun, best_runs, run_tags
from .tokenizing import Tokenizer, Tokens, composed, tokenize_words
from .words import sentence_starts, word_spans

EntitySpecT = TypeVar("EntitySpecT", bound=EntitySpec)


@dataclass
class EntityOptions(PredictOptions):
    tags: bool = option(False, "Add the words of a raw text, and a tag for each.")


@dataclass
class Passage:
    """Words that are tagged together. The model may read those `before` and `after`, but does not tag them."""

    text: str
    spans: list[Span]
    is_raw: bool
    pos: list[str] | None = None
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    @property
    def words(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]

    @classmethod
    def of(cls, value: Any, spec: EntitySpec) -> "Passage":
        """From a text, a list of words, or a dict with `text` or `words`, and perhaps `pos`, `before` and `after`."""
        if isinstance(value, Passage):
            return value
        given = value if isinstance(value, Mapping) else {"text" if isinstance(value, str) else "words": value}
        if given.get("words") is None and isinstance(text := given.get("text"), str):
            return cls(text, word_spans(check_length(text), spec.word_joints or (), spec.kept_words or ()), True)
        words, pos = _strings(given.get("words")), None if given.get("pos") is None else _strings(given["pos"])
        if pos is not None and len(pos) != len(words):
            raise ValueError(f"{len(words)} words, but {len(pos)} parts of speech")
        around = (_strings(given.get(side) or []) for side in ("before", "after"))
        return cls(check_length(" ".join(words)), joined_spans(words), False, pos, *around)

    def sentences(self, context: int) -> list["Passage"]:
        parts = [self.spans[a:b] for a, b in pairwise([*sentence_starts(self.text, self.spans), len(self.spans)])]
        words = [[self.text[start:end] for start, end in part] for part in parts]
        return [Passage(self.text, part, True, None, *neighbours(words, n, context)) for n, part in enumerate(parts)]

    def prediction(self, runs: Sequence[ScoredRun], options: EntityOptions) -> EntityPrediction:
        entities = []
        for first, stop, kind, score in runs:
            start, end = self.spans[first][0], self.spans[stop - 1][1]
            entities.append(Entity(entity_group=kind, word=self.text[start:end], start=start, end=end, score=score))
        options.flag_unsure(entities, (entity["score"] for entity in entities))
        if self.is_raw and not options.tags:
            return {"entities": entities}
        return {"entities": entities, "words": self.words, "tags": run_tags((r[:3] for r in runs), len(self.spans))}


def joined_spans(words: Sequence[str]) -> list[Span]:
    """Where each word is once they are joined with spaces."""
    return [(a, b - 1) for a, b in pairwise(accumulate((len(word) + 1 for word in words), initial=0))]


def neighbours(sentences: Sequence[Sequence[str]], number: int, context: int) -> tuple[list[str], list[str]]:
    """The words of the `context` sentences before one, and of those after it."""
    before, after = sentences[max(0, number - context) : number], sentences[number + 1 : number + 1 + context]
    return [word for words in before for word in words], [word for words in after for word in words]


def _strings(values: Any) -> list[str]:
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [None]
    if not all(isinstance(item, str) for item in items):
        raise TypeError(f"each input must be a text or a list of words, not {str(values)[:60]!r}")
    return list(map(str, items))


class EntityPredictor(Predictor[EntitySpecT, EntityPrediction]):
    """A row's logits are (words, tags), and may be padded past its last word."""

    options_class = EntityOptions

    def __init__(self, spec: EntitySpecT, tokenizer: Tokenizer, backend: Backend, moves: np.ndarray) -> None:
        """`moves` has the score of each tag after each other one."""
        super().__init__(spec, tokenizer, backend)
        self.moves = moves

    def decode(self, inputs: Sequence[Any], logits: Logits, options: EntityOptions) -> list[EntityPrediction]:
        passages = [Passage.of(value, self.spec) for value in inputs]
        found = self.find_runs(passages, logits)
        return [passage.prediction(runs, options) for passage, runs in zip(passages, found, strict=True)]

    def predict_proba(self, inputs: str | Iterable[Input]) -> np.ndarray:
        raise ValueError("a tagger has no probabilities for a whole text: each entity from `predict` has its `score`")

    def unpadded(self, inputs: Sequence[Input], logits: Logits) -> list[np.ndarray]:
        rows = zip(inputs, logits, strict=True)
        return [own[: max(1, len(Passage.of(value, self.spec).spans))] for value, own in rows]

    def find_runs(self, passages: Sequence[Passage], logits: Logits) -> list[list[ScoredRun]]:
        """The temperature divides the score of a whole sequence, so it changes the entities' scores alone."""
        rows = [own[: len(passage.spans)] for passage, own in zip(passages, logits, strict=True)]
        log_chances = log_softmax(np.concatenate(rows, dtype=np.float64)) / self.spec.temperature
        by_row = np.split(log_chances, list(accumulate(map(len, rows[:-1]))))
        return best_runs(by_row, self.moves / self.spec.temperature, self.spec.output_names())

    def predict_chunk(self, inputs: Sequence[Input], options: EntityOptions) -> list[EntityPrediction]:
        spec = self.spec
        context = (spec.columns or {}).get("context_sentences", 0)
        passages = [Passage.of(value, spec) for value in inputs]
        parts = [whole.sentences(context) if whole.is_raw and spec.by_sentence else [whole] for whole in passages]
        all_parts: list[Any] = [part for own in parts for part in own]
        found = iter(self.find_runs(all_parts, self.backend.logits(self.tokenize(all_parts))))
        predictions = []
        for whole, own in zip(passages, parts, strict=True):
            shifts = accumulate((len(part.spans) for part in own), initial=0)
            shifted = zip(islice(found, len(own)), shifts, strict=False)
            runs = [(a + shift, b + shift, kind, score) for some, shift in shifted for a, b, kind, score in some]
            predictions.append(whole.prediction(runs, options))
        return predictions


class NerPredictor(EntityPredictor[NerSpec]):
    def tokenize(self, inputs: Sequence[Input]) -> Tokens:
        """`word_numbers` gives each token's word, from 1; it is 0 for special tokens and context."""
        passages, tokenizer = [Passage.of(value, self.spec) for value in inputs], self.tokenizer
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
