"""The cells of an Excel workbook, as its sheets show them."""

import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, time
from itertools import islice
from pathlib import Path
from typing import Any, Self
from xml.etree.ElementTree import Element, iterparse

from headzoo.data.files import check_unpacked
from headzoo.data.number_formats import date_as_shown, number_as_shown
from headzoo.errors import UserError, first_line

XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
RECALCULATE = "Open the file in Excel or LibreOffice, recalculate it and save it."
Merges = dict[int, list[tuple[int, int]]]  # from a row to the (column, last row) of merged cells that start in it


class FormattedNumber(str):
    """A number as the sheet shows it, such as `15%`, which is the name of a class. A rating is its `number`."""

    number: float

    @classmethod
    def of(cls, text: str, number: float) -> Self:
        cell = cls(text)
        cell.number = number
        return cell


class FaultyCell(str):
    """An error such as `#N/A`, or a formula that was never calculated. It stops a run only if it is used."""

    fault: str

    @classmethod
    def of(cls, text: str, fault: str) -> Self:
        cell = cls(text)
        cell.fault = fault
        return cell


def sheet_tops(path: Path, rows: int) -> dict[str, list[list[Any]]]:
    """The first rows of each visible sheet, by its title."""
    with _workbook(path) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return {sheet.title: [list(map(_shown, row)) for row in islice(_rows(sheet), rows)] for sheet in visible}


def sheet_records(path: Path, title: str) -> Iterator[tuple[str, list[Any]]]:
    """(place, cells) for each row. A merged cell has its value in each of its rows, and in its first column only."""
    with _workbook(path) as book:
        merges, uncalculated = _merges_and_uncalculated(book[title], _has_placeholders(path))
        from_above: dict[int, tuple[int, Any]] = {}  # from a column to (last row, value)
        for number, row in enumerate(_rows(book[title]), 1):
            cells = dict(enumerate(map(_shown, row))) | uncalculated.get(number, {})
            from_above = {column: merged for column, merged in from_above.items() if merged[0] >= number}
            if any(cell != "" for cell in cells.values()):  # else the row only makes the one above it taller
                cells |= {column: value for column, (_, value) in from_above.items()}
            from_above |= {column: (last, cells.get(column, "")) for column, last in merges.get(number, ())}
            yield f"row {number}", [cells.get(column, "") for column in range(max(cells, default=-1) + 1)]


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    from openpyxl import load_workbook  # slow to import

    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked(path, sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # of styles and the like, which would be lost on saving
            book = load_workbook(path, read_only=True, data_only=True)
        with closing(book):
            yield book
    except UserError:
        raise
    except Exception as error:  # a damaged workbook can raise nearly anything
        raise UserError(f"{path}: not an Excel workbook that can be read: {first_line(error)}") from error


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs write wrong ones, which would lose rows
    return sheet.iter_rows()


def _shown(cell: Any) -> Any:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return FaultyCell.of(value, f"the cell {cell.coordinate} has the error {value}. Correct it, or empty it.")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        text = number_as_shown(value, cell.number_format)
        return value if text == str(value) else FormattedNumber.of(text, value)
    if isinstance(value, date | time):
        return date_as_shown(value, cell.number_format)
    return str(value).replace("_x000D_", "")


def _merges_and_uncalculated(sheet: Any, has_placeholders: bool) -> tuple[Merges, dict[int, dict[int, FaultyCell]]]:
    """What openpyxl does not tell while it streams a sheet. The second is by row, and then by column."""
    from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries

    merges: Merges = defaultdict(list)
    uncalculated: dict[int, dict[int, FaultyCell]] = defaultdict(dict)
    number = 0
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag == f"{XML}mergeCell":
                column, first, _, last = range_boundaries(element.get("ref"))
                merges[first].append((column - 1, last))
            elif element.tag == f"{XML}row":
                number = int(float(element.get("r", number + 1)))
                for position, cell in enumerate(element, 1):
                    if _is_uncalculated(cell, has_placeholders):
                        name = cell.get("r") or f"{get_column_letter(position)}{number}"
                        fault = f"the cell {name} has a formula with no stored value. {RECALCULATE}"
                        uncalculated[number][coordinate_to_tuple(name)[1] - 1] = FaultyCell.of("=", fault)
                element.clear()
    return merges, uncalculated


def _is_uncalculated(cell: Element, has_placeholders: bool) -> bool:
    if cell.find(f"{XML}f") is None or cell.get("t") == "inlineStr":
        return False
    stored = cell.findtext(f"{XML}v")
    if stored == "":
        return cell.get("t") != "str"  # a formula may give an empty text
    return stored is None or (stored == "0" and has_placeholders)


def _has_placeholders(path: Path) -> bool:
    """XlsxWriter stores 0 for every formula, and asks the program that opens the file to calculate them all."""
    with zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist() and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
