"""Labels of scored rows that the model cannot give. Such a row is wrong, however good the model is."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from headzoo.errors import UserError
from headzoo.models.specs.base import ModelSpec
from headzoo.tasks.base import Task

SHOWN_LABELS = 3


class UnknownLabels:
    def __init__(self, task: Task, spec: ModelSpec, targets: Iterable[Any] = ()) -> None:
        self.rows = 0  # that have one
        self._test = task.labels.label_test(spec)
        self._model_labels = task.labels.class_counts([target for target, _ in task.labels.known(spec)])
        self._names: dict[str, None] = {}  # the first few, in order
        self._any_is_known = False
        for target in targets:
            self.count(target)

    def count(self, target: Any) -> None:
        labels = self._test(target)
        self.rows += not all(labels.values())
        self._any_is_known |= any(labels.values())
        if len(self._names) < SHOWN_LABELS:
            self._names |= dict.fromkeys(name for name, is_known in labels.items() if not is_known)

    def check(self, source: str) -> None:
        """Refuse rows of which no label is known: their scores would say nothing about the model."""
        if self.rows and not self._any_is_known:
            own = f", and the model has {_some(self._model_labels)}" if self._model_labels else ""
            raise UserError(f"{source}: the model knows none of its labels. It has {_some(self._names)}{own}.")


def _some(names: Iterable[str]) -> str:
    return "such as " + ", ".join(repr(name[:60]) for name in islice(names, SHOWN_LABELS))
