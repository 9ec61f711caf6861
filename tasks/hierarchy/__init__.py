"""Hierarchical classification: each text has a path, or several, in a tree of labels."""

from collections.abc import Mapping
from typing import Any

from headzoo.models.runtime.predictor import RankOptions
from headzoo.models.specs.paths import HierarchySpec
from headzoo.tasks.base import Printer, Task
from headzoo.tasks.hierarchy.labels import PathLabels
from headzoo.tasks.hierarchy.reader import PathReader
from headzoo.tasks.hierarchy.scorer import PathScorer


class PathPrinter(Printer):
    def cells(self, prediction: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**prediction, "path": " > ".join(prediction["path"])}


HIERARCHY = Task("hierarchy", HierarchySpec, PathReader(), PathLabels(), PathScorer(), RankOptions, PathPrinter)
