"""Decoding flat classes: one a row, or any number."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from ..specs.classes import ClassSpec
from .predictions import ClassPrediction, Input, LabelsPrediction, ScoredLabel, ScoredLabels
from .predictor import Logits, PredictionT, Predictor, RankOptions, likeliest

UNTUNED_THRESHOLD = 0.5
ClassSpecT = TypeVar("ClassSpecT", bound=ClassSpec)


class FlatPredictor(Predictor[ClassSpecT, PredictionT]):
    options_class = RankOptions

    @property
    def logits_a_row(self) -> int:
        return len(self.spec.label_names())

    def add_top_k(self, predictions: Sequence[ClassPrediction | LabelsPrediction], chances: np.ndarray, k: int) -> None:
        labels = self.spec.label_values()
        for prediction, *ranked in zip(predictions, *likeliest(chances, k), strict=True):
            prediction["top_k"] = [ScoredLabel(label=labels[n], score=score) for n, score in zip(*ranked, strict=True)]


class ClassPredictor(FlatPredictor[ClassSpecT, ClassPrediction]):
    def decode(self, inputs: Sequence[Input], logits: Logits, options: RankOptions) -> list[ClassPrediction]:
        """The `label` and its probability as `score`. Of two classes, the rarer is given above `threshold`."""
        labels, thresholds = self.spec.label_values(), self.spec.thresholds
        if (threshold := options.threshold) is not None:
            if len(labels) != 2 or threshold == 1:
                raise ValueError("threshold must be between 0 and 1, and is for a model of two classes")
            thresholds = [threshold if number == self.spec.rarest else 1 - threshold for number in range(2)]
        chances = self.chances(logits)
        chosen = (chances / np.asarray(thresholds or 1.0)).argmax(1)
        scores = chances[np.arange(len(chances)), chosen].tolist()
        predictions = [ClassPrediction(label=labels[n], score=s) for n, s in zip(chosen, scores, strict=True)]
        if options.top_k:
            self.add_top_k(predictions, chances, options.top_k)
        options.flag_unsure(predictions, scores)
        return predictions


class LabelsPredictor(FlatPredictor[ClassSpecT, LabelsPrediction]):
    def decode(self, inputs: Sequence[Input], logits: Logits, options: RankOptions) -> list[LabelsPrediction]:
        """The `labels` that reach their thresholds, the likeliest first. `min_precision` holds back those below it."""
        labels, chances = self.spec.label_values(), self.chances(logits)
        thresholds = np.asarray(options.threshold or self.spec.thresholds or UNTUNED_THRESHOLD)

        def reaching(row: np.ndarray, least: np.ndarray) -> ScoredLabels:
            numbers = np.flatnonzero(row >= least)
            numbers = numbers[np.argsort(-row[numbers], stable=True)]
            return {"labels": [labels[number] for number in numbers], "scores": row[numbers].tolist()}

        least = thresholds.clip(min=options.min_precision or 0)
        predictions = [LabelsPrediction(**reaching(row, least)) for row in chances]
        if options.min_precision is not None:
            for prediction, row in zip(predictions, chances, strict=True):
                prediction["best"] = reaching(row, thresholds)
                prediction["unsure"] = prediction["labels"] != prediction["best"]["labels"]
        if options.top_k:
            self.add_top_k(predictions, chances, options.top_k)
        return predictions
