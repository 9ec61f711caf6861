"""What `split` writes reads back as it was, and what `predict` reads as lines gives an answer for each."""

import csv
import io
import json
import random
import sys

import pytest

from headzoo.cli import main
from headzoo.data.output import write_csv, writing
from headzoo.data.spreadsheets import Layout
from headzoo.data.tables import open_lines, open_table
from headzoo.tasks import TASKS

ODD_TEXTS = ["+ve", "-ve", "=1+1", "@ada", "'@ada", "''=x", "'tis", " -x", "  lead", "\t=x", "a\r\nb", "-5", "'-5", "-"]


@pytest.mark.parametrize("seed", range(10))
def test_any_cell_reads_back_and_none_is_a_formula(seed, tmp_path):
    chance = random.Random(seed)
    texts = [*ODD_TEXTS, *("".join(chance.choices("'=+-@ \t\r\n\",;1a", k=chance.randint(1, 5))) for _ in range(300))]
    rows = [{"text": text, "label": "x", "=note": text} for text in texts]
    with writing(file := tmp_path / "rows.csv", as_csv=True) as stream:
        write_csv(stream, rows)
    assert [row for _, row in open_table(file, "rows", Layout(lambda name: name == "text")).rows] == rows
    cells = [cell.strip() for row in csv.reader(io.StringIO(file.read_bytes().decode("utf-8-sig"), "")) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "@")) or (cell.startswith(("+", "-")) and "a" in cell)]


def test_a_file_of_the_users_own_keeps_its_apostrophes(tmp_path):
    (file := tmp_path / "rows.csv").write_text("text,label\n'@ada' she wrote,'+ve\n")
    assert [row for _, row in open_table(file, "rows").rows] == [{"text": "'@ada' she wrote", "label": "'+ve"}]


def test_split_keeps_labels_and_spans(command, tmp_path):
    rows = [
        {"text": f"{text} met Ada {n}", "entities": [[len(text) + 5, len(text) + 8, "+ve"]], "label": text.strip()}
        for n, text in enumerate(ODD_TEXTS)
    ]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name, column in [("ner", "entities"), ("hierarchy", "label")]:
        flags = {"train_file": file, "label_columns": column, "validation_fraction": 0, "output_dir": tmp_path / name}
        assert command("split", name, **flags)[1] == [{"train": len(rows)}]
        task = TASKS[name]
        columns = task.reader.columns_class(["text"], [column])
        tables = (task.reader.open(each, "rows", columns) for each in (file, tmp_path / name / "train.csv"))
        before, after = ([task.reader.read_target(row, columns) for _, row in table.rows] for table in tables)
        assert after == before


@pytest.mark.parametrize(
    "lines",
    [
        ["Please call, text, or email me", "My card was refused"],
        ["Please call, text, or email me", "Well, yes, please"],
        ["Please call, text, or email me"],
        ["Call, text, email", "My card was refused", "It is late"],
        ["call,text,email me", "My card was refused"],
        ["Text; do not call"],
    ],
)
@pytest.mark.parametrize("task", ["hierarchy", "ner"])
def test_a_sentence_with_the_word_text_is_no_header(task, lines, folders, command, tmp_path):
    (file := tmp_path / "a.txt").write_text("\n".join(lines) + "\n")
    assert (
        command("predict", folders[task], input_file=file)[1] == command("predict", folders[task], "--text", *lines)[1]
    )


@pytest.mark.parametrize(
    ("content", "names", "texts"),
    [
        ('id,text\n1,a\n2,"b,\nc"\n', None, ["a", "b,\nc"]),
        ("id, text\n1, a\n", None, ["a"]),
        ("customer id,text\n1,a\n", None, ["a"]),
        ("customer id\ttext\n1\ta, b\n", None, ["a, b"]),
        ("id;text\n", None, []),
        ("text\na, b\n", None, ["a, b"]),
        ("5,good\n1,bad\n", ["rating", "text"], ["good", "bad"]),
        ("Good\nNot bad, really\nFine\n", ["rating", "text"], ["Good", "Not bad, really", "Fine"]),
    ],
)
def test_a_table_in_a_txt_file_is_still_one(content, names, texts, tmp_path):
    (file := tmp_path / "a.txt").write_text(content)
    table = open_lines(file, Layout(lambda name: name == "text", names), "text")
    assert [row["text"] for _, row in table.rows] == texts


@pytest.mark.parametrize("flags", [["--conll"], ["--output_format", "csv", "--tags"], ["--tags"]])
def test_stdout_as_windows_opens_it_gets_every_script_and_single_line_ends(flags, folders, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252", newline="\r\n"))
    assert main(["predict", str(folders["ner"]), *flags, "--text", "Łódź"]) == 0
    text = written.getvalue().decode()
    assert "\r\r" not in text and "Łódź" in (json.loads(text)["words"] if flags == ["--tags"] else text)
