"""Metrics for entities."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from datasets import List, Value

from headzoo.tasks.metrics import Counts, LocalMetric, precision_recall_f1

ROLES = ("right", "given", "true")
LENGTHS = ("1_word", "2_words", "3_or_more_words")


class EntityScores(LocalMetric):
    """Precision, recall and F1 of whole entities, right in place and type: of all, by type, and by length."""

    row_types = (
        List({"start": Value("int64"), "end": Value("int64"), "type": Value("string"), "words": Value("int64")}),
    )

    def count(self, predictions: Sequence[Any], references: Sequence[Any]) -> Counts:
        """By (role, what they are split by, its value)."""
        given, true = (
            {(row, e["start"], e["end"], e["type"], e["words"]) for row, entities in enumerate(rows) for e in entities}
            for rows in (predictions, references)
        )
        return Counter(
            (role, *part)
            for role, entities in zip(ROLES, (given & true, given, true), strict=True)
            for *_, kind, words in entities
            for part in (("all", ""), ("type", kind), ("length", LENGTHS[min(max(words, 1), len(LENGTHS)) - 1]))
        )

    def summarize(self, counts: Counts) -> dict[str, float]:
        types = sorted({key[1:] for key in counts if key[1] == "type"})
        scores: dict[str, float] = {}
        for split, value in [("all", ""), *types, *(("length", name) for name in LENGTHS)]:
            right, given, true = (counts[role, split, value] for role in ROLES)
            measures = precision_recall_f1(right, given, true) | {"support": true}
            scores |= {f"{name}_{value}" if value else name: score for name, score in measures.items()}
        return scores
