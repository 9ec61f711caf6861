"""Opening a file, a DataFrame or a data set as named columns and a stream of rows, each with its place.

Text formats go through the standard parsers, not the loaders of `datasets`: those guess types (`NA`, `007`, dates),
can lose rows at a stray quote, and cannot name the line at fault.
"""

import csv
import gzip
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias

import datasets
import pandas as pd
from pyarrow import ArrowException, parquet

from headzoo.errors import UserError, first_line

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | datasets.Dataset | Table"
Row: TypeAlias = dict[str, Any]
BATCH_ROWS = 1000
QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')


@dataclass
class Table:
    name: str
    columns: list[str]
    rows: Iterator[tuple[str, Row]]  # (place, such as "line 7", row); can be read once


def open_table(source: Source, name: str) -> Table:
    """`name` is what messages call a source that is not a file."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return _open_file(Path(source).expanduser())
    if isinstance(source, pd.DataFrame):
        columns = [str(column) for column in source.columns]
        cells = source.astype(object).where(source.notna(), None).itertuples(index=False, name=None)
        return Table(name, columns, _numbered(dict(zip(columns, row, strict=True)) for row in cells))
    if isinstance(source, datasets.Dataset):
        return _arrow_table(name, source.features, source.with_format(None))
    raise UserError(f"{name} must be a file's path, a DataFrame or a Dataset, not {type(source).__name__}")


def open_hub_dataset(name: str, config_name: str | None) -> dict[str, Table]:
    """The splits of a Hub data set, by name."""
    try:
        splits = datasets.load_dataset(name, config_name)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise UserError(f"cannot load the data set {name}: {first_line(error)}") from error
    if "train" not in splits:
        raise UserError(f"the data set {name} has no train split, only: {', '.join(splits)}")
    return {split: open_table(rows, f"{name} ({split})") for split, rows in splits.items()}


def _open_file(path: Path) -> Table:
    if not path.is_file():
        raise UserError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in READERS:
        raise UserError(f"{path}: unknown file type; the name must end in {', '.join(READERS)}, or that and .gz")
    return READERS[suffix](path)


@contextmanager
def _opened(path: Path, mode: str, **options: str) -> Iterator[IO[Any]]:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, mode, **options) as file:
            yield file
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20]
        raise UserError(f"{path}: not UTF-8 text, near {near!r}. Save the file as UTF-8.") from error
    except (OSError, EOFError, zlib.error, ArrowException) as error:
        raise UserError(f"{path}: cannot be read: {first_line(error)}") from error


def _lines(path: Path) -> Iterator[str]:
    with _opened(path, "rt", encoding="utf-8-sig") as file:
        yield from file


def _numbered(rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _arrow_table(name: str, features: datasets.Features, rows: Iterable[Row]) -> Table:
    """Class numbers become their names. A negative one marks a row with no label."""
    kinds = {column: getattr(feature, "feature", feature) for column, feature in features.items()}
    classes = {column: kind.names for column, kind in kinds.items() if isinstance(kind, datasets.ClassLabel)}

    def named(value: Any, names: list[str]) -> Any:
        if isinstance(value, list):
            return [named(item, names) for item in value]
        return None if value is None or value < 0 else names[value]

    decoded = (row | {column: named(row[column], names) for column, names in classes.items()} for row in rows)
    return Table(name, list(features), _numbered(decoded))


def _read_parquet(path: Path) -> Table:
    def rows() -> Iterator[Row]:
        with _opened(path, "rb") as file:
            for batch in parquet.ParquetFile(file).iter_batches(BATCH_ROWS):
                yield from batch.to_pylist()

    with _opened(path, "rb") as file:
        features = datasets.Features.from_arrow_schema(parquet.read_schema(file))
    return _arrow_table(str(path), features, rows())


def _read_json_lines(path: Path) -> Table:
    def rows() -> Iterator[tuple[str, Row]]:
        for number, line in enumerate(_lines(path), 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise UserError(f"{path}, line {number}: not one JSON object on one line ({cause})") from error
            if not isinstance(row, dict):
                raise UserError(f"{path}, line {number}: expected one JSON object a line, not a {type(row).__name__}")
            yield f"line {number}", row

    # A key may first appear on any line, such as the third level after many paths of two.
    return Table(str(path), list(dict.fromkeys(chain.from_iterable(row for _, row in rows()))), rows())


def _read_csv(path: Path) -> Table:
    def records() -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(2**31 - 1)
        reader = csv.reader(_lines(path), strict=True, skipinitialspace=True)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{path}, line {start}: a quote is not closed or not doubled ({error})") from error

    return _delimited(path, records(), "Cells are split at commas; put quotes around a text that holds one.")


def _read_tsv(path: Path) -> Table:
    """One row a line, so that a bare quote is text. Only a cell quoted whole, as spreadsheets do, is unquoted."""

    def unquote(cell: str) -> str:
        return quoted[1].replace('""', '"') if (quoted := QUOTED_CELL.fullmatch(cell)) else cell

    lines = (line.removesuffix("\n") for line in _lines(path))
    records = enumerate(([unquote(cell) for cell in line.split("\t")] if line else [] for line in lines), 1)
    return _delimited(path, records, "A TSV cell cannot hold a tab or a line break; CSV can.")


def _delimited(path: Path, records: Iterator[tuple[int, list[str]]], advice: str) -> Table:
    header = next(([cell.strip() for cell in cells] for _, cells in records if cells), None)
    if header is None:
        raise UserError(f"{path}: the file is empty")

    def rows() -> Iterator[tuple[str, Row]]:
        for number, cells in records:
            if len(cells) < 2 <= len(header) and not "".join(cells).strip():
                continue
            cells = cells or [""]  # with one column, a blank line is an empty cell
            if len(cells) != len(header):
                raise UserError(
                    f"{path}, line {number}: {len(cells)} cells, but the header has {len(header)}. {advice}"
                )
            yield f"line {number}", dict(zip(header, cells, strict=True))

    return Table(str(path), header, rows())


READERS = {
    ".csv": _read_csv,
    ".tsv": _read_tsv,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".json": _read_json_lines,
    ".parquet": _read_parquet,
}
