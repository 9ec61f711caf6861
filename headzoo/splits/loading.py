"""A run's training, validation and test rows."""

import logging
import random
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from headzoo.data.columns import Columns, usual_columns
from headzoo.data.storage import Rows, on_disk, previewed, values
from headzoo.data.tables import Source, Sources, Table, open_hub_dataset
from headzoo.defaults import validation_rows
from headzoo.errors import UserError
from headzoo.folders.stored import spec_to_go_on_from
from headzoo.models.runtime.names import text_key
from headzoo.models.specs.base import ModelSpec
from headzoo.settings.run_settings import Settings, with_rows
from headzoo.splits.rows import read_labelled, read_unlabelled, resolve_columns
from headzoo.splits.sampling import equalize, hold_out, hold_out_groups
from headzoo.splits.unknown_labels import UnknownLabels
from headzoo.tasks.base import Task

log = logging.getLogger(__name__)
SPLITS = ("train", "validation", "test")
HELD_STRETCHES = 5  # rows that belong with their neighbours are held out in this many stretches


@dataclass
class Splits:
    task: Task  # the variant that the rows call for
    old: ModelSpec | None  # of a model of that task to go on from
    name: str  # of the training table
    columns: Columns
    survey: dict[str, Any]  # defaults for the model's options, from the whole training table
    train: Rows
    validation: Rows | None
    test: Rows | None
    sources: dict[str, str] = field(default_factory=dict)  # the names of the validation and test tables, if given
    overlap: dict[str, int] = field(default_factory=dict)  # how many of their rows have a training row's text, if any
    unlabelled: Rows | None = None  # it has only `input`
    whole: Rows | None = None  # the training rows with those that were held out, if single rows were, unasked
    folds: list[list[int]] = field(default_factory=list)  # training rows that stand in for validation rows, in turn

    def settled(self, settings: Settings) -> Settings:
        """The settings with the task's variant, once they are checked against what the rows have shown."""
        return with_rows(settings, self.task, self.columns)

    def check_labels(self, spec: ModelSpec) -> None:
        """Refuse, before training, rows that a model with this spec could not be scored on."""
        for split, source in self.sources.items():
            UnknownLabels(self.task, spec, values(getattr(self, split), "target")).check(source)

    def caveats(self, split: str) -> dict[str, int]:
        """What must stand beside that split's scores."""
        return {"overlap_rows": self.overlap[split]} if split in self.overlap else {}


def load_splits(settings: Settings, given: Mapping[str, Sources], with_test: bool = True) -> Splits:
    """Read and check every row now, so that a fault in the test file does not wait for the end of training."""
    task, run = settings.task, settings.run
    tables, optional = open_tables(settings, given, with_test)
    old = spec_to_go_on_from(settings)
    if "train" not in tables:
        return _without_training_rows(settings, old, tables)
    first = tables.pop("train")
    for name in ("validation_fraction", "group_column"):
        if "validation" in tables and getattr(run, name) is not None:
            raise UserError(f"--{name} does not apply: the validation rows are {tables['validation'].name}")
    stored = {} if old is None else old.columns or {}
    columns, first.rows = previewed(
        first.rows, lambda rows: task.reader.settle(replace(first, rows=rows), settings.columns, stored)
    )
    columns = resolve_columns(task.reader, first, columns)
    group = run.group_column or next(iter(usual_columns(first, task.reader.usual_group_columns)), None)
    train = read_labelled(task.reader, first, columns, group_column=None if run.group_column == "" else group)
    rows = {
        name: read_labelled(task.reader, table, columns, required=name not in optional)
        for name, table in tables.items()
    }
    rows = {name: dataset for name, dataset in rows.items() if len(dataset)}
    try:
        survey = task.reader.survey(values(train, "input"), values(train, "target"), columns)
        in_sequence = task.reader.in_sequence(values(train, "input"), columns)
    except ValueError as error:
        raise UserError(f"{first.name}: {error}") from error
    task = task.variant(survey)
    settings = with_rows(settings, task, columns)

    chance = random.Random(settings.data_seed)
    wanted = min(max(1, round(len(train) * run.train_fraction)), run.max_train_samples or len(train))
    if wanted < len(train) and not run.equalize_classes:
        log.info("Using a random %d of the %d training rows", wanted, len(train))
        train = train.select(sorted(chance.sample(range(len(train)), wanted)))
    validation = rows.get("validation")
    is_free = validation is None and run.validation_fraction is None and not (in_sequence or run.equalize_classes)
    whole = train if is_free and "group" not in train.column_names else None
    if validation is None:
        train, validation = _split(settings, train, group, in_sequence, chance)
    if run.equalize_classes:  # validation rows keep the shares that the model will meet
        kept = equalize(task.labels.strata(train["target"][:]), run.extra_majority_rows, wanted, chance)
        log.info("Equalized classes: using %d of the %d training rows", len(kept), len(train))
        train = train.select(kept)

    unlabelled = read_unlabelled(task.reader, run.unlabelled_file, columns) if run.unlabelled_file else None
    trained_on = set(text_keys(task, train)) if rows else set()
    shared = {name: sum(key in trained_on for key in text_keys(task, scored)) for name, scored in rows.items()}
    sources = {name: tables[name].name for name in rows}
    overlap = {name: count for name, count in shared.items() if count}
    return Splits(
        task, old, first.name, columns, survey, train, validation, rows.get("test"), sources, overlap, unlabelled, whole
    )


