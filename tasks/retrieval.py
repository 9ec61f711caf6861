"""Retrieval: long documents, in a tree of labels that the model knows by their names."""

from dataclasses import replace
from typing import Any

from headzoo.defaults import Tuning
from headzoo.models.runtime.names import LabelPath, path_key
from headzoo.models.runtime.paths import RetrievalOptions
from headzoo.models.specs.paths import PathSpec, RetrievalSpec
from headzoo.tasks.hierarchy import HIERARCHY
from headzoo.tasks.hierarchy.labels import PathLabels
from headzoo.tasks.hierarchy.reader import PathColumns
from headzoo.tasks.hierarchy.taxonomy_file import read_taxonomy


class NamedLabels(PathLabels):
    rehearsal_shape = (1,)

    def needs_examples(self, columns: PathColumns) -> bool:
        return columns.taxonomy_file is None

    def fit_with(self, targets: Any, described: dict[LabelPath, str], columns: PathColumns, old: Any) -> dict[str, Any]:
        """Every ancestor is a label too."""
        fields = super().fit_with(targets, described, columns, old)
        texts = dict(zip(map(path_key, old.paths), old.descriptions, strict=True)) if old else {}
        spec = RetrievalSpec(paths=fields["paths"], path_counts=fields["path_counts"])
        spec.add_paths([], texts | {path_key(path): text for path, text in described.items() if text})
        return fields | {"paths": spec.paths, "path_counts": spec.path_counts, "descriptions": spec.descriptions}

    def label_texts(self, spec: PathSpec) -> list[str]:
        return [path[-1] for path in spec.paths or []]

    def read_more_labels(self, file: str, columns: PathColumns) -> dict[LabelPath, str]:
        return read_taxonomy(file, columns)


RETRIEVAL = replace(
    HIERARCHY,
    name="retrieval",
    spec_class=RetrievalSpec,
    labels=NamedLabels(),
    predict_options=RetrievalOptions,
    tuning=Tuning(warmup_rows_a_label=30, one_epoch_rows=20_000, min_epochs=1),
)
