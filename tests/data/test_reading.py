"""Files, columns and label paths."""

import gzip
import json
import logging

import datasets
import pandas as pd
import pytest

from headzoo import UserError
from headzoo.data.tables import open_table
from headzoo.models.runtime.names import distinct_paths
from headzoo.settings.run_settings import make_settings
from headzoo.splits.loading import load_splits
from headzoo.splits.rows import read_labelled
from headzoo.tasks import TASKS
from headzoo.tasks.hierarchy.reader import PathColumns

TASK = TASKS["hierarchy"]
TEXTS = ['"Quoted" at the start, 12" long', "NA", "naïve 汉字 😀", "2024-01-02"]
PATHS = [["NA", "007", "None"], ["A", "Other"], ["B", "Other"], ["null"]]
FRAME = pd.DataFrame(
    [[t, *p, None, None][:4] for t, p in zip(TEXTS, PATHS, strict=True)], columns=["text", "l1", "l2", "l3"]
)
LISTS = pd.DataFrame({"text": TEXTS, "label": PATHS})


def read(source, **columns):
    rows = read_labelled(TASK.reader, open_table(source, "data"), PathColumns(**columns))
    return rows["input"][:], [path for [path] in rows["target"][:]]


def written(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a[1].CSV": lambda frame, path: frame.to_csv(path, encoding="utf-8-sig", lineterminator="\r\n"),
    "a.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "a.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("frame", [FRAME, LISTS], ids=["levels", "lists"])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(name, frame, tmp_path):
    WRITERS[name](frame, tmp_path / name)
    assert read(tmp_path / name) == (TEXTS, PATHS)


@pytest.mark.parametrize("frame", [FRAME, LISTS], ids=["levels", "lists"])
def test_frames_and_datasets_give_the_same_rows(frame):
    dataset = datasets.Dataset.from_pandas(frame)
    for source in (frame, dataset, dataset.with_format("numpy"), dataset.to_pandas()):
        assert read(source) == (TEXTS, PATHS)


def test_class_numbers_become_names(tmp_path):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["A > x", "B"]))
    dataset = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [1, -1, 0]}, features)
    dataset.to_parquet(tmp_path / "a.parquet")
    assert read(dataset) == read(tmp_path / "a.parquet") == (["a", "c"], [["B"], ["A", "x"]])


def test_a_data_set_id_gives_its_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    (tmp_path / "set").mkdir()
    for split, rows in {"train": 4, "validation": 3, "test": 2}.items():
        LISTS[:rows].to_parquet(tmp_path / "set" / f"{split}.parquet")
    splits = load_splits(make_settings(TASK, {}, {"dataset_name": str(tmp_path / "set")}), {})
    assert [[path for [path] in rows["target"][:]] for rows in (splits.train, splits.validation, splits.test)] == [
        PATHS,
        PATHS[:3],
        PATHS[:2],
    ]


@pytest.mark.parametrize(
    ("options", "train", "validation"),
    [
        ({}, 121, 14),
        ({"validation_fraction": 0.2}, 108, 27),
        ({"train_fraction": 0.6, "validation_fraction": 0}, 81, 0),
        ({"train_fraction": 0.6, "max_train_samples": 50}, 45, 5),
    ],
)
def test_a_share_or_a_cap_of_the_rows(options, train, validation, sample):
    splits = load_splits(make_settings(TASK, {}, options), {"train": sample})
    assert (len(splits.train), len(splits.validation or [])) == (train, validation)
    assert splits.train["input"][:] != list(sample.text[:train])


@pytest.mark.parametrize(
    ("cells", "options", "path"),
    [
        ({"label": "A > b > c"}, {}, ["A", "b", "c"]),
        ({"label": "A > b"}, {"label_separator": ""}, ["A > b"]),
        ({"label": ">50K"}, {}, [">50K"]),
        ({"Path": " A /b/ "}, {"label_separator": "/"}, ["A", "b"]),
        ({"label": "a.b.c.d.e.f.g.h"}, {"label_separator": "."}, list("abcdefgh")),
        ({"labels": ["A/B", "unknown"]}, {"label_separator": "/"}, ["A/B"]),
        ({"cat1": "A > B", "cat2": "Unknown", "cat3": ""}, {}, ["A > B"]),
        ({"l1": "A", "l2": "unknown", "l3": "n/a"}, {"stop_word": "N/A"}, ["A", "unknown"]),
        ({"l1": "A", "l2": "unknown"}, {"stop_word": ""}, ["A", "unknown"]),
        ({"Level 10": "c", "Level 2": "b", "Level 1": "a"}, {}, ["a", "b", "c"]),
        ({"l1": 1, "l2": 20.0, "l3": float("nan")}, {}, ["1", "20"]),
        ({"kind": "b", "Family": "a"}, {"label_columns": ["family", "kind"]}, ["a", "b"]),
    ],
)
def test_ways_to_write_a_path(cells, options, path):
    assert read(pd.DataFrame([{"text": "t", **cells}]), **options) == (["t"], [path])


