"""Files as people save and type them, what `predict` takes and writes, the summary, and the limits."""

import csv
import gzip
import io
import json
import random
import sys

import openpyxl
import pandas as pd
import pytest
from tiny import run_process

import headzoo
from headzoo import UserError
from headzoo.data import files
from headzoo.models.runtime.names import distinct_paths
from headzoo.splits.rows import read_labelled
from headzoo.tasks import TASKS

ROWS = [
    ["Café’s £5, or; not", "NA", "007"],  # noqa: RUF001
    ['She said "no"\nand left\tat once', "A > B", "None"],
    ["=1+1", "NA", ""],
    ["plain", "null", "x"],
]
HEADER = ["text", "l1", "l2"]
EXPECTED = [(text, [[name for name in path if name]]) for text, *path in ROWS]


def read(source, task="hierarchy", **options):
    task = TASKS[task]
    columns = task.reader.columns_class(**options)
    return [
        (row["input"], row["target"])
        for row in read_labelled(task.reader, task.reader.open_all(source, "data", columns), columns)
    ]


def save(path, rows, encoding="utf-8", **dialect):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        book.active.append(["Notes on the next sheet"])
        sheet = book.create_sheet()
        for row in rows:
            sheet.append([7 if cell == "007" else cell or None for cell in row])
        for cell in (cell for row in sheet for cell in row if cell.value):
            cell.number_format, cell.data_type = ("000", "n") if cell.value == 7 else ("General", "s")
        book.save(path)
    else:
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, **dialect).writerows(rows)
    return path


