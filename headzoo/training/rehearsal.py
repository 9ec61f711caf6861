"""Going on from a trained model with rows that would make it forget: few rows, or rows that lack its labels.

The encoder then stays as it is, and so do the old labels' weights. The rest of the head trains on the new rows, among
vectors that are drawn from the old model's `Memory` and labelled by the old model.
"""

import copy
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor

from headzoo.errors import UserError, as_user_error
from headzoo.models.base import HeadzooModel
from headzoo.models.heads.memory import Memory
from headzoo.models.runtime.names import name_key
from headzoo.models.saving.inheritance import inherit
from headzoo.settings.options import Settings
from headzoo.settings.trainer_flags import OF_THE_ENCODER
from headzoo.splits.loading import Splits
from headzoo.tasks.base import Task

log = logging.getLogger(__name__)
DRAWN_ROWS, MOST_DRAWN_ROWS = 3000, 15_000
MIN_NEW_SHARE = 0.05  # of what the head trains on; above this, the new rows get their share of all rows so far
MAX_MISSING_SHARE = 0.1  # of the old rows, those whose label the new rows may lack for plain fine-tuning
FEW_ROWS = 200
FINE_TUNING_OPTIONS = ("freeze_embeddings", "freeze_layers", "head_warmup_epochs")
FINE_TUNING_ARGUMENTS = ("learning_rate", "train_sampling_strategy", *OF_THE_ENCODER)
ADVICE = "Add the old rows to --train_file or, if the old labels may be forgotten, add --keep_old_labels false."


class Rehearsal:
    def __init__(self, task: Task[Any], old: HeadzooModel, memory: Memory, config: Any, new_rows: int) -> None:
        """`config` is the new model's."""
        self.task, self.old, self.memory = task, old, memory
        self.old_rows = float(memory.rows.sum())
        old_for_each_new = min(self.old_rows / new_rows, 1 / MIN_NEW_SHARE - 1)
        self.repeats = max(1, round(DRAWN_ROWS / old_for_each_new / new_rows))  # of each new row
        drawn_rows = min(MOST_DRAWN_ROWS, math.ceil(self.repeats * new_rows * old_for_each_new))
        self.size = drawn_rows + self.repeats * new_rows

        generator, shape = torch.Generator().manual_seed(0), (drawn_rows, *task.rehearsal_shape)
        self.features = memory.draw(math.prod(shape), generator).view(*shape, -1)
        self.targets: list[Any] = []
        with torch.no_grad():
            for some in self.features.split(256):
                self.targets += task.rehearsal_targets(old, config, old.head(some).logits, generator)

    def among_old(self, features: list[Tensor], targets: list[Any]) -> tuple[list[Tensor], list[Any]]:
        """The features and the targets that the head trains on, given those of the new rows."""
        return [*features * self.repeats, *self.features], [*targets * self.repeats, *self.targets]

    def unscored_labels(self, rows: Dataset) -> int:
        """How many of the old model's labels these rows lack, so that their scores say nothing about them."""
        known = self.task.class_counts(self.task.trained_targets(self.old.config))
        return len(known.keys() - self.task.class_counts(rows["target"][:]).keys())

    @contextmanager
    def only_new_weights(self, model: HeadzooModel, targets: Sequence[Any]) -> Iterator[None]:
        """Inside, the head's other weights get no gradient."""
        masks = self._free_weights(model, targets)
        with ExitStack() as hooks:
            for name, weight in model.head.named_parameters():
                weight.requires_grad_(bool(masks[name].any()))
                if weight.requires_grad:
                    hooks.enter_context(weight.register_hook(masks[name].mul))
            yield

    @torch.no_grad()
    def _free_weights(self, model: HeadzooModel, targets: Sequence[Any]) -> dict[str, Tensor]:
        """Those of the labels that the rows have; but few rows that add a label may change only what is new."""
        labels = model.collate([{"labels": row} for row in self.task.encode_targets(model.config, targets)])["labels"]
        marked, old_axes = copy.deepcopy(model.head), self.old.label_axes()
        for weight in marked.parameters():
            weight.fill_(torch.nan)
        if not labels.is_floating_point():  # the levels of a scale share their weights, so all of those are free
            if len(targets) >= FEW_ROWS or not _adds_labels(self.old, model):
                names = model.output_names()
                present = {name_key(names[number]) for number in labels[labels >= 0].tolist()}
                old_axes = {name: tuple(_without(axis, present) for axis in axes) for name, axes in old_axes.items()}
            inherit(self.old.head, old_axes, marked, model.label_axes())
        return {name: weight.isnan() for name, weight in marked.named_parameters()}


