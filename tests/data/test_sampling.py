"""Which rows train and which validate: groups, equal classes, and spreading the commonest class."""

import json
import random
from collections import Counter

import pandas as pd
import pytest
from tiny import sample_frame

import headzoo
from headzoo.settings.run_settings import make_settings
from headzoo.splits.loading import load_splits
from headzoo.splits.sampling import MajoritySampler, hold_out_groups
from headzoo.tasks import TASKS

ROWS = pd.DataFrame(
    {"sentence1": f"a{n}", "sentence2": f"b{n}", "label": "rare" if n % 10 == 0 else "common", "Shop": n % 23}
    for n in range(1000)
)


def split(rows, task="pair", **options):
    return load_splits(make_settings(TASKS[task], {}, options), {"train": rows})


@pytest.mark.parametrize("task", TASKS)
def test_any_task_splits_by_a_group_column(task):
    rows = sample_frame(task).assign(Shop=lambda frame: frame.index % 23)
    splits = split(rows, task, group_column="shop")
    train, validation = (set(rows.Shop[part["row"][:]]) for part in (splits.train, splits.validation))
    assert validation and not train & validation and len(train | validation) == 23


def test_a_group_column_that_cannot_split_is_refused():
    with pytest.raises(headzoo.UserError, match="no value of 'Shop' can be held out"):
        split(ROWS.assign(Shop=1), group_column="Shop")


def test_of_large_groups_the_most_typical_is_held_out():
    groups = [day for day in range(5) for _ in range(20)]
    strata = [row % 20 < 2 + 2 * day for row, day in enumerate(groups)]
    assert hold_out_groups(groups, strata, 5, random.Random(0)) == set(range(40, 60))


def test_no_validation_row_repeats_a_training_row_of_another_group():
    splits = split(pd.concat([ROWS, ROWS[::2].assign(Shop=-1)]), group_column="Shop")
    assert not set(map(tuple, splits.train["input"][:])) & set(map(tuple, splits.validation["input"][:]))


def test_running_text_without_groups_is_held_out_in_stretches():
    splits = split(ROWS.assign(sentence2=ROWS.sentence1.shift(-1)))
    train, validation = (
        {text for pair in part["input"][:] for text in pair} for part in (splits.train, splits.validation)
    )
    assert len(splits.validation) == 100 and len(train & validation) <= 10


@pytest.mark.parametrize(
    ("options", "common", "rare"),
    [
        ({}, 100, 100),
        ({"extra_majority_rows": 50}, 150, 100),
        ({"extra_majority_rows": 5000, "max_train_samples": 6000}, 900, 100),
        ({"extra_majority_rows": 20, "max_train_samples": 100}, 60, 40),
    ],
)
def test_equalized_counts(options, common, rare):
    splits = split(ROWS, equalize_classes=True, validation_fraction=0, **options)
    assert Counter(splits.train["target"][:]) == {"common": common, "rare": rare}


def test_equalizing_leaves_the_validation_rows_natural():
    splits = split(ROWS, equalize_classes=True)
    assert splits.validation["row"][:] == split(ROWS).validation["row"][:]
    assert len(set(Counter(splits.train["target"][:]).values())) == 1


@pytest.mark.parametrize(("epochs", "size"), [(1, 100), (2.5, 55), (3, 40), (9, 30)])
def test_the_epochs_read_every_rare_row_each_time_and_every_common_row_once(epochs, size):
    sampler, seen = MajoritySampler([0] * 90 + [1] * 10, 2, epochs, seed=0), set()
    for epoch in range(int(epochs)):
        sampler.set_epoch(epoch)
        rows = list(sampler)
        assert rows == list(sampler) and len(set(rows)) == len(sampler) == size and set(rows) >= set(range(90, 100))
        seen.update(rows)
    assert len(seen) == 100


def test_the_trainer_moves_on_through_the_commonest_class(quick, monkeypatch):
    epochs, iterate = [], MajoritySampler.__iter__
    monkeypatch.setattr(MajoritySampler, "__iter__", lambda self: epochs.append(self.epoch) or iterate(self))
    options = {"freeze_encoder": False, "num_train_epochs": 3, "per_device_train_batch_size": 100}
    headzoo.train("pair", ROWS, ROWS[:20], **quick | options)
    history = json.loads((quick["output_dir"] / "metrics.json").read_text())["history"]
    assert epochs == [0, 1, 2] and history["fine_tuning"][-1]["step"] == 3 * 4
