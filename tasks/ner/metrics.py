"""Metrics for entities."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from datasets import List, Value

from headzoo.tasks.metrics import LocalMetric, precision_recall_f1

LENGTHS = ("1_word", "2_words", "3_or_more_words")


class EntityScores(LocalMetric):
    """Precision, recall and F1 of whole entities, right in place and type: of all, by type, and by length."""

    row_types = (
        List({"start": Value("int64"), "end": Value("int64"), "type": Value("string"), "words": Value("int64")}),
    )

    def _compute(self, predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, float]:
        given, true = (
            {(row, e["start"], e["end"], e["type"], e["words"]) for row, entities in enumerate(rows) for e in entities}
            for rows in (predictions, references)
        )
        counts = [
            Counter(
                suffix
                for *_, kind, words in entities
                for suffix in ("", f"_{kind}", f"_{LENGTHS[min(max(words, 1), len(LENGTHS)) - 1]}")
            )
            for entities in (given & true, given, true)
        ]
        scores: dict[str, float] = {}
        for suffix in ("", *(f"_{name}" for name in (*sorted({entity[3] for entity in given | true}), *LENGTHS))):
            measures = precision_recall_f1(*(count[suffix] for count in counts)) | {"support": counts[2][suffix]}
            scores |= {name + suffix: value for name, value in measures.items()}
        return scores
