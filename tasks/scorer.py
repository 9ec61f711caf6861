"""The third part of a task: judging predictions against targets."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple

from headzoo.models.runtime.names import path_key
from headzoo.models.runtime.predictor import SpecT

if TYPE_CHECKING:
    from headzoo.tasks.metrics import LocalMetric

Prediction = Mapping[str, Any]


class Verdict(NamedTuple):
    """A label is a path of names. An empty one is no answer, or nothing there to find."""

    score: float
    given: tuple[str, ...]
    true: tuple[str, ...]
    unsure: bool = False

    @property
    def right(self) -> bool:
        return path_key(self.given) == path_key(self.true)


class Scorer(ABC, Generic[SpecT]):
    main_metric: ClassVar[str]  # a key of `score`; it chooses the best model
    curves: ClassVar[Mapping[str, str]] = {}  # other keys to plot beside it, and what to call them

    @abstractmethod
    def metrics(self, spec: SpecT) -> list["LocalMetric"]:
        """Import them inside: `evaluate` is slow to import, and `predict` needs none."""

    @abstractmethod
    def metric_rows(
        self, spec: SpecT, predictions: Iterable[Prediction], targets: Iterable[Any]
    ) -> Iterable[tuple[Any, Any]]:
        """For each row, the prediction and the reference that the metrics take. A stream."""

    def score(self, spec: SpecT, predictions: Iterable[Prediction], targets: Iterable[Any]) -> dict[str, float]:
        from headzoo.tasks.metrics import score_stream

        return score_stream(self.metric_rows(spec, predictions, targets), *self.metrics(spec))

    def merit(self, scores: Mapping[str, float]) -> float:
        """The main metric, signed so that more is better."""
        return scores[self.main_metric] * (1 if is_better_higher(self.main_metric) else -1)

    @abstractmethod
    def verdicts(self, spec: SpecT, prediction: Prediction, target: Any) -> list[Verdict]:
        """The row's answer, or each of its answers, against the truth."""

    def before_hedging(self, prediction: Prediction) -> Prediction | None:
        """If `min_precision` made this answer less specific, the one that there would be without it."""
        return None

    def marked(self, text: str, prediction: Prediction, target: Any) -> list[list[tuple[str, str]]]:
        """For the report: the input as one line of (text, label or ''), or as a true line and a given one."""
        return [[(text, "")]]

    def answer(self, spec: SpecT, prediction: Prediction) -> Any:
        """A prediction without its scores: the target that it stands for, where there is one."""
        return prediction

    def as_prediction(self, spec: SpecT, target: Any) -> Prediction:
        """The prediction of a baseline that answers with this target."""
        raise NotImplementedError


def verdicts_of_several(scored: Iterable[tuple[Sequence[str], float]], true: Iterable[Sequence[str]]) -> list[Verdict]:
    """One for each label that is given, with its score, and one for each that is missed."""
    missed = {path_key(label): tuple(label) for label in true}
    given = [Verdict(score, tuple(label), missed.pop(path_key(label), ())) for label, score in scored]
    return given + [Verdict(0.0, (), label) for label in missed.values()]


def is_better_higher(metric: str) -> bool:
    return metric.removeprefix("eval_").removeprefix("label_") not in ("loss", "mae", "mse", "ece")