def test_case_spacing_and_unicode_form_make_no_new_class():
    paths = [["Café", "x"], ["cafe\u0301", "X"], ["Café", "X"], ["B", "a  b"], ["B", "a b"], ["B", "a b"], ["B", "x"]]
    assert distinct_paths(paths) == [["B", "a b"], ["B", "x"], ["Café", "X"]]


def test_text_columns_are_joined():
    frame = pd.DataFrame({"title": ["a", None], "body": ["b", "c"], "label": "A"})
    assert read(frame, text_columns=["title", "body"])[0] == ["a\nb", "c"]


def test_bare_quotes_in_tsv_swallow_no_row(tmp_path):
    assert read(written(tmp_path, "a.tsv", 'text\tlabel\n"open\tA\nb\tB\n12"\tC\n'))[0] == ['"open', "b", '12"']


def test_csv_keeps_line_breaks_long_cells_and_spaces_after_commas(tmp_path):
    path = written(tmp_path, "a.csv", f'label, text\nA, "a,\n\nb"\n\n  \nB,{"x" * 200_000}\n')
    assert read(path) == (["a,\n\nb", "x" * 200_000], [["A"], ["B"]])


def test_a_json_key_may_first_appear_late(tmp_path):
    rows = [{"text": "a", "l1": "A"}] * 2000 + [{"text": "b", "l1": "A", "l2": 5}]
    assert read(written(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows))))[1][-1] == ["A", "5"]


def test_an_empty_text_is_still_an_input(tmp_path):
    file = written(tmp_path, "a.csv", "text\na\n\nb\n")
    assert [text for text, _ in TASK.reader.read_inputs([file], PathColumns(), [])] == ["a", "", "b"]


def test_rows_without_a_label_are_reported(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("headzoo"), "propagate", True)
    assert read(written(tmp_path, "a.csv", "text,label\na,A\nb,\nc,unknown\n"))[0] == ["a"]
    assert "left out 2 rows that have no label (line 3, line 4)" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "a.csv: the file is empty"),
        ("a.csv", "text,label\n我的卡,A\n".encode("gbk"), "a.csv: not UTF-8 text"),
        ("a.csv", "text,label\n", "no row has a label"),
        ("a.csv", "text,label\n,A\n,B\n", "no row has a text"),
        ("a.csv", 'text,label\n"a\nb",A\nc,d,B\n', "a.csv, line 4: 3 cells, but the header has 2"),
        ("a.csv", 'text,label\na,A\n"b,B\nc,C\n', "a.csv, line 3: a quote is not closed"),
        ("a.csv", "text,l1,l2,l3\na,A,b,c\nb,A,,c\n", "a.csv, line 3: a gap .* level 2 is empty"),
        ("a.csv", "text,l1,l2\na,unknown,b\n", "line 2: a gap .* level 1 is 'unknown', the --stop_word"),
        ("a.csv", "text,label\na,['A' 'b']\n", "line 2: .* looks like a list"),
        ("a.csv", "words,label\na,A\n", "which column holds the text. Its columns are: 'words', 'label'"),
        ("a.csv", "text,label,l1,l2\na,A,B,C\n", "cannot tell which columns hold the label"),
        ("a.csv", "text,l1,l1\na,A,B\n", "2 columns are named 'l1'"),
        ("a.csv.gz", gzip.compress(b"text,label\na,A\n", mtime=0)[:-9], "a.csv.gz: cannot be read"),
        ("a.parquet", "text", "a.parquet: cannot be read"),
        ("a.jsonl", '{"text": "a", "label": "A"}\n{"text": \n', "a.jsonl, line 2: not one JSON object"),
        ("a.jsonl", "[1]\n", "row 1: expected a JSON object, not 1"),
        ("a.jsonl", '{"text": "a", "label": [[["A"]]]}\n', "line 1: expected text, found a list"),
        ("a.jsonl", '{"text": "a", "label": "A"}\n{"txet": "b", "label": "B"}\n', "line 2: no key 'text'"),
        ("a.jsonl", '{"text": "\\ud83d", "label": "A"}\n', "line 1: .*surrogates"),
        ("a.xlsx", "", "not an Excel workbook"),
        ("a.xls", "", "unknown file type"),
    ],
)
def test_a_bad_file_is_named_with_its_row_and_cause(name, content, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(written(tmp_path, name, content))


def test_a_mistyped_column_gets_the_nearest():
    with pytest.raises(UserError, match=r"no column 'txt'\. Did you mean text\?"):
        read(FRAME, text_columns=["txt"])
