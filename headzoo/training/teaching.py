"""Rows for a small model to learn from a large one: each has the teacher's logits, and a label."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from headzoo.data.storage import on_disk, values
from headzoo.errors import UserError
from headzoo.models.runtime.lengths import in_chunks
from headzoo.models.runtime.predictor import Predictor
from headzoo.planning.facts import RowFacts, row_facts
from headzoo.ranks import in_shares, of_first_process
from headzoo.settings.run_settings import Settings
from headzoo.splits.loading import Splits
from headzoo.splits.unknown_labels import UnknownLabels
from headzoo.tasks import task_of
from headzoo.training.features import TAUGHT

log = logging.getLogger(__name__)
CHUNK_ROWS = 256
SHARED_OPTIONS = ("loss",)  # with the labels, these decide what a model's logits stand for
TEACHERS_TIME, LABELLING_TIME = 0.45, 0.65  # by these shares of a time limit, each is over


def teachers_settings(settings: Settings) -> Settings:
    """For a teacher that is yet to be trained. The user's options for training describe the student."""
    run = settings.run
    limit = run.time_limit and f"{TEACHERS_TIME * run.seconds:.1f}s"
    shared = {name: value for name, value in settings.model.items() if name in SHARED_OPTIONS}
    kept = {name: value for name, value in settings.training.items() if name in ("seed", "use_cpu", "disable_tqdm")}
    return replace(
        settings, run=type(run)(model_name_or_path=run.teacher, time_limit=limit), model=shared, training=kept
    )


def taught(teacher: Predictor[Any, Any], settings: Settings, splits: Splits, started: float) -> tuple[Splits, RowFacts]:
    """The unlabelled rows join the training rows, each with a label that is drawn by the teacher's probabilities."""
    task, name, targets = splits.task, settings.run.teacher, splits.train["target"][:]
    if task_of(teacher.spec) is not task:
        raise UserError(f"the teacher {name} has another task, or another kind of label, than these rows")
    if count := UnknownLabels(task, teacher.spec, targets).rows:
        raise UserError(f"{count} training rows have a label that the teacher {name} lacks")
    if splits.old is not None:
        raise UserError("a model that goes on from a trained one cannot have a teacher")
    fields = {name: getattr(teacher.spec, name) for name in task.labels.fit(targets, splits.columns)}
    fields |= {name: getattr(teacher.spec, name) for name in SHARED_OPTIONS if hasattr(teacher.spec, name)}
    for option in (name for name in SHARED_OPTIONS if settings.model.get(name, fields.get(name)) != fields.get(name)):
        raise UserError(f"--{option} must be that of the teacher, {fields[option]}")
    deadline = started + LABELLING_TIME * settings.run.seconds
    splits = replace(splits, train=on_disk(_lessons(teacher, settings, splits, deadline)))
    facts = row_facts(settings, splits)
    return splits, replace(facts, fields={**facts.fields, **fields})


def _lessons(teacher: Predictor[Any, Any], settings: Settings, splits: Splits, deadline: float) -> Iterator[Any]:
    labels, spec, chance = splits.task.labels, teacher.spec, np.random.default_rng(settings.seed)
    total, is_quiet = len(splits.train) + len(splits.unlabelled or ()), settings.training.get("disable_tqdm")
    given, done = values(splits.train, "target"), 0
    with tqdm(total=total, desc="Asking the teacher", unit="row", disable=is_quiet) as bar:
        for rows in filter(None, (splits.train, splits.unlabelled)):
            for inputs in in_chunks(values(rows, "input"), CHUNK_ROWS):
                if rows is splits.unlabelled and of_first_process(time.monotonic() > deadline):
                    log.warning("For the time limit, %d unlabelled rows are not used", total - done)
                    return
                logits = teacher.unpadded(inputs, in_shares(teacher.backend.logits, teacher.tokenize(inputs)))
                if rows is splits.train:
                    targets = [next(given) for _ in inputs]
                else:
                    targets = [labels.draw(teacher, spec, row[None], chance)[0] for row in logits]
                yield {"input": inputs, "target": targets, TAUGHT: [row.tolist() for row in logits]}
                bar.update(len(inputs))
                done += len(inputs)