def _adds_labels(old: HeadzooModel, model: HeadzooModel) -> bool:
    return len(model.label_names()) > len(old.label_names())


def _without(labels: Sequence[Any] | None, keys: set[str]) -> list[Any] | None:
    """The labels of an axis, with those whose names have these keys replaced by one that no model has."""
    if labels is None:
        return None
    names = (label if isinstance(label, str) else " > ".join(filter(None, label)) for label in labels)
    return ["" if name_key(name) in keys else label for name, label in zip(names, labels, strict=True)]


def plan_rehearsal(
    settings: Settings, splits: Splits, old: HeadzooModel | None, model: HeadzooModel
) -> Rehearsal | None:
    """None where plain training will do. Otherwise the settings are changed to freeze the encoder."""
    task, run, targets = settings.task, settings.run, splits.train["target"][:]
    if old is None or type(old) is not type(model):
        if run.keep_old_labels:
            raise UserError(f"--keep_old_labels does not apply: --model_name_or_path is no trained {task.name} model")
        return None
    trained = task.trained_targets(old.config)
    if run.keep_old_labels is False or not trained:
        return None
    rehearsal, old_targets = None, trained
    old_rows = (old.config.card or {}).get("settings", {}).get("training rows", 0)
    if old.memory:
        old.before_batches()
        with as_user_error():
            rehearsal = Rehearsal(task, old, old.memory, model.config, len(targets))
        old_targets, old_rows = rehearsal.targets, rehearsal.old_rows
    is_few = _adds_labels(old, model) and len(targets) < min(FEW_ROWS, old_rows / 2)
    lacks_labels = _missing_share(task, targets, trained, old_targets) > MAX_MISSING_SHARE
    if not (run.keep_old_labels or is_few or lacks_labels):
        return None
    if rehearsal is None:
        raise UserError(
            f"{splits.name}: these rows alone would make {run.model_name_or_path} forget its labels, and it holds no "
            f"summary of its old rows to rehearse. {ADVICE}"
        )
    _freeze_encoder(settings)
    log.info("Keeping the old labels: the encoder stays as it is. To fine-tune it, add the old rows to --train_file.")
    return rehearsal


def _missing_share(task: Task[Any], targets: list[Any], trained: list[Any], old_targets: list[Any]) -> float:
    """The share of `old_targets` with a label that is among the `trained` ones and that the new `targets` lack."""
    strata = iter(task.strata([*targets, *trained, *old_targets]))  # in one call, since they depend on one another
    present, learnt = set(islice(strata, len(targets))), set(islice(strata, len(trained)))
    missing = learnt - present
    return sum(stratum in missing for stratum in strata) / len(old_targets)


def _freeze_encoder(settings: Settings) -> None:
    run = settings.run
    if run.lora and not run.freeze_encoder:
        raise UserError(f"with these rows alone, --lora would make the model forget its labels. {ADVICE}")
    unused = [name for name in FINE_TUNING_OPTIONS if getattr(run, name) is not None]
    unused += [name for name in FINE_TUNING_ARGUMENTS if settings.training.pop(name, None) is not None]
    if unused:
        log.warning("Not using %s: the encoder does not train", ", ".join(f"--{name}" for name in unused))
    run.freeze_encoder = run.keep_old_labels = True
