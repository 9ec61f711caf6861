"""Hierarchical classification: each text has a path, or several, in a tree of labels."""

from collections.abc import Sequence
from typing import Any

from headzoo.models.hierarchy import HierarchyModel
from headzoo.tasks.hierarchy.base import Paths, PathTask
from headzoo.tasks.hierarchy.paths import PathColumns


class HierarchyTask(PathTask):
    name = "hierarchy"
    model_class = HierarchyModel

    def label_space(self, targets: Sequence[Paths], columns: PathColumns) -> dict[str, Any]:
        return {"paths": self.read_labels(targets, columns)[0]}