def _without_training_rows(settings: Settings, old: ModelSpec | None, tables: Mapping[str, Table]) -> Splits:
    if "validation" in tables:
        raise UserError("there are validation rows but no --train_file")
    if settings.run.teacher or settings.run.unlabelled_file:
        raise UserError("a teacher needs a --train_file: its rows choose and calibrate the model")
    log.warning("No --train_file: the model goes by the names of its labels alone")
    reader, columns = settings.task.reader, settings.columns
    test = read_labelled(reader, tables["test"], columns) if "test" in tables else None
    survey, sources = reader.survey([], [], columns), {name: table.name for name, table in tables.items()}
    return Splits(settings.task.variant(survey), old, "the labels", columns, survey, on_disk([]), None, test, sources)


def text_keys(task: Task, rows: Rows) -> list[bytes]:
    return [text_key(task.reader.input_text(value)) for value in values(rows, "input")]


def _split(
    settings: Settings, rows: Rows, group: str | None, in_sequence: bool, chance: random.Random
) -> tuple[Rows, Rows | None]:
    """(training rows, validation rows)"""
    share = settings.run.validation_fraction
    size = validation_rows(len(rows)) if share is None else round(len(rows) * share)
    # Where a label needs no examples, validation should meet some that have none, as the model will.
    strata = (
        settings.task.labels.strata(rows["target"][:])
        if settings.task.labels.needs_examples(settings.columns)
        else [0] * len(rows)
    )
    texts = text_keys(settings.task, rows)
    held: set[int] = set()
    if "group" in rows.column_names:
        held = hold_out_groups(rows["group"][:], strata, size, chance)
        if size and not held and settings.run.group_column:
            raise UserError(f"no value of {group!r} can be held out: there is one only, or each has a label of its own")
        if held:
            log.info("Holding out whole groups of %r", group)
    if not held:
        stretch = max(1, size // HELD_STRETCHES)
        held = hold_out([row // stretch for row in range(len(rows))] if in_sequence else texts, strata, size, chance)
    kept = [row for row in range(len(rows)) if row not in held]
    seen = {texts[row] for row in kept}
    fresh = [row for row in sorted(held) if texts[row] not in seen]
    if not fresh:
        return rows, None
    if len(fresh) < len(held):
        log.info("Left out %d held-out rows that repeat a training row", len(held) - len(fresh))
    return rows.select(kept), rows.select(fresh)


def open_tables(
    settings: Settings, given: Mapping[str, Sources], with_test: bool = True
) -> tuple[dict[str, Table], set[str]]:
    """The tables by split, and the splits that the user did not ask for, which may turn out to have no labels."""
    run = settings.run
    sources: dict[str, Sources] = {name: file for name in SPLITS if (file := getattr(run, f"{name}_file")) is not None}
    if twice := sources.keys() & given.keys():
        raise UserError("{0} and {0}_file are both given".format(twice.pop()))
    sources |= given
    implied: Mapping[str, Source] = {}
    if run.dataset_name is not None:
        if "train" in sources:
            raise UserError("--dataset_name and --train_file are both given")
        implied = open_hub_dataset(run.dataset_name, run.dataset_config_name)
    elif run.dataset_config_name is not None:
        raise UserError("--dataset_config_name does not apply without --dataset_name")
    elif "train" not in sources and settings.task.labels.needs_examples(settings.columns):
        if sources:
            raise UserError(f"there are {next(iter(sources))} rows but no --train_file")
        log.warning("No --train_file: training on the bundled, model-labelled %s sample", settings.task.name)
        implied = {name: settings.task.sample_file(name) for name in ("train", "test")}
    every = {name: source for name, source in {**implied, **sources}.items() if with_test or name != "test"}
    tables = {
        name: settings.task.reader.open_all(every[name], f"the {name} data", settings.columns)
        for name in SPLITS
        if name in every
    }
    return tables, implied.keys() - sources.keys() - {"train"}
