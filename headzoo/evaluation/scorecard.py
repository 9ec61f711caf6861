"""Scoring predictions, and what else they show: how true the scores are, the confusions, and examples."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import tee
from typing import Any, Self

from headzoo.data.tables import Row
from headzoo.models.runtime.names import LabelPath, path_key
from headzoo.models.runtime.predictor import Predictor
from headzoo.models.specs.base import ModelSpec
from headzoo.splits.unknown_labels import UnknownLabels
from headzoo.tasks import task_of
from headzoo.tasks.scorer import Prediction, Verdict

BINS = 15
EXAMPLES = 12


@dataclass(order=True)
class Example:
    rank: tuple[float, int]
    verdict: Verdict = field(compare=False)
    row: Row = field(compare=False)
    prediction: Prediction = field(compare=False)


class Scorecard:
    """Reads the rows and their predictions once, and keeps only counts and a few examples."""

    def __init__(self, spec: ModelSpec, rows: Iterable[Row], predictions: Iterable[Prediction]) -> None:
        self.task, self.spec, self.rows = task_of(spec), spec, 0
        self.confusions: Counter[tuple[LabelPath, LabelPath]] = Counter()  # by (true, given), as keys
        self.spellings: dict[LabelPath, LabelPath] = {}
        self.bins = [[0.0, 0.0, 0.0] for _ in range(BINS)]  # answers, their scores, those right
        self.unknown = UnknownLabels(self.task, self.spec)
        self.sure: Counter[str] = Counter()
        self.examples: dict[str, list[Example]] = {"right": [], "wrong": [], "confident": []}
        given, true = tee(self._noted(rows, predictions))
        self.scores = self.task.scorer.score(self.spec, (pair[0] for pair in given), (pair[1] for pair in true))
        answers = sum(count for count, _, _ in self.bins)
        self.scores["ece"] = sum(abs(scores - right) for _, scores, right in self.bins) / max(answers, 1)
        if self.unknown.rows:
            self.scores["unknown_label_rows"] = self.unknown.rows

    @classmethod
    def of(cls, predictor: Predictor[Any, Any], rows: Iterable[Row], min_precision: float | None = None) -> Self:
        """With `min_precision`, the scores include those of abstaining at it."""
        rows, inputs = tee(rows)
        predictions = predictor.iter_predictions((row["input"] for row in inputs), min_precision=min_precision)
        card = cls(predictor.spec, rows, predictions)
        if min_precision is not None:
            answers, sure = max(sum(count for count, _, _ in card.bins), 1), max(card.sure["answers"], 1)
            card.scores |= {"coverage": card.sure["answers"] / answers, "sure_precision": card.sure["right"] / sure}
            if card.sure["hedged"] and not card.spec.independent_labels:
                card.scores["mean_depth"] = card.sure["depth"] / sure
        return card

    def _noted(self, rows: Iterable[Row], predictions: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        for row, prediction in zip(rows, predictions, strict=True):
            self.rows += 1
            self.unknown.count(row["target"])
            verdicts = self.task.scorer.verdicts(self.spec, prediction, row["target"])
            for verdict in (verdict for verdict in verdicts if verdict.given and not verdict.unsure):
                self.sure.update(answers=1, right=verdict.right, depth=len(verdict.given))
            if best := self.task.scorer.before_hedging(prediction):
                self.sure["hedged"] += 1
                verdicts = self.task.scorer.verdicts(self.spec, best, row["target"])
            for verdict in verdicts:
                self._count(verdict)
            self._keep(verdicts, row, prediction)
            yield prediction, row["target"]

    def _count(self, verdict: Verdict) -> None:
        true, given = path_key(verdict.true), path_key(verdict.given)
        self.confusions[true, given] += 1
        self.spellings.setdefault(true, verdict.true)
        self.spellings[given] = verdict.given
        if given:
            cell = self.bins[min(int(verdict.score * BINS), BINS - 1)]
            cell[:] = cell[0] + 1, cell[1] + verdict.score, cell[2] + (true == given)

    def _keep(self, verdicts: list[Verdict], row: Row, prediction: Prediction) -> None:
        if not verdicts:
            return
        verdict = max(verdicts, key=lambda each: (not each.right, each.score))
        scattered = self.rows * 0.6180339887 % 1  # spreads the examples over the file, the same way each time
        for kind, rank in (
            {"right": scattered}.items() if verdict.right else [("wrong", scattered), ("confident", verdict.score)]
        ):
            heapq.heappush(kept := self.examples[kind], Example((rank, self.rows), verdict, row, prediction))
            if len(kept) > EXAMPLES:
                heapq.heappop(kept)
