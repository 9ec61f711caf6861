"""Ratings as sites and surveys write them, texts that are lists or missing, and how the summary shows a row."""

import json
import logging

import pytest
from as_read import rows_of

from headzoo import UserError
from headzoo.data.formats.base import Tags
from headzoo.splits.summary import _one_line
from headzoo.tasks import TASKS
from headzoo.tasks.rating.reader import read_rating

RATINGS = {
    4: ["4/5", "4 / 10", "4 out of 5", "4.0 out of 5 stars", "Rated 4 out of 5", "4,0 von 5 Sternen", Tags(["4"])],
    3: ["★★★☆☆", "★ ★ ★", "⭐️⭐️⭐️", "***", "3★", "3 - Neither", "3 = OK", "3. So-so", "(3) Fair", "Fair (3)", "3 Fair"],
    3.5: ["★★★½", "3.5/5"],
    0: ["☆☆☆☆☆", "0/5", "0 - None"],
    -2: ["-2 - Strongly disagree", "Strongly disagree (-2)"],
    None: [Tags(), "99 - Don't know", "6 = N/A"],
}


def save(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize(("cell", "rating"), [(cell, rating) for rating, cells in RATINGS.items() for cell in cells])
def test_ways_to_write_a_rating(cell, rating):
    assert read_rating(cell, None) == rating


@pytest.mark.parametrize("cell", ["6/5", "4/5/2024", "3-4", "3 or 4", "5-Apr", "4 and a half", "☆☆☆", Tags("12")])
def test_what_is_not_one_rating_is_refused(cell):
    with pytest.raises(ValueError, match="rating"):
        read_rating(cell, None)


def test_the_order_of_words_goes_before_their_numbers():
    assert read_rating(Tags(["1 - Best"]), ["2 - Worst", "1 - Best"]) == 2


def test_one_file_has_one_scale(tmp_path):
    (file := tmp_path / "a.csv").write_text("text,rating\na,4/5\nb,8/10\n")
    with pytest.raises(UserError, match="line 3: '8/10' is out of another number"):
        rows_of(file, "rating")


@pytest.mark.parametrize("top", ["Details,Values\ntext,rating\n", "Export\nReview,\ntext,rating\n", ""])
def test_a_header_of_two_rows_or_none(top, tmp_path):
    (file := tmp_path / "a.csv").write_text(f"{top}good,4/5\nreview,1/5\n")
    assert rows_of(file, "rating") == [("good", 4), ("review", 1)]


def test_a_row_may_lack_the_text_but_a_file_may_not(caplog, monkeypatch, tmp_path):
    monkeypatch.setattr(logging.getLogger("headzoo"), "propagate", True)
    some = save(tmp_path / "a.jsonl", [{"overall": 5}, {"overall": 1, "body": "bad"}])
    none = save(tmp_path / "b.jsonl", [{"overall": 5}])
    assert rows_of(some, "rating", text_columns=["body"]) == [("", 5), ("bad", 1)]
    assert "1 rows with no key 'body', such as line 1" in caplog.text
    for source in (none, [some, none]):
        with pytest.raises(UserError, match=r"no (column|key) 'body'"):
            rows_of(source, "rating", text_columns=["body"])


def test_a_list_of_paragraphs_is_one_text(tmp_path):
    rows = [{"title": "T", "about": about, "label": "A"} for about in (["a", "", "b"], [], "c")]
    read = rows_of(save(tmp_path / "a.jsonl", rows), text_columns=["title", "about"])
    assert [text for text, _ in read] == ["T\na\nb", "T", "T\nc"]


@pytest.mark.parametrize(
    ("target", "shown"),
    [
        ("yes", "yes"),
        (4.0, "4"),
        ([], "(none)"),
        ([["A", "b"], ["C"]], "A > b; C"),
        ({"text": None, "words": ["in", "Oslo"], "entities": [{"start": 3, "end": 7, "type": "LOC"}]}, "Oslo (LOC)"),
    ],
)
def test_how_the_summary_shows_a_target(target, shown):
    assert TASKS["pair"].reader.target_text(target) == shown


def test_a_shown_text_cannot_steer_the_terminal():
    assert _one_line("é\n\x1b[2J\u202e") == r"é\n\x1b[2J\u202e"
