"""What the tasks of label trees share: reading paths, scoring them, and what is fitted after training."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor

from headzoo.data.tables import Row, Table
from headzoo.models.batching import IGNORED_LABEL
from headzoo.models.config import option
from headzoo.models.families.paths import PathConfig, PathModel
from headzoo.models.heads.losses import label_shares
from headzoo.models.runtime.names import LabelPath, distinct_paths, path_key, with_ancestors
from headzoo.tasks.base import THRESHOLD_HELP, RankOptions, Task, Verdict, rarest_labels
from headzoo.tasks.fitting import fit_temperature
from headzoo.tasks.hierarchy.paths import PathColumns, names_level_columns, path_columns, read_paths
from headzoo.tasks.hierarchy.taxonomy_file import MAX_LABELS, read_taxonomy
from headzoo.tasks.lexicon import blend_terms, fit_blend, fit_lexicon, widen_lexicon

log = logging.getLogger(__name__)
Paths = list[list[str]]  # a target: the row's paths, of which there is often one
UNTUNED_THRESHOLD = 0.3
THRESHOLDS = torch.logspace(-2, 0, 41)


@dataclass
class PathOptions(RankOptions):
    threshold: float | None = option(None, THRESHOLD_HELP, within=(1e-9, 1))


class PathTask(Task[PathColumns]):
    columns_class = PathColumns
    predict_options = PathOptions
    main_metric = "path_accuracy"

    def label_columns(self, table: Table, columns: PathColumns) -> list[str]:
        return path_columns(table, columns)

    def is_usual(self, column: str) -> bool:
        return super().is_usual(column) or names_level_columns([column])

    def class_counts(self, targets: Sequence[Paths]) -> Counter[str]:
        return Counter(" > ".join(path_key(path)) for target in targets for path in target)

    def read_target(self, row: Row, columns: PathColumns) -> Paths | None:
        return read_paths([row.get(column) for column in columns.label_columns or []], columns) or None

    def strata(self, targets: Sequence[Paths]) -> list[LabelPath]:
        return rarest_labels([list(map(path_key, target)) for target in targets])

    def survey(self, rows: Dataset, columns: PathColumns) -> dict[str, Any]:
        targets = rows["target"][:]
        if columns.path_separator is None and len(columns.label_columns or []) == 1:
            for path in (path for target in targets for path in target):
                if len(path) > 2 and any("|" in name for name in path[1:-1]):
                    raise ValueError(
                        f"{path} may be several paths. If so, add --path_separator '|'; if not, --path_separator ''."
                    )
        return {"threshold": UNTUNED_THRESHOLD} if any(len(target) > 1 for target in targets) else {}

    def read_labels(self, targets: Sequence[Paths], columns: PathColumns) -> tuple[Paths, dict[LabelPath, str]]:
        """The paths of the rows and the leaves of the taxonomy file; and the file's descriptions."""
        given = [path for target in targets for path in target]
        described = {} if columns.taxonomy_file is None else read_taxonomy(columns.taxonomy_file, columns)
        if described and given:
            known = set(map(path_key, with_ancestors(described)))
            strange = [path for path in distinct_paths(given) if path_key(path) not in known]
            if not known & set(map(path_key, given)):
                listed = list(next(reversed(described)))
                raise ValueError(f"no label is in {columns.taxonomy_file}: it has {listed}, a row has {strange[0]}")
            if strange:
                log.warning("Adding %d paths that are not in the taxonomy, such as %s", len(strange), strange[0])
        inner = {path_key(path) for path in with_ancestors(path[:-1] for path in described)}
        paths = distinct_paths(
            [*given, *(path for path in described if path_key(path) not in inner)], preferred=described
        )
        if len(paths) < 2:
            raise ValueError(f"the only label is {paths[0]}; a model needs at least two")
        if len(paths) > MAX_LABELS:
            raise ValueError(f"there are {len(paths):,} paths, and the limit is {MAX_LABELS:,}")
        depth = max(map(len, paths))
        log.info("%d paths, to depth %d, such as %s", len(paths), depth, paths[0])
        if depth == 1:
            log.warning(
                "The labels have one level. If they are paths, name their separator with --label_separator; "
                "if a cell holds several, with --path_separator."
            )
        return paths, {path_key(path): text for path, text in described.items() if text}

    def known_targets(self, config: PathConfig) -> list[Paths]:
        return [[path] for path in config.paths or []]

    def wider_space(self, config: Any, targets: Sequence[Paths], columns: PathColumns) -> dict[str, Any]:
        return super().wider_space(config, targets, columns) | (
            {"threshold": UNTUNED_THRESHOLD} if config.threshold else {}
        )

    def encode_targets(self, config: PathConfig, targets: Sequence[Paths]) -> list[Any]:
        numbers = {path_key(path): number for number, path in enumerate(config.paths or [])}
        rows = [[numbers.get(path_key(path), IGNORED_LABEL) for path in target] for target in targets]
        return [row[0] for row in rows] if config.threshold is None else rows

    def metrics(self, config: Any) -> list[Any]:
        from headzoo.tasks.hierarchy.metrics import NodeF1, PathAccuracy

        return [PathAccuracy(), NodeF1()]

    def metric_rows(
        self, config: Any, predictions: Iterable[dict[str, Any]], targets: Iterable[Paths]
    ) -> Iterable[Any]:
        given = (row.get("paths", [row.get("best", row)["path"]]) for row in predictions)
        return zip(*((list(map(path_key, paths)) for paths in rows) for rows in (given, targets)), strict=True)

    def verdicts(self, config: PathConfig, prediction: dict[str, Any], target: Paths) -> list[Verdict]:
        """Several paths count as one label. An answer that stops short, to be sure, is judged as far as it goes."""
        if "paths" in prediction or len(target) > 1:
            sides = (prediction.get("paths", [prediction["path"]]), target)
            given, true = ((" | ".join(" > ".join(path) for path in sorted(paths, key=path_key)),) for paths in sides)
            return [
                Verdict(
                    sum(prediction.get("scores", [prediction["score"]])), given, true, prediction.get("unsure", False)
                )
            ]
        given, depth = tuple(prediction["path"]), len(prediction["path"]) if "best" in prediction else None
        return [Verdict(prediction["score"], given, tuple(target[0][:depth]), prediction.get("unsure", False))]

    def as_prediction(self, config: PathConfig, target: Paths) -> dict[str, Any]:
        return {"path": target[0], "paths": target}

    def finish(
        self, model: PathModel, train: Dataset, validation: Dataset | None, logits: Tensor | None
    ) -> Tensor | None:
        config = model.config

        labels = partial(self._labels, model)
        if config.lexicon and getattr(config, "head", "tree") == "tree":
            log.info("Fitting the lexicon")
            lexicon = fit_lexicon(model, train["input"], labels(train), len(config.paths or []))
            if validation is not None and logits is not None:
                logits = fit_blend(lexicon, model, validation["input"][:], labels(validation), logits)
            model.set_lexicon(lexicon)
        if config.threshold is None and validation is not None and logits is not None:
            right = logits.argmax(1) == labels(validation)
            config.temperature = fit_temperature(lambda heat: ((logits / heat).softmax(1).amax(1), right))
        elif validation is not None and logits is not None:
            config.threshold = tune_threshold(logits, labels(validation))
            log.info("A path is given if it has %.2f of the best path's score", config.threshold)
        return logits

    def keep_fitted(
        self, old: PathModel, model: PathModel, train: Dataset, validation: Dataset | None, logits: Tensor | None
    ) -> Tensor | None:
        config, before = model.config, old.config
        config.temperature, config.threshold = before.temperature, before.threshold or config.threshold
        if not (config.lexicon and (known := getattr(old.head, "lexicon", None))):
            return logits
        numbers = {path_key(path): number for number, path in enumerate(config.paths or [])}
        columns = [numbers[path_key(path)] for path in before.paths or []]
        lexicon = widen_lexicon(known, columns, model, train["input"], self._labels(model, train), len(numbers))
        if validation is not None and logits is not None:
            logits = blend_terms(lexicon, model, validation["input"][:], logits) @ lexicon.blend
        model.set_lexicon(lexicon)
        return logits

    def _labels(self, model: PathModel, rows: Dataset) -> Tensor:
        return model.collate([{"labels": row} for row in self.encode_targets(model.config, rows["target"][:])])[
            "labels"
        ]


def tune_threshold(logits: Tensor, labels: Tensor) -> float:
    """The one with the best F1 over paths; of several, the middle one."""
    ratios = (logits - logits.amax(1, keepdim=True)).exp()
    true = label_shares(labels, torch.arange(logits.shape[1])) > 0
    scores = torch.stack([(true & (ratios >= t)).sum() / ((ratios >= t).sum() + true.sum()) for t in THRESHOLDS])
    return THRESHOLDS[scores == scores.max()].median().item()
