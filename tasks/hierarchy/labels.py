"""A tree of labels: its paths, and the temperature or the threshold that is fitted after training."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from headzoo.models.runtime.lengths import IGNORED_LABEL
from headzoo.models.runtime.names import LabelPath, distinct_paths, path_key, with_ancestors
from headzoo.models.runtime.predictor import Logits, Predictor
from headzoo.models.specs.paths import PathSpec
from headzoo.tasks.fitting import best_thresholds, fit_independent, fit_softmax_temperature, true_classes
from headzoo.tasks.hierarchy.reader import PathColumns, Paths
from headzoo.tasks.hierarchy.taxonomy_file import MAX_LABELS, read_taxonomy
from headzoo.tasks.labels import LabelSpace, rarest_labels

log = logging.getLogger(__name__)


class PathLabels(LabelSpace[PathSpec]):
    def class_counts(self, targets: Sequence[Paths]) -> Counter[str]:
        return Counter(" > ".join(path_key(path)) for target in targets for path in target)

    def strata(self, targets: Sequence[Paths]) -> list[LabelPath]:
        return rarest_labels([list(map(path_key, target)) for target in targets])

    def fit(self, targets: Sequence[Paths], columns: PathColumns, old: PathSpec | None = None) -> dict[str, Any]:
        described = {} if columns.taxonomy_file is None else read_taxonomy(columns.taxonomy_file, columns)
        return self.fit_with(targets, described, columns, old)

    def fit_with(
        self, targets: Sequence[Paths], described: dict[LabelPath, str], columns: PathColumns, old: Any
    ) -> dict[str, Any]:
        """`described` is what the taxonomy file has."""
        given, known = [path for target in targets for path in target], self.known(old) if old else []
        counts = Counter(map(path_key, given)) + Counter({path_key(path): count for [path], count in known})
        paths = _all_paths(given, [path for [path], _ in known], described, columns)
        fields = {"paths": paths, "path_counts": [counts[path_key(path)] for path in paths]}
        return fields | ({"several_labels": True} if old and old.several_labels else {})

    def known(self, spec: PathSpec) -> list[tuple[Paths, int]]:
        paths = spec.paths or []
        return [([path], count) for path, count in zip(paths, spec.path_counts or [1] * len(paths), strict=True)]

    def encode(self, spec: PathSpec, targets: Sequence[Paths]) -> list[Any]:
        numbers = {path_key(path): number for number, path in enumerate(spec.paths or [])}
        rows = [[numbers.get(path_key(path), IGNORED_LABEL) for path in target] for target in targets]
        return rows if spec.several_labels else [row[0] for row in rows]

    def calibrate(self, predictor: Predictor[PathSpec, Any], logits: Logits, targets: Sequence[Paths]) -> None:
        spec, logits = predictor.spec, np.asarray(logits, np.float64)
        labels = self.encode(spec, targets)
        if spec.several_labels:
            spec.temperature, spec.shifts = fit_independent(logits, true_classes(labels, logits.shape[1]))
            spec.threshold = best_thresholds(predictor.chances(logits).reshape(-1, 1)).item()
            log.info("A path is given from a probability of %.2f", spec.threshold)
        else:
            spec.temperature = fit_softmax_temperature(logits, labels)

    def keep_calibration(self, old: PathSpec, spec: PathSpec) -> None:
        if old.independent_labels == spec.independent_labels:
            spec.temperature, spec.shifts, spec.threshold = old.temperature, old.shifts, old.threshold


def _all_paths(given: Paths, old: Paths, described: dict[LabelPath, str], columns: PathColumns) -> Paths:
    """Those of the rows and of an old model, and the leaves of the taxonomy file."""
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
        [*given, *old, *(path for path in described if path_key(path) not in inner)], preferred=old or described
    )
    if len(paths) < 2:
        raise ValueError(f"the only label is {paths[0]}; a model needs at least two")
    if len(paths) > MAX_LABELS:
        raise ValueError(f"there are {len(paths):,} paths, and the limit is {MAX_LABELS:,}")
    depth = max(map(len, paths))
    log.info("%d paths, to depth %d, such as %s", len(paths), depth, paths[0])
    if depth == 1:
        log.warning(
            "The labels have one level. If they are paths, name their separator with --label_separator. "
            "If not, the task `classify` is made for them."
        )
    return paths
