"""The second part of a task: which labels a model has, and how its logits stand for them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Generic

import numpy as np

from headzoo.errors import UserError
from headzoo.models.runtime.predictor import Logits, Predictor, SpecT, sigmoid, softmax


class LabelSpace(ABC, Generic[SpecT]):
    rehearsal_shape: ClassVar[tuple[int, ...]] = ()  # where features are sequences: the length of a rehearsed one

    @abstractmethod
    def strata(self, targets: Sequence[Any]) -> Sequence[Hashable]:
        """A class for each target. The validation split leaves each class at least one training row."""

    def class_counts(self, targets: Sequence[Any]) -> Counter[str]:
        """For the summary before training."""
        return Counter(map(str, self.strata(targets)))

    def needs_examples(self, columns: Any) -> bool:
        """If not, the model can give a label that no training row has, and can even be built without rows."""
        return True

    @abstractmethod
    def fit(self, targets: Sequence[Any], columns: Any, old: SpecT | None = None) -> dict[str, Any]:
        """The fields of a spec that the training targets determine. It keeps the labels of an `old` model."""

    @abstractmethod
    def known(self, spec: SpecT) -> list[tuple[Any, int]]:
        """A target for each of a model's labels, and how often its training rows had it; 1 if that is not stored."""

    def label_test(self, spec: SpecT) -> Callable[[Any], dict[str, bool]]:
        """A function from a target to the names of its labels, each with whether the model can give it."""
        known = self.class_counts([target for target, _ in self.known(spec)])
        return lambda target: {name: name in known for name in self.class_counts([target])}

    @abstractmethod
    def encode(self, spec: SpecT, targets: Sequence[Any]) -> list[Any]:
        """The model's `labels`. A target that the model cannot give becomes IGNORED_LABEL."""

    def label_texts(self, spec: SpecT) -> list[str]:
        """What the encoder must be able to read besides the inputs."""
        return []

    def majority_ratio(self, spec: SpecT) -> float:
        """Above 0, fine-tuning with validation rows uses a `MajoritySampler`, and `calibrate` must undo its bias."""
        return 0

    @abstractmethod
    def calibrate(self, predictor: Predictor[SpecT, Any], logits: Logits, targets: Sequence[Any]) -> None:
        """Fit the temperature, the shifts and any thresholds of the predictor's spec, on validation rows."""

    def keep_calibration(self, old: SpecT, spec: SpecT) -> None:
        """In place of `calibrate`, for a model that rehearsed the `old` one and may have more labels."""
        spec.temperature = old.temperature

    def draw(
        self, old: Predictor[SpecT, Any], spec: SpecT, logits: np.ndarray, chance: np.random.Generator
    ) -> list[Any]:
        """The answers of an `old` model, drawn by its logits, as targets for a model with `spec`."""
        known = self.known(old.spec)
        if old.spec.independent_labels:  # a target is then a list
            drawn = map(np.flatnonzero, chance.random(logits.shape) < sigmoid(logits))
            return [[label for number in numbers for label in known[number][0]] for numbers in drawn]
        return [known[number][0] for number in drawn_classes(softmax(logits), chance)]

    def read_more_labels(self, file: str, columns: Any) -> dict[tuple[str, ...], str]:
        """For `headzoo extend`: the paths to give the model's `add_labels`, each with its description or ''."""
        raise UserError("this model cannot take new labels without training")


def drawn_classes(chances: np.ndarray, chance: np.random.Generator) -> list[int]:
    return (chances.cumsum(1)[:, :-1] < chance.random((len(chances), 1))).sum(1).tolist()


def by_new_labels(values: Sequence[float], old: Sequence[Hashable], new: Sequence[Hashable]) -> list[float]:
    """A value for each `old` label -> one for each `new` label. An added label gets the mean."""
    known, mean = dict(zip(old, values, strict=True)), sum(values) / len(values)
    return [known.get(label, mean) for label in new]


def rarest_labels(rows: Sequence[Sequence[Any]], default: Any = None) -> list[Any]:
    """Strata for rows with several labels: each stands for its rarest."""
    counts = Counter(label for row in rows for label in row)
    return [min(row, key=lambda label: (counts[label], label), default=default) for row in rows]
