"""Flat classes: one a row, or any number."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from headzoo.models.runtime.classes import ClassSpecT
from headzoo.models.runtime.lengths import IGNORED_LABEL
from headzoo.models.runtime.names import distinct_paths, name_key
from headzoo.models.runtime.predictor import Logits, Predictor
from headzoo.models.specs.classes import ClassifySpec
from headzoo.tasks.classify.reader import ClassColumns
from headzoo.tasks.fitting import best_thresholds, fit_independent, fit_softmax_temperature, true_classes
from headzoo.tasks.hierarchy.reader import PathColumns
from headzoo.tasks.hierarchy.taxonomy_file import MAX_LABELS, read_taxonomy
from headzoo.tasks.labels import LabelSpace, by_new_labels, rarest_labels

log = logging.getLogger(__name__)
NAMES_ALONE_TEMPERATURE = 0.4  # a new head is timid, to leave room for what rows will teach it


class ClassLabels(LabelSpace[ClassSpecT]):
    """A target is a name."""

    most_classes: ClassVar[int] = MAX_LABELS

    def strata(self, targets: Sequence[Any]) -> list[str]:
        return list(map(name_key, targets))

    def fit(self, targets: Sequence[Any], columns: Any, old: ClassSpecT | None = None) -> dict[str, Any]:
        return self.count(targets, [], old)

    def count(self, given: Sequence[str], listed: Sequence[str], old: ClassSpecT | None) -> dict[str, Any]:
        """`given` has a name for each time that a row has it. Those that are `listed` need no row."""
        known = dict(zip(old.label_names(), old.class_counts or [], strict=True)) if old else {}
        spellings = [[name] for name in known or listed]
        classes = [name for [name] in distinct_paths(([name] for name in (*given, *known, *listed)), spellings)]
        if len(classes) < 2:
            only = f"the label {classes[0]!r}" if classes else "no label"
            raise ValueError(f"every training row has {only}; a model needs at least two")
        if len(classes) > self.most_classes:
            raise ValueError(
                f"there are {len(classes):,} classes, and the limit is {self.most_classes:,}: is it the label column?"
            )
        counts = Counter(map(name_key, given)) + Counter({name_key(name): count for name, count in known.items()})
        return {"classes": classes, "class_counts": [counts[name_key(name)] for name in classes]}

    def known(self, spec: ClassSpecT) -> list[tuple[Any, int]]:
        return list(zip(spec.label_names(), spec.class_counts or [], strict=True))

    def encode(self, spec: ClassSpecT, targets: Sequence[Any]) -> list[Any]:
        numbers = {name_key(name): number for number, name in enumerate(spec.label_names())}
        return [numbers.get(name_key(target), IGNORED_LABEL) for target in targets]

    def calibrate(self, predictor: Predictor[ClassSpecT, Any], logits: Logits, targets: Sequence[Any]) -> None:
        spec = predictor.spec
        spec.temperature = fit_softmax_temperature(np.asarray(logits, np.float64), self.encode(spec, targets))


class NamedClasses(ClassLabels[ClassifySpec]):
    """The model reads their names, so a class that is listed needs no row."""

    def needs_examples(self, columns: ClassColumns) -> bool:
        return columns.taxonomy_file is None and columns.labels is None

    def fit(self, targets: Sequence[Any], columns: ClassColumns, old: ClassifySpec | None = None) -> dict[str, Any]:
        listed = dict.fromkeys(columns.labels or [], "")
        if columns.taxonomy_file is not None:
            tree = read_taxonomy(columns.taxonomy_file, PathColumns(label_separator="", encoding=columns.encoding))
            if deep := [path for path in tree if len(path) > 1]:
                raise ValueError(f"{columns.taxonomy_file} is a tree, with {list(deep[0])}: use the task `hierarchy`")
            listed |= {name: text for [name], text in tree.items()}
        if listed and targets and not self.class_counts(targets).keys() & set(map(name_key, listed)):
            raise ValueError(f"no row has one of the labels that are listed, such as {next(iter(listed))!r}")
        fields = self.count(targets, list(listed), old)
        texts = dict(zip(map(name_key, old.label_names()), old.descriptions or [], strict=False)) if old else {}
        texts |= {name_key(name): text for name, text in listed.items() if text}
        fields["descriptions"] = [texts.get(name_key(name), "") for name in fields["classes"]]
        return fields | ({} if targets or old else {"temperature": NAMES_ALONE_TEMPERATURE})

    def label_texts(self, spec: ClassifySpec) -> list[str]:
        return [name for name, count in zip(spec.label_names(), spec.class_counts or [], strict=True) if not count]


class SeveralLabels(NamedClasses):
    """A target is a list of names, which may be empty."""

    def class_counts(self, targets: Sequence[list[str]]) -> Counter[str]:
        return Counter(name_key(name) for target in targets for name in target)

    def strata(self, targets: Sequence[list[str]]) -> list[str]:
        return rarest_labels([list(map(name_key, target)) for target in targets], "")

    def count(self, given: Sequence[Any], listed: Sequence[str], old: ClassifySpec | None) -> dict[str, Any]:
        return super().count([name for target in given for name in target], listed, old)

    def known(self, spec: ClassifySpec) -> list[tuple[list[str], int]]:
        return [([name], count) for name, count in super().known(spec)]

    def encode(self, spec: ClassifySpec, targets: Sequence[list[str]]) -> list[list[int]]:
        numbers = iter(super().encode(spec, [name for target in targets for name in target]))
        return [[next(numbers) for _ in target] for target in targets]

    def calibrate(self, predictor: Predictor[ClassifySpec, Any], logits: Logits, targets: Sequence[list[str]]) -> None:
        """A label's threshold lies halfway between the best for its own F1 and the best for the F1 over all."""
        spec, logits = predictor.spec, np.asarray(logits)
        true = true_classes(self.encode(spec, targets), logits.shape[1])
        spec.temperature, spec.shifts = fit_independent(logits, true)
        chances = predictor.chances(logits)
        spec.thresholds = ((best_thresholds(chances) + best_thresholds(chances.reshape(-1, 1))) / 2).tolist()

    def keep_calibration(self, old: ClassifySpec, spec: ClassifySpec) -> None:
        keys = (list(map(name_key, each.label_names())) for each in (old, spec))
        spec.temperature, spec.shifts = old.temperature, old.shifts
        spec.thresholds = old.thresholds and by_new_labels(old.thresholds, *keys)
