"""Writing rows and predictions."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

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
    sources = [Path(source).expanduser() for name in SPLITS for source in getattr(settings.run, f"{name}_file") or ()]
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
        with writing(file, as_csv=True) as stream:
            write_csv(stream, (row for number, (_, row) in enumerate(table.rows) if number in wanted), table.columns)
        counts[name] = len(wanted)
    return counts


@contextmanager
def writing(path: Path, as_csv: bool) -> Iterator[TextIO]:
    """The file appears only once it is whole."""
    unfinished = path.with_name(f".{path.name}.unfinished")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Without the mark, Excel misreads UTF-8.
        with unfinished.open("w", encoding="utf-8-sig" if as_csv else "utf-8", newline="") as file:
            yield file
        unfinished.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            unfinished.unlink()


def write_csv(file: TextIO, rows: Iterable[Row], columns: Sequence[str] | None = None) -> None:
    """The columns are by default those of the first row."""
    writer, stream = csv.writer(file), iter(rows)
    first = list(islice(stream, 1))
    if columns := columns or [name for row in first for name in row]:
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in chain(first, stream))


def write_predictions(file: TextIO, predictions: Iterable[Any], as_csv: bool) -> None:
    """JSON Lines, in which a string goes as it is; or CSV, in which a path is its names with ` > ` between them."""
    if as_csv:
        write_csv(
            file,
            (
                row | {"path": " > ".join(row["path"])} if isinstance(row.get("path"), list) else row
                for row in predictions
            ),
        )
        return
    escaped = not (file.encoding or "").lower().startswith("utf-8")
    for row in predictions:
        print(row if isinstance(row, str) else json.dumps(row, ensure_ascii=escaped, default=str), file=file)


def _cell(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running a text as a formula."""
    nested = isinstance(value, list | dict | bytes)
    text = json.dumps(value, ensure_ascii=False, default=str) if nested else cell_text(value)
    return f"'{text}" if FORMULA.match(text) else text
