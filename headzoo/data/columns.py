"""Choosing a table's columns, and reading their cells."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from headzoo.data.tables import Table
from headzoo.data.workbooks import FaultyCell
from headzoo.errors import UserError, suggestion
from headzoo.models.specs.options import option

SEQUENCES = (list, tuple, np.ndarray)
SHEET_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"}
WRITTEN_LIST = re.compile(r"""\[\s*((?:[\[({'"]|\d+\s*,).*)?\]""", re.DOTALL)  # a list column, after a trip through CSV
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")


@dataclass
class Columns:
    """How to read a table. A task extends this with its own options; the model remembers the resolved values."""

    text_columns: list[str] | None = option(None, "Columns that hold the text (default: those with the usual names).")
    label_columns: list[str] | None = option(None, "Columns that hold the label (default: those with the usual names).")
    column_names: list[str] | None = option(
        None, "Names for the columns of a CSV, TSV or Excel file that has no header."
    )
    backslash_escapes: bool = option(False, r"In a CSV or TSV file, read \n as a line break, as JSON does.")
    encoding: str | None = option(None, "Of the text files that are not UTF-8, such as cp1250 or shift_jis.")

    def remembered(self) -> dict[str, Any]:
        """What the model stores: not the names or the encoding of files, which belong to one run on one machine."""
        return {name: value for name, value in asdict(self).items() if not name.endswith(("_file", "encoding"))}


def _key(column: str) -> str:
    return column.strip().casefold()


def find_columns(table: Table, wanted: Sequence[str], flag: str) -> list[str]:
    """The table's own spelling of each wanted column; case and outer spaces may differ."""
    if not wanted:
        raise UserError(f"--{flag} needs at least one column")
    found = []
    for name in wanted:
        matches = [c for c in table.columns if c == name] or [c for c in table.columns if _key(c) == _key(name)]
        if not matches:
            raise missing_column(table, f"no column {name!r}.{suggestion(name, table.columns)}", flag)
        if len(matches) > 1:
            raise UserError(f"{table.name}: {len(matches)} columns are named {name!r}")
        found.append(matches[0])
    return found


def usual_columns(table: Table, names: Sequence[str]) -> list[str]:
    return [column for column in table.columns if _key(column) in names]


def missing_column(table: Table, problem: str, flag: str) -> UserError:
    present = ", ".join(repr(column[:40]) for column in table.columns[:30]) or "none"
    advice = f"Choose with --{flag}. If the file has no header, name its columns with --column_names."
    return UserError(f"{table.name}: {problem} Its columns are: {present}. {advice}")


def cell_text(value: Any) -> str:
    """A cell as text. A missing value is empty, and 4.0 is `4`: a column of whole numbers with gaps holds floats."""
    if isinstance(value, FaultyCell):
        raise ValueError(value.fault)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | tuple | dict | bytes | np.ndarray):
        raise ValueError(f"expected text, found a {type(value).__name__}: {str(value)[:60]}")
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    text.encode()  # JSON can hold half a surrogate pair, which no tokenizer takes; the error is a ValueError
    return text


def cell_paragraphs(value: Any) -> list[str]:
    """The texts of a cell that may be a list of them."""
    is_list = isinstance(value, SEQUENCES) and all(item is None or isinstance(item, str) for item in value)
    return [text for text in map(cell_text, value if is_list else [value]) if text]


def cell_list(value: Any) -> list[Any] | None:
    """The items of a list, or of one that is written out as Python or JSON. None for any other cell."""
    if isinstance(value, SEQUENCES):
        return list(value)
    text = cell_text(value).strip()
    if not WRITTEN_LIST.fullmatch(text):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    # NumPy prints arrays without commas, and Python would join such strings into one.
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if not re.search(r"\0\s*\0", QUOTED.sub("\0", text)):
            return list(ast.literal_eval(text))
    raise ValueError(f"{text[:60]} looks like a list, but is not one of quoted names and commas")


def cell_name(value: Any) -> str:
    name = unicodedata.normalize("NFC", cell_text(value)).strip()
    if name in SHEET_ERRORS:
        raise ValueError(f"{name} is a spreadsheet's error, not a label. Correct the cell, or empty it.")
    return name
