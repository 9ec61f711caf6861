"""Opening a file, a DataFrame or a data set as named columns and a stream of rows, each with its place.

Text formats go through the standard parsers, not the loaders of `datasets`: those guess types (`NA`, `007`, dates),
can lose rows at a stray quote, and cannot name the line at fault.
"""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import datasets
import pandas as pd
from pyarrow import parquet

from headzoo.errors import UserError, first_line
from headzoo.files import file_type, opened, read_lines

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | datasets.Dataset | Table"
Row: TypeAlias = dict[str, Any]
BATCH_ROWS = 1000
QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')
ESCAPES = re.compile(r'(?:\\(?:[nrt"\\]|u[0-9a-fA-F]{4}))+')  # those of JSON
Records: TypeAlias = Iterator[tuple[int, list[str]]]  # (line number, cells)


@dataclass
class Table:
    name: str
    columns: list[str]
    rows: Iterator[tuple[str, Row]]  # (place, such as "line 7", row); can be read once

    def parse(self, read: Callable[[Row], Any]) -> Iterator[tuple[str, Any]]:
        """(place, what `read` makes of the row). Its ValueError becomes a message that names the place."""
        for place, row in self.rows:
            try:
                yield place, read(row)
            except ValueError as error:
                raise UserError(f"{self.name}, {place}: {error}") from error


def open_table(source: Source, name: str, column_names: Sequence[str] | None = None, escapes: bool = False) -> Table:
    """`name` is what messages call a source that is not a file. The other arguments are for CSV and TSV files."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return _open_file(Path(source).expanduser(), column_names, escapes)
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


def _open_file(path: Path, column_names: Sequence[str] | None, escapes: bool) -> Table:
    if not path.is_file():
        raise UserError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}")
    suffix = file_type(path)
    if suffix in DELIMITED:
        split, advice = DELIMITED[suffix]
        records = ((number, list(map(_unescape, cells))) for number, cells in split(path)) if escapes else split(path)
        return _delimited(path, records, column_names, advice)
    if suffix not in READERS:
        known = ", ".join([*DELIMITED, *READERS])
        raise UserError(f"{path}: unknown file type; the name must end in {known}, or that and .gz")
    return READERS[suffix](path)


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
        with opened(path, "rb") as file:
            for batch in parquet.ParquetFile(file).iter_batches(BATCH_ROWS):
                yield from batch.to_pylist()

    with opened(path, "rb") as file:
        features = datasets.Features.from_arrow_schema(parquet.read_schema(file))
    return _arrow_table(str(path), features, rows())


def _read_json_lines(path: Path) -> Table:
    def rows() -> Iterator[tuple[str, Row]]:
        for number, line in enumerate(read_lines(path), 1):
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


def _split_csv(path: Path) -> Records:
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(read_lines(path), strict=True, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {start}: a quote is not closed or not doubled ({error})") from error


def _split_tsv(path: Path) -> Records:
    """One row a line, so that a bare quote is text. Only a cell quoted whole, as spreadsheets do, is unquoted."""

    def unquote(cell: str) -> str:
        return quoted[1].replace('""', '"') if (quoted := QUOTED_CELL.fullmatch(cell)) else cell

    lines = (line.removesuffix("\n") for line in read_lines(path))
    return enumerate(([unquote(cell) for cell in line.split("\t")] if line else [] for line in lines), 1)


def _unescape(cell: str) -> str:
    return ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"').encode(errors="replace").decode(), cell)


def _delimited(path: Path, records: Records, column_names: Sequence[str] | None, advice: str) -> Table:
    first = next((record for record in records if record[1]), None)
    if first is None:
        raise UserError(f"{path}: the file is empty")
    header, origin = [cell.strip() for cell in first[1]], "the header"
    # A model remembers its column names, and may later be given a file that does have a header.
    if column_names and not {cell.casefold() for cell in header} & {name.casefold() for name in column_names}:
        header, origin, records = list(column_names), "--column_names", chain([first], records)

    def rows() -> Iterator[tuple[str, Row]]:
        for number, cells in records:
            if len(cells) < 2 <= len(header) and not "".join(cells).strip():
                continue
            cells = cells or [""]  # with one column, a blank line is an empty cell
            if len(cells) != len(header):
                raise UserError(f"{path}, line {number}: {len(cells)} cells, but {origin} has {len(header)}. {advice}")
            yield f"line {number}", dict(zip(header, cells, strict=True))

    return Table(str(path), header, rows())


DELIMITED = {
    ".csv": (_split_csv, "Cells are split at commas; put quotes around a text that holds one."),
    **dict.fromkeys((".tsv", ".txt"), (_split_tsv, "A TSV cell cannot hold a tab or a line break; CSV can.")),
}
READERS = {**dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json_lines), ".parquet": _read_parquet}
