"""Named entities: runs of words that have a type."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor

from headzoo.data.columns import Columns
from headzoo.data.tables import Row, Source, Table
from headzoo.defaults import Tuning
from headzoo.models.config import option
from headzoo.models.families.entities import Passage, neighbours
from headzoo.models.ner import NerModel
from headzoo.tasks.base import CONTEXT_HELP
from headzoo.tasks.ner.base import EntityTask
from headzoo.tasks.ner.conll import DOCUMENT
from headzoo.tasks.ner.labels import tagged_entities

AROUND = "\0around"  # a key that no file has


@dataclass
class NerColumns(Columns):
    context_sentences: int = option(0, CONTEXT_HELP, within=(0, 100))


class NerTask(EntityTask[NerColumns]):
    name = "ner"
    model_class = NerModel
    columns_class = NerColumns
    tuning = Tuning(warmup_rows=0, one_epoch_rows=100_000, rate=3e-4, head_rate=3e-3, freeze_embeddings=True)
    rehearsal_shape = (16,)  # words: about a sentence's, so that the new rows have no more say than they should

    def open(self, source: Source, name: str, columns: NerColumns) -> Table:
        table = super().open(source, name, columns)
        if not columns.context_sentences:
            return table
        own = NerColumns(self.text_columns(table, columns), columns.label_columns)

        def rows() -> Iterator[tuple[str, Row]]:
            read = table.parse(lambda row: (row, self.read_input(row, own)["words"] or []))
            for _, group in groupby(read, lambda item: item[1][0].get(DOCUMENT)):
                document = list(group)
                sentences = [words for _, (_, words) in document]
                for number, (place, (row, _)) in enumerate(document):
                    yield place, row | {AROUND: neighbours(sentences, number, columns.context_sentences)}

        return Table(table.name, table.columns, rows())

    def read_input(self, row: Row, columns: NerColumns) -> dict[str, Any]:
        return super().read_input(row, columns) | dict(zip(("before", "after"), row.get(AROUND, ()), strict=False))

    def finish(
        self, model: NerModel, train: Dataset, validation: Dataset | None, logits: Tensor | None
    ) -> Tensor | None:
        if validation is not None and logits is not None:
            passages = [Passage.of(value, model.config) for value in validation["input"][:]]
            self.calibrate(model.config, lambda: model.decode(passages, logits), validation)
        return logits

    def rehearsal_targets(self, model: NerModel, config: Any, logits: Tensor, generator: torch.Generator) -> list[Any]:
        """The likeliest tags, on words that only hold their places."""
        words = ["a"] * logits.shape[1]
        return [
            {"text": None, "words": words, "entities": tagged_entities(words, prediction["tags"])}
            for prediction in model.decode([words] * len(logits), logits)
        ]

    def keep_fitted(
        self, old: NerModel, model: NerModel, train: Dataset, validation: Dataset | None, logits: Tensor | None
    ) -> Tensor | None:
        model.config.temperature = old.config.temperature
        return logits

    def wider_space(self, config: Any, targets: Sequence[Any], columns: NerColumns) -> dict[str, Any]:
        """Raw text is still split into the words that the model learnt from."""
        space = super().wider_space(config, targets, columns)
        rules = {name: sorted({*space[name], *(getattr(config, name) or [])}) for name in ("word_joints", "kept_words")}
        return space | rules | {"by_sentence": config.by_sentence}

    def in_sequence(self, rows: Dataset, columns: NerColumns) -> bool:
        return columns.context_sentences > 0
