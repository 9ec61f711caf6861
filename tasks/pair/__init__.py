"""Sentence pairs: two texts have one class, and one class may be far rarer than the rest."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor

from headzoo.columns import Columns, cell_name, cell_text, find_columns, missing_column, usual_columns
from headzoo.defaults import Tuning
from headzoo.errors import UserError
from headzoo.files import file_type, read_lines
from headzoo.models.batching import IGNORED_LABEL
from headzoo.models.config import option
from headzoo.models.names import distinct_paths, name_key
from headzoo.models.pair import PairConfig, PairModel
from headzoo.tables import Row, Source, Table
from headzoo.tasks.base import CONTEXT_HELP, THRESHOLD_HELP, Predictions, RankOptions, Task
from headzoo.tasks.pair.hansard import read_hansard
from headzoo.tasks.pair.running_text import is_running_text, with_context
from headzoo.tasks.pair.thresholds import calibrate, tune_thresholds

log = logging.getLogger(__name__)
USUAL_PAIRS = (
    *((f"{stem}{join}1", f"{stem}{join}2") for stem in ("sentence", "text", "question") for join in ("", "_", " ")),
    *((f"{stem}_a", f"{stem}_b") for stem in ("sentence", "text")),
    ("text", "text_pair"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("#1 string", "#2 string"),
)


@dataclass
class PairColumns(Columns):
    context_sentences: int = option(0, CONTEXT_HELP, within=(0, 100))


@dataclass
class PairOptions(RankOptions):
    threshold: float | None = option(None, THRESHOLD_HELP, within=(1e-9, 1 - 1e-9))


class PairTask(Task[PairColumns]):
    name = "pair"
    model_class = PairModel
    columns_class = PairColumns
    predict_options = PairOptions
    main_metric = "macro_f1"
    tuning = Tuning(warmup_rows=0, one_epoch_rows=35_000, rate=1.5e-4, freeze_embeddings=True)
    usual_label_columns = ("label", "class", "gold_label", "is_duplicate", "quality")
    usual_group_columns = ("day",)

    def open(self, source: Source, name: str, columns: PairColumns) -> Table:
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        if path and (path.is_dir() or file_type(path) == ".xml"):
            table = read_hansard(path)
        else:
            table = super().open(source, name, columns)
        if not columns.context_sentences:
            return table
        return with_context(table, self.text_columns(table, columns), columns.context_sentences)

    def text_columns(self, table: Table, columns: PairColumns) -> list[str]:
        names: Sequence[str] | None = columns.text_columns
        if names is None:
            usual = [pair for pair in USUAL_PAIRS if all(usual_columns(table, [name]) for name in pair)]
            if len(usual) != 1:
                raise missing_column(table, "cannot tell which two columns hold the texts.", "text_columns")
            names = usual[0]
        if len(names) != 2:
            raise UserError(f"--text_columns takes two columns for the pair task, not {len(names)}")
        return find_columns(table, names, "text_columns")

    def read_input(self, row: Row, columns: PairColumns) -> list[str]:
        if missing := [name for name in columns.text_columns or [] if name not in row]:
            raise ValueError(f"no key {missing[0]!r}")
        return [cell_text(row[name]) for name in columns.text_columns or []]

    def read_target(self, row: Row, columns: PairColumns) -> str | None:
        name = cell_name(row.get((columns.label_columns or [""])[0]))
        return re.sub(r"^(-?\d+)\.0+$", r"\1", name) or None  # a column of whole numbers with gaps is saved as 1.0

    def strata(self, targets: Sequence[str]) -> list[str]:
        return list(map(name_key, targets))

    def survey(self, rows: Dataset, columns: PairColumns) -> dict[str, Any]:
        return {"running_text": self.in_sequence(rows, columns)}

    def in_sequence(self, rows: Dataset, columns: PairColumns) -> bool:
        return columns.context_sentences > 0 or is_running_text(rows["input"][:])

    def label_space(self, targets: Sequence[str], columns: PairColumns) -> dict[str, Any]:
        classes = [name for [name] in distinct_paths([target] for target in targets)]
        if len(classes) < 2:
            raise ValueError(f"every training row has the label {classes[0]!r}; a model needs at least two")
        if all(name.isdecimal() for name in classes):
            classes.sort(key=int)
        by_key = Counter(map(name_key, targets))
        counts = [by_key[name_key(name)] for name in classes]
        log.info("Classes: %s", ", ".join(f"{name} {count}" for name, count in zip(classes[:20], counts, strict=False)))
        return {"classes": classes, "class_counts": counts}

    def encode_targets(self, config: PairConfig, targets: Sequence[str]) -> list[int]:
        numbers = {name_key(name): number for number, name in enumerate(config.classes or [])}
        return [numbers.get(name_key(target), IGNORED_LABEL) for target in targets]

    def majority_ratio(self, config: PairConfig) -> float:
        return config.majority_ratio if config.tune_threshold else 0

    def score(
        self, config: PairConfig, predictions: Sequence[dict[str, Any]], targets: Sequence[str]
    ) -> dict[str, float]:
        from headzoo.tasks.pair.metrics import ClassScores  # `evaluate` is slow to import; `predict` needs none

        classes = config.classes or []
        spelling = {name_key(name): name for name in (*targets, *classes)}
        return ClassScores(keep_in_memory=True).compute(
            predictions=[row["label"] for row in predictions],
            references=[spelling[name_key(target)] for target in targets],
            pair=[classes[config.rarest], classes[1 - config.rarest]] if len(classes) == 2 else None,
        )

    def finish(
        self, model: PairModel, train: Dataset, validation: Dataset | None, logits: Tensor | None
    ) -> Tensor | None:
        config = model.config
        if not config.tune_threshold or validation is None or logits is None:
            return logits
        labels = torch.tensor(self.encode_targets(config, validation["target"][:]))
        factor, shifts = calibrate(logits, labels)
        model.rescale(factor, shifts)
        logits = factor * logits + shifts
        config.thresholds = tune_thresholds(logits, labels).tolist()
        pairs = zip(config.classes or [], config.thresholds, strict=True)
        log.info("Thresholds: %s", ", ".join(f"{name} {threshold:.3f}" for name, threshold in pairs))
        return logits

    def predict_texts(self, model: PairModel, texts: Sequence[str], **options: Any) -> Predictions:
        if len(texts) == 1:
            return model.predict(texts[0], **options)
        if len(texts) % 2:
            raise UserError(f"--text takes texts two by two, or one transcript, not {len(texts)} texts")
        return model.iter_predictions(zip(texts[::2], texts[1::2], strict=True), **options)

    def predict_file(self, model: PairModel, file: str, columns: PairColumns, **options: Any) -> Predictions:
        """A .txt file is a transcript, unless it starts with a header that names the texts."""
        path = Path(file).expanduser()
        if model.config.running_text and file_type(path) == ".txt":
            header = {name_key(cell) for cell in next(read_lines(path), "").split("\t")}
            if not header & set(map(name_key, columns.text_columns or [])):
                return model.predict("".join(read_lines(path, newline="")), **options)
        return super().predict_file(model, file, columns, **options)
