"""Judging flat classes."""

from collections.abc import Callable, Iterable
from typing import Any

from headzoo.models.runtime.names import name_key
from headzoo.models.specs.classes import ClassSpec
from headzoo.tasks.scorer import Prediction, Scorer, Verdict, verdicts_of_several


class ClassScorer(Scorer[ClassSpec]):
    main_metric = "accuracy"

    def metrics(self, spec: ClassSpec) -> list[Any]:
        from headzoo.tasks.classify.metrics import ClassScores

        classes = spec.label_names()
        return [ClassScores([classes[spec.rarest], classes[1 - spec.rarest]] if len(classes) == 2 else None)]

    def metric_rows(self, spec: ClassSpec, predictions: Iterable[Prediction], targets: Iterable[str]) -> Iterable[Any]:
        spelt = _speller(spec)
        return ((spelt(row["label"]), spelt(target)) for row, target in zip(predictions, targets, strict=True))

    def verdicts(self, spec: ClassSpec, prediction: Prediction, target: str) -> list[Verdict]:
        return [Verdict(prediction["score"], (str(prediction["label"]),), (target,), prediction.get("unsure", False))]

    def answer(self, spec: ClassSpec, prediction: Prediction) -> str:
        return str(prediction["label"])

    def as_prediction(self, spec: ClassSpec, target: str) -> Prediction:
        return {"label": target}


class LabelsScorer(Scorer[ClassSpec]):
    main_metric = "micro_f1"

    def metrics(self, spec: ClassSpec) -> list[Any]:
        from headzoo.tasks.classify.metrics import LabelScores

        return [LabelScores()]

    def metric_rows(
        self, spec: ClassSpec, predictions: Iterable[Prediction], targets: Iterable[list[str]]
    ) -> Iterable[Any]:
        spelt, given = _speller(spec), (row.get("best", row)["labels"] for row in predictions)
        return ([list(map(spelt, labels)) for labels in row] for row in zip(given, targets, strict=True))

    def verdicts(self, spec: ClassSpec, prediction: Prediction, target: list[str]) -> list[Verdict]:
        given = zip(([str(label)] for label in prediction["labels"]), prediction["scores"], strict=True)
        return verdicts_of_several(given, ([name] for name in target))

    def before_hedging(self, prediction: Prediction) -> Prediction | None:
        return prediction.get("best")

    def answer(self, spec: ClassSpec, prediction: Prediction) -> list[Any]:
        return prediction["labels"]

    def as_prediction(self, spec: ClassSpec, target: list[str]) -> Prediction:
        return {"labels": target}


def _speller(spec: ClassSpec) -> Callable[[object], str]:
    """From a label to its name as the model has it or, if the model lacks it, as it was first seen."""
    spelling = {name_key(name): name for name in spec.label_names()}
    return lambda label: spelling.setdefault(name_key(str(label)), str(label))
