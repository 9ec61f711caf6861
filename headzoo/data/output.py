"""Writing rows and predictions."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from headzoo.data.columns import cell_text
from headzoo.data.formulas import as_text
from headzoo.data.locks import sole_writer
from headzoo.errors import write_errors


@contextmanager
def writing(path: Path, as_csv: bool) -> Iterator[TextIO]:
    """The file appears only once it is whole."""
    unfinished = path.with_name(f".{path.name}.unfinished")
    with sole_writer(path, path.with_name(f".{path.name}.lock")), write_errors(path):
        try:
            # Without the mark, Excel misreads UTF-8.
            with unfinished.open("w", encoding="utf-8-sig" if as_csv else "utf-8", newline="") as file:
                yield file
            unfinished.replace(path)
        finally:
            with suppress(OSError):
                unfinished.unlink()


def utf8_stdout() -> None:
    """For formats that have no escapes. Windows would refuse most scripts, and double the line ends of CSV."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")


def write_csv(file: TextIO, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> None:
    """The columns are by default those of the first row."""
    plain, quoting = csv.writer(file), csv.writer(file, quoting=csv.QUOTE_ALL)
    stream = iter(rows)
    first = list(islice(stream, 1))
    if columns := columns or [name for row in first for name in row]:
        plain.writerow(map(_cell, columns))
        for row in chain(first, stream):
            cells = [_cell(row.get(column)) for column in columns]
            # Readers, ours too, drop the spaces that start a cell without quotes.
            (quoting if any(cell.startswith(" ") for cell in cells) else plain).writerow(cells)


def write_json_lines(file: TextIO, rows: Iterable[Mapping[str, Any] | str]) -> None:
    """A string goes as it is."""
    escaped = not (file.encoding or "").lower().startswith("utf-8")
    for row in rows:
        print(row if isinstance(row, str) else json.dumps(row, ensure_ascii=escaped, default=str), file=file)


def _cell(value: Any) -> str:
    if isinstance(value, str):  # even a sheet's error is copied as it is
        return as_text(str(value))
    nested = isinstance(value, list | dict | bytes)
    return as_text(json.dumps(value, ensure_ascii=False, default=str) if nested else cell_text(value))
