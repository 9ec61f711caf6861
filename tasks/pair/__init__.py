"""Sentence pairs: two texts have one class, and one class may be far rarer than the rest."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor

from headzoo.data.columns import Columns, cell_name, cell_text, find_columns, missing_column, usual_columns
from headzoo.data.files import MAX_LINE, file_type, read_text
from headzoo.data.storage import values
from headzoo.data.tables import Row, Source, Table, visible_files
from headzoo.defaults import Tuning
from headzoo.errors import UserError
from headzoo.models.batching import IGNORED_LABEL
from headzoo.models.config import option
from headzoo.models.encoders.windows import check_length
from headzoo.models.pair import PairConfig, PairModel
from headzoo.models.runtime.names import distinct_paths, name_key, without_point_zero
from headzoo.tasks.base import CONTEXT_HELP, THRESHOLD_HELP, Predictions, RankOptions, Task, Verdict
from headzoo.tasks.pair.hansard import read_hansard
from headzoo.tasks.pair.running_text import is_running_text, with_context
from headzoo.tasks.pair.thresholds import calibrate, tune_thresholds

log = logging.getLogger(__name__)
MAX_CLASSES = 1000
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
    tuning = Tuning(warmup_rows=0, one_epoch_rows=20_000, rate=1.5e-4, freeze_embeddings=True, frozen_share=1 / 3)
    usual_label_columns = ("label", "class", "gold_label", "is_duplicate", "quality")
    usual_group_columns = ("day",)

    def open(self, source: Source, name: str, columns: PairColumns) -> Table:
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        if path and any(file_type(file) == ".xml" for file in (visible_files(path) if path.is_dir() else [path])):
            table = read_hansard(path)
        else:
            table = super().open(source, name, columns)
        if not columns.context_sentences:
            return table
        return with_context(table, self.text_columns(table, columns), columns.context_sentences)

    def is_usual(self, column: str) -> bool:
        return super().is_usual(column) or any(column in pair for pair in USUAL_PAIRS)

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
        return [check_length(cell_text(row[name])) for name in columns.text_columns or []]

    def read_target(self, row: Row, columns: PairColumns) -> str | None:
        name = cell_name(row.get((columns.label_columns or [""])[0]))
        return without_point_zero(name) or None

    def strata(self, targets: Sequence[str]) -> list[str]:
        return list(map(name_key, targets))

    def survey(self, rows: Dataset, columns: PairColumns) -> dict[str, Any]:
        return {"running_text": self.in_sequence(rows, columns)}

    def in_sequence(self, rows: Dataset, columns: PairColumns) -> bool:
        return columns.context_sentences > 0 or is_running_text(values(rows, "input"))

    def label_space(self, targets: Sequence[str], columns: PairColumns) -> dict[str, Any]:
        classes = [name for [name] in distinct_paths([target] for target in targets)]
        if len(classes) < 2:
            raise ValueError(f"every training row has the label {classes[0]!r}; a model needs at least two")
        if len(classes) > MAX_CLASSES:
            raise ValueError(
                f"there are {len(classes):,} classes, and the limit is {MAX_CLASSES:,}: is it the label column?"
            )
        by_key = Counter(map(name_key, targets))
        counts = [by_key[name_key(name)] for name in classes]
        return {"classes": classes, "class_counts": counts}

    def known_targets(self, config: PairConfig) -> list[str]:
        return config.classes or []

    def encode_targets(self, config: PairConfig, targets: Sequence[str]) -> list[int]:
        numbers = {name_key(name): number for number, name in enumerate(config.classes or [])}
        return [numbers.get(name_key(target), IGNORED_LABEL) for target in targets]

    def majority_ratio(self, config: PairConfig) -> float:
        return config.majority_ratio if config.tune_threshold else 0

    def metrics(self, config: PairConfig) -> list[Any]:
        from headzoo.tasks.pair.metrics import ClassScores

        classes = config.classes or []
        return [ClassScores([classes[config.rarest], classes[1 - config.rarest]] if len(classes) == 2 else None)]

    def metric_rows(
        self, config: PairConfig, predictions: Iterable[dict[str, Any]], targets: Iterable[str]
    ) -> Iterable[Any]:
        spelling = {name_key(name): name for name in config.classes or []}
        rows = zip((row["label"] for row in predictions), targets, strict=True)
        return (tuple(spelling.setdefault(name_key(name), name) for name in names) for names in rows)

    def verdicts(self, config: PairConfig, prediction: dict[str, Any], target: str) -> list[Verdict]:
        return [Verdict(prediction["score"], (prediction["label"],), (target,), prediction.get("unsure", False))]

    def as_prediction(self, config: PairConfig, target: str) -> dict[str, Any]:
        return {"label": target}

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

    def keep_fitted(
        self, old: PairModel, model: PairModel, train: Dataset, validation: Dataset | None, logits: Tensor | None
    ) -> Tensor | None:
        """A new class gets the mean threshold."""
        config, before = model.config, old.config
        old_keys, keys = (list(map(name_key, each.label_names())) for each in (old, model))
        counts = Counter(dict(zip(old_keys, before.class_counts or [], strict=True)))
        counts.update(self.strata(train["target"][:]))
        config.class_counts = [counts[key] for key in keys]
        if before.thresholds:
            known = dict(zip(old_keys, before.thresholds, strict=True))
            thresholds = [known.get(key, 1 / len(known)) for key in keys]
            config.thresholds = [threshold / sum(thresholds) for threshold in thresholds]
        return logits

    def wider_space(self, config: PairConfig, targets: Sequence[str], columns: PairColumns) -> dict[str, Any]:
        """A few rows picked from running text do not show that they are that."""
        return super().wider_space(config, targets, columns) | ({"running_text": True} if config.running_text else {})

    def predict_texts(self, model: PairModel, texts: Sequence[str], **options: Any) -> Predictions:
        if len(texts) == 1:
            return model.predict(texts[0], **options)
        if len(texts) % 2:
            raise UserError(f"--text takes texts two by two, or one transcript, not {len(texts)} texts")
        return model.iter_predictions(zip(texts[::2], texts[1::2], strict=True), **options)

    def open_inputs(self, file: str, columns: PairColumns) -> Table:
        if file_type(Path(file)) in ("", ".txt") and Path(file).is_file():
            return self.open(super().open_inputs(file, columns), file, columns)
        return self.open(file, file, columns)

    def predict_files(
        self, model: PairModel, files: Sequence[str], columns: PairColumns, keep: Sequence[str], **options: Any
    ) -> Predictions:
        """A file of plain lines is a transcript."""
        path = Path(files[0]).expanduser()
        is_plain = (
            path.is_file()
            and file_type(path) in ("", ".txt")
            and len(super().open_inputs(files[0], columns).columns) == 1
        )
        if not (model.config.running_text and is_plain):
            return super().predict_files(model, files, columns, keep, **options)
        if keep or len(files) > 1:
            raise UserError(f"{path} is a transcript: it has no columns to keep, and goes by itself")
        return model.predict(read_text(path, MAX_LINE, newline=""), **options)
