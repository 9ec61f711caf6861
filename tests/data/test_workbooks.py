"""Excel's merged cells, formulas, errors and formats."""

import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest
from as_read import rows_of

from headzoo import UserError
from headzoo.data.number_formats import date_as_shown, number_as_shown


def save(folder, rows, merged=(), formats=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, number_format in (formats or {}).items():
        book.active[cell].number_format = number_format
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def test_a_merged_cell_is_in_each_of_its_rows_and_in_one_column(tmp_path):
    rows = [
        ["Report"],
        ["text", "Category"],
        [None, "l1", "l2"],
        ["a", "A", "x"],
        ["b"],
        [],
        ["c", "B"],
        ["d", "C", "y"],
    ]
    file = save(tmp_path, rows, ["A1:C1", "A2:A3", "B2:C2", "B4:B6", "C4:C6", "A5:A6", "B7:C7"])
    assert rows_of(file) == [("a", [["A", "x"]]), ("b", [["A", "x"]]), ("c", [["B"]]), ("d", [["C", "y"]])]


@pytest.mark.parametrize(("cell", "fault"), [("=A1", "a formula with no stored value"), ("#N/A", "the error #N/A")])
@pytest.mark.parametrize("task", ["hierarchy", "rating"])
def test_a_faulty_cell_stops_a_run_only_where_it_is_used(task, cell, fault, tmp_path):
    header = ["text", "label", "note"]
    assert len(rows_of(save(tmp_path, [header, ["a", 1, cell]]), task)) == 1
    for name, row in {"A2": [cell, 1], "B2": ["a", cell]}.items():
        with pytest.raises(UserError, match=f"row 2: the cell {name} has {fault}"):
            rows_of(save(tmp_path, [header, row]), task)


@pytest.mark.parametrize(
    ("stored", "path"),
    [('t="str"><f>A1</f><v>x</v>', ["A", "x"]), ('t="str"><f>A1</f><v></v>', ["A"]), ("><f>A1</f><v>0</v>", None)],
)
def test_a_formula_gives_its_stored_value_unless_that_is_a_placeholder(stored, path, tmp_path):
    file = save(tmp_path, [["text", "l1", "l2"], ["a", "A", "=A1"]])
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            before, found, rest = old.read(name).decode().partition("><f>")
            new.writestr(name, f"{before} {stored}{rest[rest.index('</c>') :]}" if found else before)
    if path is None:
        with pytest.raises(UserError, match="C2 has a formula"):
            rows_of(tmp_path / "b.xlsx")
    else:
        assert rows_of(tmp_path / "b.xlsx") == [("a", [path])]


def test_an_error_that_was_saved_as_csv_is_no_label(tmp_path):
    (file := tmp_path / "a.csv").write_text("text,label\na,#N/A\n")
    with pytest.raises(UserError, match="line 2: #N/A is a spreadsheet's error"):
        rows_of(file)


def test_labels_are_as_shown_and_ratings_are_as_stored(tmp_path):
    rows = [["text", "label"], ["a", 1.1], ["b", 0.15], ["c", 4.26], ["d", 1200]]
    file = save(tmp_path, rows, formats={"B2": "0.00", "B3": "0%", "B4": "0", "B5": "#,##0"})
    assert [name for _, [[name]] in rows_of(file)] == ["1.10", "15%", "4", "1,200"]
    assert [rating for _, rating in rows_of(file, "rating")] == [1.1, 0.15, 4.26, 1200]


@pytest.mark.parametrize(
    ("number", "number_format", "shown"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (7, "@", "7"),
        (7, "000", "007"),
        (0, "0", "0"),
        (2.5, "0", "3"),
        (1.005, "0.00", "1.01"),
        (0.5, "#.##", ".5"),
        (1.5, "0.0#", "1.5"),
        (0.125, "0.0%", "12.5%"),
        (-1234.5, "#,##0.00", "-1,234.50"),
        (-5, r"#,##0_);[Red]\(#,##0\)", "(5)"),
        (1500, '0.0,"k"', "1.5k"),
        (12, r"0.00\ [$€-407]", "12.00 €"),
        (3, '"Level "0', "Level 3"),
        (1234, "000-00", "012-34"),
        (0.25, "# ?/?", "0.25"),
        (1200, "0.00E+00", "1200"),
    ],
)
def test_numbers_as_shown(number, number_format, shown):
    assert number_as_shown(number, number_format) == shown


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (datetime(2024, 3, 1), "mm-dd-yy", "2024-03-01"),
        (datetime(2024, 3, 1), "YYYY-MM-DD HH:MM:SS", "2024-03-01"),
        (datetime(2024, 3, 1, 9, 5), "yyyy-mm-dd hh:mm:ss", "2024-03-01 09:05:00"),
        (date(2024, 3, 1), r"dd\.mm\.yyyy;@", "01.03.2024"),
        (date(2024, 3, 1), "mmm-yy", "Mar-24"),
        (date(2024, 3, 1), "[$-409]mmmm d, yyyy", "March 1, 2024"),
        (time(14, 5), "h:mm AM/PM", "2:05 PM"),
    ],
)
def test_dates_as_shown(value, number_format, shown):
    assert date_as_shown(value, number_format) == shown
