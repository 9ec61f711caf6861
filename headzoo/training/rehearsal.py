"""Going on from a trained model with rows that would make it forget.

The encoder then stays as it is, and so do the old labels' weights. The rest of the head trains on the new rows, among
vectors that are drawn from the old model's `Memory` and labelled by the old model.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from headzoo.data.storage import Rows
from headzoo.models.base import HeadzooModel
from headzoo.models.runtime.names import name_key
from headzoo.models.saving.inheritance import inherit
from headzoo.models.specs.base import ModelSpec
from headzoo.planning.going_on import RehearsalPlan
from headzoo.tasks import task_of


class Rehearsal:
    def __init__(self, plan: RehearsalPlan, old: HeadzooModel, spec: ModelSpec) -> None:
        """`spec` is the new model's."""
        self.plan, self.old, self.space = plan, old, task_of(spec).labels
        assert old.memory is not None
        shape, chance = (plan.drawn_rows, *self.space.rehearsal_shape), np.random.default_rng(0)
        self.features = old.memory.draw(math.prod(shape), torch.Generator().manual_seed(0)).view(*shape, -1)
        targets = []
        with torch.no_grad():
            head, predictor = old.head_alone(), old.predictor()
            for some in self.features.split(256):
                targets += self.space.draw(predictor, spec, head(some).logits.numpy(), chance)
        self.labels = self.space.encode(spec, targets)

    def among_old(self, features: list[Tensor], labels: list[Any]) -> tuple[list[Tensor], list[Any]]:
        """The features and the labels that the head trains on, given those of the new rows."""
        return [*features * self.plan.repeats, *self.features], [*labels * self.plan.repeats, *self.labels]

    def unscored_labels(self, rows: Rows) -> int:
        """How many of the old model's labels these rows lack, so that their scores say nothing about them."""
        known = self.space.class_counts([target for target, count in self.space.known(self.old.config) if count])
        return len(known.keys() - self.space.class_counts(rows["target"][:]).keys())

    @contextmanager
    def only_new_weights(self, model: HeadzooModel, labels: Sequence[Any]) -> Iterator[None]:
        """Inside, the head's other weights get no gradient."""
        masks = self._free_weights(model, model.collate([{"labels": row} for row in labels])["labels"])
        with ExitStack() as hooks:
            for name, weight in model.head.named_parameters():
                weight.requires_grad_(bool(masks[name].any()))
                if weight.requires_grad:
                    hooks.enter_context(weight.register_hook(masks[name].mul))
            yield

    @torch.no_grad()
    def _free_weights(self, model: HeadzooModel, labels: Tensor) -> dict[str, Tensor]:
        """Those of the labels that the rows have; but few rows that add a label may change only what is new."""
        marked, old_axes = copy.deepcopy(model.head), self.old.label_axes()
        for weight in marked.parameters():
            weight.fill_(torch.nan)
        if not labels.is_floating_point():  # the levels of a scale share their weights, so all of those are free
            if not self.plan.only_new_labels:
                names = model.config.output_names()
                present = {name_key(names[number]) for number in labels[labels >= 0].tolist()}
                old_axes = {name: tuple(_without(axis, present) for axis in axes) for name, axes in old_axes.items()}
            inherit(self.old.head, old_axes, marked, model.label_axes())
        return {name: weight.isnan() for name, weight in marked.named_parameters()}


def _without(labels: Sequence[Any] | None, keys: set[str]) -> list[Any] | None:
    """The labels of an axis, with those whose names have these keys replaced by one that no model has."""
    if labels is None:
        return None
    names = (label if isinstance(label, str) else " > ".join(filter(None, label)) for label in labels)
    return ["" if name_key(name) in keys else label for name, label in zip(names, labels, strict=True)]
