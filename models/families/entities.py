"""What the taggers of named entities share: from an input to words, and from runs of words back to its characters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, pairwise
from typing import Any

from ..config import PredictorConfig
from ..encoders.windows import check_length
from ..heads.crf import ScoredRun
from ..predictor import Predictor
from ..runtime.abstention import flagged
from ..runtime.sentences import Span
from ..runtime.tags import run_tags, tag_names
from ..runtime.words import sentence_starts, word_spans


class EntityConfig(PredictorConfig):
    entity_types: list[str] | None = None
    temperature: float = 1.0  # divides the scores of sequences, so that an entity's score is its chance of being right
    # How raw text is split; see `word_spans`.
    word_joints: list[str] | None = None
    kept_words: list[str] | None = None
    by_sentence: bool = False  # the training rows were single sentences, so raw text is tagged one at a time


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
    def of(cls, value: Any, config: EntityConfig) -> "Passage":
        """From a text, a list of words, or a dict with `text` or `words`, and perhaps `pos`, `before` and `after`."""
        if isinstance(value, Passage):
            return value
        given = value if isinstance(value, Mapping) else {"text" if isinstance(value, str) else "words": value}
        if given.get("words") is None and isinstance(text := given.get("text"), str):
            return cls(text, word_spans(check_length(text), config.word_joints or (), config.kept_words or ()), True)
        words, pos = _strings(given.get("words")), None if given.get("pos") is None else _strings(given["pos"])
        if pos is not None and len(pos) != len(words):
            raise ValueError(f"{len(words)} words, but {len(pos)} parts of speech")
        around = (_strings(given.get(side) or []) for side in ("before", "after"))
        return cls(check_length(" ".join(words)), joined_spans(words), False, pos, *around)

    def sentences(self, context: int) -> list["Passage"]:
        parts = [self.spans[a:b] for a, b in pairwise([*sentence_starts(self.text, self.spans), len(self.spans)])]
        words = [[self.text[start:end] for start, end in part] for part in parts]
        return [Passage(self.text, part, True, None, *neighbours(words, n, context)) for n, part in enumerate(parts)]

    def prediction(
        self, runs: Sequence[ScoredRun], tags: bool = False, min_precision: float | None = None
    ) -> dict[str, Any]:
        entities = []
        for first, stop, kind, score in runs:
            start, end = self.spans[first][0], self.spans[stop - 1][1]
            entities.append(
                {"entity_group": kind, "word": self.text[start:end], "start": start, "end": end, "score": score}
            )
        entities = flagged(entities, min_precision)
        if self.is_raw and not tags:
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


class EntityModel(Predictor):
    config: EntityConfig
    summary = "Finds the named `entities` of a text, each with its type and its place."
    hub_task = "token-classification"
    predict_options = ("min_precision", "tags")

    def label_names(self) -> list[str]:
        return self.config.entity_types or []

    def output_names(self) -> list[str]:
        return tag_names(self.label_names())

    def find_runs(self, passages: Sequence[Passage]) -> list[list[ScoredRun]]:
        raise NotImplementedError

    def predict_chunk(self, inputs: Sequence[Any], tags: bool = False, **options: Any) -> list[dict[str, Any]]:
        """`tags` adds `words` and their IOB2 `tags` for raw text. An input of words always has them."""
        config = self.config
        context = (config.columns or {}).get("context_sentences", 0)
        passages = [Passage.of(value, config) for value in inputs]
        parts = [whole.sentences(context) if whole.is_raw and config.by_sentence else [whole] for whole in passages]
        found = iter(self.find_runs([part for own in parts for part in own]))
        predictions = []
        for whole, own in zip(passages, parts, strict=True):
            shifts = accumulate((len(part.spans) for part in own), initial=0)
            shifted = zip(islice(found, len(own)), shifts, strict=False)
            runs = [(a + shift, b + shift, kind, score) for some, shift in shifted for a, b, kind, score in some]
            predictions.append(whole.prediction(runs, tags, **options))
        return predictions
