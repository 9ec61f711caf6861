"""Hierarchical classification: each text has one path in a tree of labels."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor

from headzoo.models.batching import IGNORED_LABEL
from headzoo.models.hierarchy import HierarchyConfig, HierarchyModel
from headzoo.models.taxonomy import LabelPath
from headzoo.names import distinct_paths, path_key
from headzoo.tables import Row, Table
from headzoo.tasks.base import RankOptions, Task
from headzoo.tasks.hierarchy.paths import PathColumns, path_columns, read_path
from headzoo.tasks.lexicon import fit_blend, fit_lexicon

log = logging.getLogger(__name__)


class HierarchyTask(Task[PathColumns]):
    name = "hierarchy"
    model_class = HierarchyModel
    columns_class = PathColumns
    predict_options = RankOptions
    main_metric = "path_accuracy"

    def label_columns(self, table: Table, columns: PathColumns) -> list[str]:
        return path_columns(table, columns)

    def read_target(self, row: Row, columns: PathColumns) -> list[str] | None:
        return read_path([row.get(column) for column in columns.label_columns or []], columns) or None

    def strata(self, targets: Sequence[list[str]]) -> list[LabelPath]:
        return list(map(path_key, targets))

    def label_space(self, targets: Sequence[list[str]], columns: PathColumns) -> dict[str, Any]:
        paths = distinct_paths(targets)
        if len(paths) < 2:
            raise ValueError(f"every training row has the label {paths[0]}; a model needs at least two")
        depth = max(map(len, paths))
        log.info("%d paths, to depth %d, such as %s", len(paths), depth, paths[0])
        if depth == 1:
            log.warning("The labels have one level. If they are paths, name their separator with --label_separator.")
        return {"paths": paths}

    def encode_targets(self, config: HierarchyConfig, targets: Sequence[list[str]]) -> list[int]:
        numbers = {path_key(path): number for number, path in enumerate(config.paths or [])}
        return [numbers.get(path_key(target), IGNORED_LABEL) for target in targets]

    def score(
        self, config: Any, predictions: Sequence[dict[str, Any]], targets: Sequence[list[str]]
    ) -> dict[str, float]:
        from headzoo.tasks.hierarchy.metrics import score_paths  # `evaluate` is slow to import; `predict` needs none

        return score_paths([path_key(row["path"]) for row in predictions], [path_key(target) for target in targets])

    def finish(
        self, model: HierarchyModel, train: Dataset, validation: Dataset | None, logits: Tensor | None
    ) -> Tensor | None:
        config = model.config
        if config.head != "tree" or not config.lexicon:
            return logits

        def labels(rows: Dataset) -> Tensor:
            return torch.tensor(self.encode_targets(config, rows["target"][:]))

        log.info("Fitting the lexicon")
        lexicon = fit_lexicon(model, train["input"][:], labels(train), len(config.paths or []))
        if validation is not None and logits is not None:
            logits = fit_blend(lexicon, model, validation["input"][:], labels(validation), logits)
        model.set_lexicon(lexicon)
        return logits
