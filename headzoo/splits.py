"""A run's training, validation and test rows."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from datasets import Dataset

from headzoo.columns import Columns
from headzoo.defaults import validation_rows
from headzoo.errors import UserError
from headzoo.options import Settings
from headzoo.rows import read_labelled, resolve_columns
from headzoo.tables import Source, Table, open_hub_dataset, open_table

log = logging.getLogger(__name__)
SPLITS = ("train", "validation", "test")


@dataclass
class Splits:
    name: str  # of the training table
    columns: Columns
    train: Dataset
    validation: Dataset | None
    test: Dataset | None


def load_splits(settings: Settings, given: Mapping[str, Source]) -> Splits:
    """Read and check every row now, so that a fault in the test file does not wait for the end of training."""
    task, run = settings.task, settings.run
    tables, optional = _open_tables(settings, given)
    if "validation" in tables and run.validation_fraction is not None:
        raise UserError(f"--validation_fraction does not apply: the validation rows are {tables['validation'].name}")
    columns = resolve_columns(task, tables["train"], settings.columns)
    rows = {name: read_labelled(task, table, columns, required=name not in optional) for name, table in tables.items()}
    rows = {name: dataset for name, dataset in rows.items() if len(dataset)}

    train, chance = rows["train"], random.Random(settings.data_seed)
    wanted = min(max(1, round(len(train) * run.train_fraction)), run.max_train_samples or len(train))
    if wanted < len(train):
        log.info("Using a random %d of the %d training rows", wanted, len(train))
        train = train.select(sorted(chance.sample(range(len(train)), wanted)))

    validation = rows.get("validation")
    if validation is None:
        share = run.validation_fraction
        size = validation_rows(len(train)) if share is None else round(len(train) * share)
        groups = [_duplicate_key(value) for value in train["input"][:]]
        held = hold_out(groups, [task.stratum(target) for target in train["target"][:]], size, chance)
        if held:
            validation = train.select(sorted(held))
            train = train.select([row for row in range(len(train)) if row not in held])

    splits = Splits(tables["train"].name, columns, train, validation, rows.get("test"))
    log.info("Text from %s, labels from %s", columns.text_columns, columns.label_columns)
    log.info("Rows: %s", ", ".join(f"{len(getattr(splits, name) or [])} {name}" for name in SPLITS))
    return splits


def hold_out(groups: Sequence[Hashable], strata: Sequence[Hashable], size: int, chance: random.Random) -> set[int]:
    """Up to `size` random rows. A group goes whole or not at all, and no stratum loses its last row."""
    members = defaultdict(list)
    for row, group in enumerate(groups):
        members[group].append(row)
    left = Counter(strata)
    held: set[int] = set()
    for rows in chance.sample(list(members.values()), len(members)):
        if len(held) + len(rows) <= size:
            taken = Counter(strata[row] for row in rows)
            if all(count < left[stratum] for stratum, count in taken.items()):
                left.subtract(taken)
                held.update(rows)
    return held


def _duplicate_key(value: Any) -> str:
    return " ".join(str(value).casefold().split())


def _open_tables(settings: Settings, given: Mapping[str, Source]) -> tuple[dict[str, Table], set[str]]:
    """The tables by split, and the splits that the user did not ask for, which may turn out to have no labels."""
    run = settings.run
    sources: dict[str, Source] = {name: file for name in SPLITS if (file := getattr(run, f"{name}_file")) is not None}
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
    elif "train" not in sources:
        if sources:
            raise UserError(f"there are {next(iter(sources))} rows but no --train_file")
        log.warning("No --train_file: training on the bundled, model-labelled %s sample", settings.task.name)
        implied = {name: settings.task.sample_file(name) for name in ("train", "test")}
    every = {**implied, **sources}
    tables = {name: open_table(every[name], f"the {name} data") for name in SPLITS if name in every}
    return tables, implied.keys() - sources.keys() - {"train"}
