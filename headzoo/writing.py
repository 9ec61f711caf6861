"""Writing rows as CSV."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from headzoo.columns import cell_text
from headzoo.errors import UserError
from headzoo.options import Settings
from headzoo.splits import SPLITS, load_splits, open_tables
from headzoo.tables import Row

FORMULA = re.compile(r"(?![+-][\d.,]*$)\s*[=+\-@]")  # a signed number, or a sign alone, is not one


def write_splits(settings: Settings) -> dict[str, int]:
    """Write the rows that training would use as `SPLIT.csv`, with all their columns. Returns how many each has."""
    if settings.run.output_dir is None:
        raise UserError("split needs --output_dir")
    files = {name: Path(settings.run.output_dir, f"{name}.csv").expanduser() for name in SPLITS}
    sources = [Path(source).expanduser() for name in SPLITS if (source := getattr(settings.run, f"{name}_file"))]
    for file in filter(Path.exists, files.values()):
        if any(source.exists() and file.samefile(source) for source in sources):
            raise UserError(f"{file} is one of the files to read. Choose another --output_dir.")
        if not settings.run.overwrite_output_dir:
            raise UserError(f"{file} already exists. Choose another --output_dir, or add --overwrite_output_dir.")
    splits, counts = load_splits(settings, {}), {}
    for name, file in files.items():
        if (rows := getattr(splits, name)) is None:
            file.unlink(missing_ok=True)  # an earlier split's rows may now be training rows
            continue
        tables, _ = open_tables(settings, {})
        table, wanted = tables.get(name, tables["train"]), set(rows["row"][:])
        write_csv(file, table.columns, (row for number, (_, row) in enumerate(table.rows) if number in wanted))
        counts[name] = len(wanted)
    return counts


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8-sig", newline="") as file:  # without the mark, Excel misreads UTF-8
            writer = csv.writer(file)
            writer.writerow(map(_cell, columns))
            writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def _cell(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running a text as a formula."""
    nested = isinstance(value, list | dict | bytes)
    text = json.dumps(value, ensure_ascii=False, default=str) if nested else cell_text(value)
    return f"'{text}" if FORMULA.match(text) else text