SHAPES = {
    "clean": [HEADER, *ROWS],
    "title": [["Export of March, final"], ["Text"], [], HEADER, *ROWS],
    "padded title": [["Report", "", ""], ["", "", ""], HEADER, *ROWS],
    "empty rows": [[], HEADER, ROWS[0], [], ["", "", ""], *ROWS[1:], ["", "", ""], []],
    "empty columns": [[*row, "", ""] for row in [HEADER, *ROWS]],
    "unnamed column": [[*HEADER, ""], *([*row, "note"] for row in ROWS)],
    "trailing delimiter": [HEADER, *([*row, ""] for row in ROWS)],
    "other header": [[" L2", "id", "TEXT ", "L1"], *([b, "9", text, a] for text, a, b in ROWS)],
    "pasted together": [HEADER, *ROWS[:2], HEADER, *ROWS[2:]],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("name", "delimiter"), [("a.csv", ","), ("a.csv", ";"), ("a.csv", "\t"), ("a.txt", "\t"), ("a.xlsx", "")]
)
def test_every_shape_of_grid_reads_as_the_clean_one(shape, name, delimiter, tmp_path):
    assert read(save(tmp_path / name, SHAPES[shape], delimiter=delimiter)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("padding", [0, 5000])
def test_encodings_even_where_the_first_accent_comes_late(encoding, padding, tmp_path):
    rows = [HEADER, *[["only ascii in these forty characters", "A", "b"]] * padding, *ROWS]
    assert read(save(tmp_path / "a.csv", rows, encoding))[padding:] == EXPECTED


@pytest.mark.parametrize("delimiter", ",;\t")
def test_the_delimiter_is_not_taken_from_the_texts(delimiter, tmp_path):
    texts = ["a, b, c\nd, e, f; g\n" * 2000, "h\ti\tj"]
    file = save(tmp_path / "a.csv", [["text", "label"], *([text, "A"] for text in texts)], delimiter=delimiter)
    assert [text for text, _ in read(file)] == texts


def test_no_header_needs_names_and_says_so(tmp_path):
    file = save(tmp_path / "a.csv", ROWS, delimiter=";")
    assert read(file, column_names=HEADER) == EXPECTED
    with pytest.raises(UserError, match="--column_names"):
        read(file)


@pytest.mark.parametrize("seed", range(30))
def test_bare_quotes_in_tsv_never_join_rows(seed, tmp_path):
    chance = random.Random(seed)
    texts = [chance.choice(['"a b', 'a b"', 'a "b" c', '"a" b', '5" nail', "a, b; c"]) for _ in range(8)]
    columns = [["text", *texts], ["label", *"ABABABAB"]][:: chance.choice([1, -1])]
    (file := tmp_path / "a.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in zip(*columns, strict=True)))
    assert [text for text, _ in read(file)] == texts


def test_a_quote_that_opens_in_one_column_and_closes_in_another_joins_nothing(tmp_path):
    (file := tmp_path / "a.tsv").write_text('text_a\ttext_b\tlabel\na\t"b\tX\nc"\td\tY\n')
    assert read(file, "pair") == [(["a", '"b'], "X"), (['c"', "d"], "Y")]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("form", [{}, {"indent": 2}, {"lines": True}])
def test_a_json_array_or_lines_under_either_name(name, form, tmp_path):
    pd.DataFrame(ROWS, columns=HEADER).to_json(tmp_path / name, orient="records", **form)
    assert read(tmp_path / name) == EXPECTED


def test_several_files_or_their_folder(command, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    parts = [save(folder / "1.csv", [HEADER, *ROWS[:2]]), save(folder / "2.xlsx", [["TEXT", "L1", "L2"], *ROWS[2:]])]
    (folder / ".DS_Store").write_bytes(b"\0")
    assert read(parts) == read(folder) == EXPECTED
    words = ["--train_file", parts[0], "--train_file", parts[1], "--validation_fraction", 0]
    assert command("split", "hierarchy", *words, output_dir=tmp_path / "out")[1] == [{"train": 4}]
    save(parts[0], [HEADER, ["a", "", "b"]])
    with pytest.raises(UserError, match=r"line 2 of .*1\.csv: a gap"):
        read(parts)


def test_a_folder_for_each_class(tmp_path):
    for name, text in {"4/a.txt": "één\n", "4/12": "b", "2/c.txt": "c"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert read(tmp_path, "rating") == [("c", 2), ("b", 4), ("één", 4)]
    (tmp_path / "2").rename(tmp_path / "4" / "2")
    assert [target for _, target in read(tmp_path)] == [[["4"]], [["4", "2"]], [["4"]]]
    (tmp_path / "4" / "scan.pdf").write_text("%PDF")
    with pytest.raises(UserError, match=r"scan\.pdf: a folder must hold only"):
        read(tmp_path)


def test_a_last_full_stop_makes_no_new_class_and_a_total_is_no_rating():
    assert distinct_paths([["Billing."], ["Billing"], ["Billing"], ["."]]) == [["."], ["Billing"]]
    with pytest.raises(UserError, match="row 3: the text is 'Total'"):
        read(pd.DataFrame({"text": ["a", "b", "Total"], "stars": [4, 5, 9]}), "rating")


def test_numbers_in_names_sort_as_numbers():
    assert distinct_paths([["10"], ["2"], ["a10"], ["a9"], ["002"]]) == [["002"], ["2"], ["10"], ["a9"], ["a10"]]


@pytest.mark.parametrize(
    "content",
    [
        "my card, late\n\n=no\n",
        'id;Text\n1;"my card, late"\n2;\n3;=no\n',
        '{"text": "my card, late"}\n{"text": ""}\n{"text": "=no"}',
    ],
)
@pytest.mark.parametrize("task", ["hierarchy", "ner"])
def test_predict_takes_lines_and_tables_from_a_file_or_stdin(task, content, folders, command, tmp_path, monkeypatch):
    expected = command("predict", folders[task], "--text", "my card, late", "", "=no")[1]
    (tmp_path / "a.txt").write_text(content)
    assert command("predict", folders[task], input_file=tmp_path / "a.txt")[1] == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode("utf-16"))))
    assert command("predict", folders[task], input_file="-")[1] == expected and len(expected) == 3


def test_ids_are_carried_into_csv_where_a_formula_stays_text(folders, command, tmp_path):
    file = save(tmp_path / "a.csv", [["ID", "text", "score"], ["007", "=1+1", "-5"], ["8", "", "@a"]])
    words = ["predict", folders["hierarchy"], "--input_file", file, "--keep_columns", "id", "text", "score"]
    rows = command(*words)[1]
    assert [(row["ID"], row["text"], row["input_score"]) for row in rows] == [("007", "=1+1", "-5"), ("8", "", "@a")]
    assert command(*words, output_file=tmp_path / "out.csv")[:2] == (0, [])
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as written:
        header, first, second = csv.reader(written)
    assert header == ["ID", "text", "input_score", "path", "score"] and second[:3] == ["8", "", "'@a"]
    assert first == ["007", "'=1+1", "-5", " > ".join(rows[0]["path"]), str(rows[0]["score"])]
    assert "already exists" in command(*words, output_file=tmp_path / "out.csv")[2]
    file.write_text("id,text,score\n1,a,b\n2,c\n")
    assert command(*words, output_file=tmp_path / "half.csv")[0] == 2 and len(list(tmp_path.iterdir())) == 2


def test_the_summary_counts_what_was_read(command, quick, tmp_path):
    rows = [["text", "label"], *([f"card {n}", "A"] for n in range(6)), ["CARD  0", "B"], ["no " * 200, "B"], ["x", ""]]
    train, test = save(tmp_path / "a.csv", rows), save(tmp_path / "b.csv", rows[:3])
    err = command(
        "train", "hierarchy", train_file=train, test_file=test, validation_fraction=0, max_seq_length=130, **quick
    )[2]
    for line in (
        "left out 1 rows that have no label (line 10)",
        "Rows: 8 train, 0 validation, 2 test",
        "Text from ['text'], labels from ['label']",
        'A row as read: "card 0" -> A',
        f'A row as read: "{"no " * 33}n..." -> B',
        "Classes: 2. The commonest: a (6), b (2)",
        "under 5 training examples: 1, such as b (2)",
        "1 training rows repeat a text; 1 texts have differing labels",
        "Overlap: 2 test rows",
        "Cut off: about 31% of the tokens, in 12% of the rows",
    ):
        assert line in err


def test_limits_are_refused_before_the_input_is_held(monkeypatch, quick, tmp_path):
    monkeypatch.setattr(files, "ANY_UNPACKED_BYTES", 1 << 20)
    (bomb := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"text,label\n" + b"a,b\n" * (1 << 21)))
    (long := tmp_path / "a.jsonl").write_text(json.dumps({"text": "a" * files.MAX_LINE}))
    cases = {
        "unpacks to over 200 times": bomb,
        "line 1: the line is longer than": long,
        "row 1: the text has 2,000,001 characters": pd.DataFrame({"text": ["a" * 2_000_001], "label": ["A"]}),
        "65 levels": pd.DataFrame({"text": ["a"], "label": [" > ".join("a" * 65)]}),
    }
    for message, source in cases.items():
        with pytest.raises(UserError, match=message):
            read(source)
    rows = pd.DataFrame({"text_a": "a", "text_b": "b", "label": [f"c{n}" for n in range(1001)]})
    with pytest.raises(UserError, match="1,001 classes"):
        headzoo.train("pair", rows, **quick)


def test_help_loads_no_large_library(tmp_path):
    script = "import sys, headzoo.cli; headzoo.cli.main(['--help']); print({'torch', 'transformers'} & {*sys.modules})"
    assert run_process(sys.executable, "-c", script, cwd=tmp_path).endswith("too.\nset()\n")


def test_damaged_utf8_is_refused_and_not_read_as_windows_1252(tmp_path):
    (file := tmp_path / "a.csv").write_bytes("text,label\ncafé für Málaga,a\n".encode() + b"na\xefve,b\n")
    with pytest.raises(UserError, match="not UTF-8 text, near"):
        read(file)
