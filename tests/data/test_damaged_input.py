"""Seeded properties of our own parsers: what is valid comes back whole, and anything else gives our own error."""

import json
import random
import shutil

import pytest
from tiny import DAY

from headzoo import UserError
from headzoo.splits.rows import read_labelled
from headzoo.tasks import TASKS
from headzoo.tasks.hierarchy.reader import PathColumns, read_paths

NAMES = ["A", "b c", "007", "NA", "é", "汉", "R&D", "a/b", "it's", '5"', "[x"]
MARKS = [b"", b"\n", b"\t", b" ", b'"', b"'", b",", b"[", b"]", b"{", b"<", b">", b"&", b"\0", b"\xff", b"\\", b"1"]
FILES = {
    "a.xml": ("pair", DAY),
    "a.csv": ("hierarchy", b"text,label\n\"a, b\",A > b\nc,\"['A', 'c']\"\n"),
    "a.tsv": ("rating", b'text\tstars\n"a\nb"\t4,5\nc\t2\n'),
    "a.jsonl": ("ner", b'{"text": "ab cd", "spans": [[0, 2, "A"], {"start": 3, "end": 5, "label": "B"}]}\n'),
    "a.json": ("ner", b'[{"tokens": ["a", "b"], "tags": ["B-A", "O"]}]'),
}


def damaged(content, seed):
    chance = random.Random(seed)
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(len(content))
        content = content[:place] + chance.choice(MARKS) + content[place + chance.choice([0, 1, 1, 5]) :]
    return content


@pytest.mark.parametrize("seed", range(20))
def test_label_paths_come_back_from_every_way_of_writing_them(seed):
    chance = random.Random(seed)
    path = chance.choices(NAMES, k=chance.randint(1, 6))
    for cells in ([*path, ""], [path], [" > ".join(path)], [str(path)], [json.dumps(path)], [str([path])]):
        assert read_paths(cells, PathColumns()) == [path]


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_read_or_refused_by_name(name, tmp_path):
    task, content = FILES[name]
    refused = 0
    for seed in range(150):
        (file := tmp_path / f"{seed}{name}").write_bytes(damaged(content, seed))
        try:
            columns = TASKS[task].reader.columns_class()
            assert len(read_labelled(TASKS[task].reader, TASKS[task].reader.open(file, "", columns), columns))
        except UserError as error:
            refused += 1
            assert file.name in str(error)
    assert 0 < refused < 150


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("content", [b"", b"{}", b"[1]"])
def test_a_damaged_model_folder_is_refused_or_predicts_as_before(name, content, folders, command, tmp_path):
    folder = shutil.copytree(folders["rating"], tmp_path / "model")
    (folder / name).write_bytes(content)
    status, printed, err = command("predict", folder, text="good")
    assert (
        "cannot load the model" in err if status else printed == command("predict", folders["rating"], text="good")[1]
    )
