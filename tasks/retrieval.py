"""Retrieval: long documents, in a tree of labels that the model knows by their names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headzoo.defaults import Tuning
from headzoo.models.config import option
from headzoo.models.retrieval import RetrievalConfig, RetrievalModel
from headzoo.models.runtime.names import distinct_paths, path_key, with_ancestors
from headzoo.tasks.hierarchy.base import PathOptions, Paths, PathTask
from headzoo.tasks.hierarchy.paths import PathColumns
from headzoo.tasks.hierarchy.taxonomy_file import read_taxonomy


@dataclass
class RetrievalOptions(PathOptions):
    evidence: bool = option(False, "Add the span of the text that supports the answer most.")


class RetrievalTask(PathTask):
    name = "retrieval"
    model_class = RetrievalModel
    predict_options = RetrievalOptions
    rehearsal_shape = (1,)
    tuning = Tuning(warmup_rows_a_label=30, one_epoch_rows=20_000, min_epochs=1)

    def needs_examples(self, columns: PathColumns) -> bool:
        return columns.taxonomy_file is None

    def trained_targets(self, config: RetrievalConfig) -> list[Paths]:
        return [[path] for path, rows in zip(config.paths or [], config.path_counts or [], strict=True) if rows]

    def label_space(self, targets: Sequence[Paths], columns: PathColumns) -> dict[str, Any]:
        leaves, descriptions = self.read_labels(targets, columns)
        paths = distinct_paths(with_ancestors(leaves))
        counts = Counter(path_key(path) for target in targets for path in target)
        return {
            "paths": paths,
            "descriptions": [descriptions.get(path_key(path), "") for path in paths],
            "path_counts": [counts[path_key(path)] for path in paths],
        }

    def wider_space(self, config: RetrievalConfig, targets: Sequence[Paths], columns: PathColumns) -> dict[str, Any]:
        space = super().wider_space(config, targets, columns)
        keys = list(map(path_key, config.paths or []))
        counts = dict(zip(keys, config.path_counts or [], strict=True))
        texts = dict(zip(keys, config.descriptions or [], strict=True))
        for number, key in enumerate(map(path_key, space["paths"])):
            space["path_counts"][number] += counts.get(key, 1) - 1  # a known target was counted as one row
            space["descriptions"][number] = space["descriptions"][number] or texts.get(key, "")
        return space

    def label_texts(self, config: RetrievalConfig) -> list[str]:
        return [path[-1] for path in config.paths or []]

    def add_labels(self, model: RetrievalModel, file: str, columns: PathColumns) -> dict[str, int]:
        before, described = len(model.config.paths or []), read_taxonomy(file, columns)
        model.add_labels(described, {path: text for path, text in described.items() if text})
        after = len(model.config.paths or [])
        return {"added": after - before, "labels": after}
