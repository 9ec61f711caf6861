"""What `predict` takes and gives. A key that is not required comes with an option, or with an input that was cut."""

from collections.abc import Iterable, Mapping
from typing import NotRequired, TypedDict

Input = str | Iterable[str] | Mapping[str, object]  # a text; two texts; or a list of words, perhaps in a dict
Label = str | int | float | bool


class PredictKeywords(TypedDict, total=False):
    min_precision: float | None
    top_k: int | None
    threshold: float | None
    evidence: bool
    tags: bool


class Marks(TypedDict, total=False):
    truncated: bool
    unsure: bool


class TextSpan(TypedDict):
    start: int
    end: int
    text: str


class ScoredPath(TypedDict):
    path: list[str]
    score: float


class ScoredPaths(ScoredPath, total=False):
    paths: list[list[str]]
    scores: list[float]


class PathPrediction(ScoredPaths, Marks, total=False):
    top_k: list[ScoredPath]
    best: ScoredPaths  # with `min_precision`, the answer that there would be without it
    evidence: TextSpan


class ScoredLabel(TypedDict):
    label: Label
    score: float


class ClassPrediction(ScoredLabel, Marks, total=False):
    top_k: list[ScoredLabel]


class ScoredLabels(TypedDict):
    labels: list[Label]
    scores: list[float]


class LabelsPrediction(ScoredLabels, Marks, total=False):
    top_k: list[ScoredLabel]
    best: ScoredLabels  # with `min_precision`, the answer that there would be without it


class RatingPrediction(Marks):
    rating: float
    label: str | float
    score: float


class Entity(TypedDict):
    entity_group: str
    word: str
    start: int
    end: int
    score: float
    unsure: NotRequired[bool]


class EntityPrediction(TypedDict):
    entities: list[Entity]
    words: NotRequired[list[str]]
    tags: NotRequired[list[str]]
