"""ParlParse XML, and writing its pairs out."""

import random

import pandas as pd
import pytest
from tiny import DAY

from headzoo import UserError
from headzoo.tasks import TASKS
from headzoo.tasks.pair.reader import PairColumns

SENTENCES = ["My right hon. Friend at the café has £5.", "Does he not?", "I go on.", "Question put.", "Agreed to."]
SENTENCES += ["Aye.", "No."]


def read(path, **columns):
    return [row for _, row in TASKS["pair"].reader.open(path, "data", PairColumns(**columns)).rows]


def write_days(folder, seed, days=5):
    """Returns the rows that the files should give."""
    chance, rows = random.Random(seed), []
    folder.mkdir(exist_ok=True)
    for day in (f"2020-01-{number:02}" for number in range(1, days + 1)):
        speeches = [(chance.choice("123"), chance.randint(1, 5)) for _ in range(8)]
        said = [(n, who, f"Point {n}{k} of {day} stands.") for n, (who, c) in enumerate(speeches) for k in range(c)]
        body = "".join(
            f'<speech person_id="{who}"><p>{" ".join(text for m, _, text in said if m == n)}</p></speech>'
            for n, (who, _) in enumerate(speeches)
        )
        (folder / f"debates{day}a.xml").write_text(f"<publicwhip>{body}</publicwhip>")
        for (_, first, a), (_, second, b) in zip(said, said[1:], strict=False):  # noqa: RUF007
            rows.append({"day": day, "sentence1": a, "sentence2": b, "label": "SAME" if first == second else "CHANGE"})
    return rows


def test_a_day_gives_its_pairs(tmp_path):
    (tmp_path / "a.xml").write_bytes(DAY)
    rows = read(tmp_path / "a.xml")
    assert [rows[0]["sentence1"]] + [row["sentence2"] for row in rows] == SENTENCES
    assert [row["label"] for row in rows] == ["SAME", "SAME", "CHANGE", "SAME", "CHANGE", "CHANGE"]
    assert {row["day"] for row in rows} == {"2020-01-02"}


@pytest.mark.parametrize("seed", range(5))
def test_a_folder_gives_each_days_pairs_and_none_across_days(seed, tmp_path):
    expected = write_days(tmp_path, seed)
    (tmp_path / "notes.md").write_text("not XML")
    (tmp_path / "old.xml").write_bytes(DAY.replace(b"<publicwhip>", b'<publicwhip latest="no">'))
    assert read(tmp_path) == expected


def test_context_stays_within_a_day(tmp_path):
    for name in ("a.xml", "b.xml"):
        (tmp_path / name).write_bytes(DAY)
    rows = [(row["sentence1"], row["sentence2"]) for row in read(tmp_path, context_sentences=1)]
    assert rows[:6] == rows[6:]
    assert rows[0] == (SENTENCES[0], "Does he not? I go on.")
    assert rows[3] == ("I go on. Question put.", "Agreed to. Aye.") and rows[5] == ("Agreed to. Aye.", "No.")


def test_an_external_entity_is_never_read(tmp_path):
    (tmp_path / "private").write_text("Private words.")
    doctype = f'<!DOCTYPE p [<!ENTITY x SYSTEM "{(tmp_path / "private").as_uri()}">]>'
    (tmp_path / "a.xml").write_text(f'{doctype}<p><speech person_id="1"><p>One. &x;</p></speech></p>')
    with pytest.raises(UserError, match="undefined entity"):
        read(tmp_path / "a.xml")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<a>\n<speech></a>", r"a\.xml: not valid XML: mismatched tag: line 2"),
        (b"", "not valid XML"),
        (b'<?xml version="1.0" encoding="nonsense"?><a/>', "not valid XML"),
        (b"<html/>", "no <speech> elements"),
        (b"<a><speech><p>Who?</p></speech></a>", "speech 1: it has no person_id"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(content, message, tmp_path):
    (tmp_path / "a.xml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "a.xml")


def test_split_writes_whole_days_that_read_back(command, tmp_path):
    expected, out = write_days(tmp_path / "xml", 0), tmp_path / "out"
    status, [counts], _ = command("split", "hansard", train_file=tmp_path / "xml", output_dir=out)
    train, validation = read(out / "train.csv"), read(out / "validation.csv")
    assert status == 0 and counts == {"train": len(train), "validation": len(validation)}
    assert sorted(train + validation, key=lambda row: row["day"]) == expected
    assert not {row["day"] for row in train} & {row["day"] for row in validation}
    assert "already exists" in command("split", "hansard", train_file=tmp_path / "xml", output_dir=out)[2]
    again = command("split", "pair", "--overwrite_output_dir", train_file=out / "train.csv", output_dir=out)
    assert "one of the files to read" in again[2] and read(out / "train.csv") == train


def test_a_written_text_is_never_a_formula(command, tmp_path):
    (tmp_path / "a.csv").write_text("text,label\n=1+1,-1\n@home,+1\n- item,-1\n")
    assert command("split", "rating", train_file=tmp_path / "a.csv", output_dir=tmp_path)[0] == 0
    written = pd.read_csv(tmp_path / "train.csv", dtype=str)
    assert (list(written.text), list(written.label)) == (["'=1+1", "'@home", "'- item"], ["-1", "+1", "-1"])


def test_the_recipe_trains_on_a_folder(command, quick, tmp_path):
    rows = write_days(tmp_path / "xml", 0)
    files = dict.fromkeys(("train_file", "test_file"), tmp_path / "xml")
    _, [scores], _ = command("train", "hansard", max_seq_length=64, **files, **quick)
    assert scores["test"]["support_CHANGE"] == sum(row["label"] == "CHANGE" for row in rows)
    assert len(command("predict", quick["output_dir"], input_file=tmp_path / "xml")[1]) == len(rows)
