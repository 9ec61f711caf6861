"""Retrieval: long documents, in a tree of labels that the model knows by their names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headzoo.defaults import Tuning
from headzoo.models.config import option
from headzoo.models.names import distinct_paths, path_key, with_ancestors
from headzoo.models.retrieval import RetrievalConfig, RetrievalModel
from headzoo.models.windows import check_length
from headzoo.tables import Row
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
    tuning = Tuning(one_epoch_rows=20_000, min_epochs=1)

    def read_input(self, row: Row, columns: PathColumns) -> str:
        return check_length(super().read_input(row, columns))

    def needs_examples(self, columns: PathColumns) -> bool:
        return columns.taxonomy_file is None

    def label_space(self, targets: Sequence[Paths], columns: PathColumns) -> dict[str, Any]:
        leaves, descriptions = self.read_labels(targets, columns)
        paths = distinct_paths(with_ancestors(leaves))
        counts = Counter(path_key(path) for target in targets for path in target)
        return {
            "paths": paths,
            "descriptions": [descriptions.get(path_key(path), "") for path in paths],
            "path_counts": [counts[path_key(path)] for path in paths],
        }

    def label_texts(self, config: RetrievalConfig) -> list[str]:
        return [path[-1] for path in config.paths or []]

    def add_labels(self, model: RetrievalModel, file: str, columns: PathColumns) -> dict[str, int]:
        before, described = len(model.config.paths or []), read_taxonomy(file, columns)
        model.add_labels(described, {path: text for path, text in described.items() if text})
        after = len(model.config.paths or [])
        return {"added": after - before, "labels": after}
