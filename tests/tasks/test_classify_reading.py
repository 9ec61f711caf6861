"""Flat labels as they are written, and what `hierarchy` and `pair` make of the same cells."""

import pandas as pd
import pytest

from headzoo import UserError
from headzoo.settings.run_settings import make_settings
from headzoo.splits.loading import load_splits
from headzoo.tasks import TASKS

SEVERAL = [["red", "big"], ["big"], [], ["old", "red"], ["red"], ["old"]]
NAMES = ["big", "old", "red"]
HOT = [[int(name in row) for name in NAMES] for row in SEVERAL]


def read(cells, task="classify", **options):
    columns = cells if isinstance(cells, dict) else {"label": pd.Series(cells, dtype=object)}
    rows = pd.DataFrame(columns).assign(text=lambda frame: [f"text {n}" for n in frame.index])
    rows = rows.assign(text_pair="b") if task == "pair" else rows
    splits = load_splits(make_settings(TASKS[task], {}, {"validation_fraction": 0} | options), {"train": rows})
    return splits.train["target"][:]


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (SEVERAL, {}),
        (list(map(str, SEVERAL)), {}),
        *(([mark.join(row) for row in SEVERAL], {}) for mark in ("|", "; ", ", ")),
        ([" ".join(row) for row in SEVERAL], {"label_separator": " "}),
        ([{name: float(name in row) for name in NAMES} for row in SEVERAL], {}),
        (HOT, {"labels": NAMES}),
        ({"id": range(6), **dict(zip(NAMES, zip(*HOT, strict=True), strict=True))}, {}),
        ({name: ["x" * (name in row) for row in SEVERAL] for name in NAMES}, {"label_columns": NAMES}),
    ],
)
def test_ways_to_write_several_labels(labels, options):
    assert list(map(sorted, read(labels, **options))) == list(map(sorted, SEVERAL))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([["a"], ["b"], None], ["a", "b"]),
        (["Food, drink", "Cars", ""], ["Food, drink", "Cars"]),
        ({"a": [1, 0, None], "b": [0, 1, None]}, ["a", "b"]),
        ([[0, 1], [1, 0]], ["1", "0"]),
        ([0, 1, 2, -1], ["0", "1", "2"]),
        ([0, 1, -1], ["0", "1", "-1"]),
        (["yes", "no", "-"], ["yes", "no"]),
        (["+", "-"], ["+", "-"]),
    ],
)
def test_one_class_a_row(labels, expected):
    assert read(labels) == expected


def test_among_lists_only_a_missing_cell_is_no_label():
    assert read([["a"], [], None, "", ["b"]]) == [["a"], [], ["b"]]
    assert read(["a|b", "a", "b", ""], no_label=[""]) == [["a", "b"], ["a"], ["b"]]


def test_a_doubtful_separator_names_both_readings_and_both_work():
    labels = ["a|b", "c|d"]
    with pytest.raises(UserError, match=r"--label_separator '\|'.*--label_separator ''"):
        read(labels)
    assert read(labels, label_separator="|") == [["a", "b"], ["c", "d"]] and read(labels, label_separator="") == labels


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (SEVERAL, {}),
        (list(map(sorted, SEVERAL)), {}),
        (HOT, {}),
        ([["a"], [], ["b"]], {}),
        ([{"a": 1.0, "b": 0.0}], {}),
        (dict(zip(NAMES, zip(*HOT, strict=True), strict=True)), {}),
        (dict(zip(NAMES, zip(*HOT, strict=True), strict=True)), {"label_columns": NAMES}),
    ],
)
def test_hierarchy_refuses_several_labels_and_names_classify(labels, options):
    with pytest.raises(UserError, match="the task `classify`"):
        read(labels, "hierarchy", **options)


def test_hierarchy_takes_trees_and_what_it_is_told_is_one():
    tree = [["Toys", "Games"], ["Toys", "Dolls"], ["Games", "Cards"], ["Toys"], ["1", "2"]]
    assert read(tree, "hierarchy") == [[path] for path in tree]
    assert read(SEVERAL[:2], "hierarchy", path_separator="") == [[path] for path in SEVERAL[:2]]
    with pytest.raises(UserError, match=r"row 1: .* the task `hierarchy`"):
        read([[["a", "b"], ["c"]]])


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["0.5", "4.25", "3"], {}, [0.5, 4.25, 3]),
        ([0, 1, 2, -1], {}, ["0", "1", "2"]),
        ([0, 1, 2, -1], {"ordered": True}, [0, 1, 2, -1]),
        (["1.1", "1.2", "2.1"], {"ordered": False}, ["1.1", "1.2", "2.1"]),
        (["near", "far", "-"], {"label_order": ["far", "near"]}, [2, 1]),
        (list(range(30)), {}, list(range(30))),
    ],
)
def test_a_pair_has_a_class_or_a_value(labels, options, expected):
    assert read(labels, "pair", **options) == expected


def test_an_option_for_classes_is_refused_on_a_scale():
    with pytest.raises(UserError, match="--class_weights does not apply to these rows"):
        read([0.5, 1, 2], "pair", class_weights=True)


@pytest.mark.parametrize("stray", ["2", "?", "approx. 1"])
def test_one_stray_cell_is_named_and_does_not_cost_its_label(stray):
    columns = dict(zip(NAMES, map(list, zip(*HOT, strict=True)), strict=True)) | {"id": list(range(6))}
    assert list(map(sorted, read(columns))) == list(map(sorted, SEVERAL))
    columns["old"] = [*map(str, columns["old"][:5]), stray]
    with pytest.raises(UserError, match=r"row 6: expected 0 or 1, .* in the column 'old'"):
        read(columns)
    assert read(columns, label_columns=["big", "red"])[0] == ["big", "red"]
