"""Opening a file, a DataFrame or a data set as named columns and a stream of rows, each with its place.

Text formats go through the standard parsers, not the loaders of `datasets`: those guess types (`NA`, `007`, dates),
can lose rows at a stray quote, and cannot name the line at fault.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from headzoo.data.files import file_type, opened, read_lines, read_text
from headzoo.data.formats import fasttext, find_format, read_export
from headzoo.data.formats.base import LABEL, TEXT, Export, PlacedRows, renamed
from headzoo.data.formats.base import Row as Row
from headzoo.data.formats.base import Tags as Tags
from headzoo.data.spreadsheets import Layout, read_delimited, read_workbook, starts_a_table
from headzoo.data.storage import BATCH_ROWS
from headzoo.errors import UserError, first_line
from headzoo.models.runtime.lengths import MAX_CHARACTERS

if TYPE_CHECKING:  # they are slow to import, and a text file needs neither
    import datasets
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | datasets.Dataset | Table"
Sources: TypeAlias = "Source | list[str] | list[Path]"
Records: TypeAlias = Callable[[], Iterator[tuple[str, Any]]]  # each call starts again at the first (place, record)
MAX_JSON_ARRAY = 1 << 28  # characters; JSON Lines are streamed, and have no limit
KEPT_JSON_BYTES = 1 << 25  # of JSON Lines that stay in memory once parsed; a larger file is parsed twice
JSON_START = re.compile(r'\[?\s*\{\s*("|$)|\[$|\[\s*\[\s*"|\[".*",\s*\{')
JSON_ARRAY_START = re.compile(r'\s*\[(?!")')  # a list that starts with a text is one record, as spaCy writes them
FIRST_ROWS = 200  # which show a file's format


@dataclass
class Table:
    name: str
    columns: list[str]
    rows: PlacedRows  # can be read once

    def first_rows(self) -> list[tuple[str, Row]]:
        """They stay in `rows`. A fault among them waits its turn, since a missing column is the likelier cause."""

        def failing(error: UserError) -> PlacedRows:
            yield from ()
            raise error

        first: list[tuple[str, Row]] = []
        try:
            first += islice(self.rows, FIRST_ROWS)
        except UserError as error:
            self.rows = failing(error)
        self.rows = chain(first, self.rows)
        return first

    def parse(self, read: Callable[[Row], Any]) -> Iterator[tuple[str, Any]]:
        """(place, what `read` makes of the row). Its ValueError becomes a message that names the place."""
        for place, row in self.rows:
            try:
                yield place, read(row)
            except ValueError as error:
                raise UserError(f"{self.name}, {place}: {error}") from error


def open_table(source: Source, name: str, layout: Layout | None = None) -> Table:
    """`name` is what messages call a source that is not a file."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return _open_file(Path(source).expanduser(), layout or Layout())
    import datasets
    import pandas as pd

    if isinstance(source, pd.DataFrame):
        return _plain_table(partial(_frame_table, source, name), layout or Layout())
    if isinstance(source, datasets.Dataset):
        return _arrow_table(name, source.features, source.with_format(None))
    raise UserError(f"{name} must be a file's path, a DataFrame or a Dataset, not {type(source).__name__}")


def open_hub_dataset(name: str, config_name: str | None) -> dict[str, Table]:
    """The splits of a Hub data set, by name."""
    import datasets

    try:
        splits = datasets.load_dataset(name, config_name)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise UserError(f"cannot load the data set {name}: {first_line(error)}") from error
    if "train" not in splits:
        raise UserError(f"the data set {name} has no train split, only: {', '.join(splits)}")
    return {split: open_table(rows, f"{name} ({split})") for split, rows in splits.items()}


def _open_file(path: Path, layout: Layout) -> Table:
    if path.is_dir():
        return _open_folder(path, layout)
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    suffix = file_type(path)
    if table := _fasttext_table(path, layout):
        return table
    if suffix in GRIDS:
        return _plain_table(lambda: Table(str(path), *GRIDS[suffix](path, layout)), layout)
    if suffix not in READERS:
        known = ", ".join([*GRIDS, *READERS])
        raise UserError(f"{path}: unknown file type; the name must end in {known}, or that and .gz")
    return READERS[suffix](path, layout)


def _plain_table(open_as_written: Callable[[], Table], layout: Layout) -> Table:
    """The table as it is, unless a labelling tool wrote it."""
    table = open_as_written()
    return _exported_table(table.name, table.first_rows(), lambda: open_as_written().rows, layout) or table


def _exported_table(name: str, first: Iterable[tuple[str, Any]], records: Records, layout: Layout) -> Table | None:
    """None if the `first` records are in no labelling tool's format."""
    format_name = find_format([record for _, record in islice(first, FIRST_ROWS)])
    if format_name is None:
        return None
    export = Export(records, lambda column: layout.is_column(column.strip().casefold()))
    return _keyed_table(name, partial(read_export, format_name, name, export))


def _keyed_table(name: str, rows: Callable[[], PlacedRows]) -> Table:
    """A key may first appear in any row, such as the third level after many paths of two."""
    return Table(name, list(dict.fromkeys(chain.from_iterable(row for _, row in rows()))), rows())


def _fasttext_table(path: Path, layout: Layout) -> Table | None:
    """None unless the first line has a label. Where the file is named as a table, the label must start the line."""
    if file_type(path) in TABLE_TYPES - {".csv", ".tsv"}:
        return None

    def lines() -> Iterator[tuple[str, str]]:
        return ((f"line {n}", fasttext.Line(line)) for n, line in enumerate(read_lines(path, layout.encoding), 1))

    find_label = fasttext.LABEL_WORD.match if file_type(path) in TABLE_TYPES else fasttext.LABEL_WORD.search
    start = read_text(path, layout.encoding, 1 << 16, whole=False).lstrip().partition("\n")[0]
    return _exported_table(str(path), lines(), lines, layout) if find_label(start) else None


def _frame_table(frame: "pd.DataFrame", name: str) -> Table:
    columns = [str(column) for column in frame.columns]
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return Table(name, columns, _numbered(dict(zip(columns, row, strict=True)) for row in cells))


def _numbered(rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _arrow_table(name: str, features: "datasets.Features", rows: Iterable[Row]) -> Table:
    """Class numbers become their names. A negative one marks a row with no label."""
    kinds = {column: getattr(feature, "feature", feature) for column, feature in features.items()}
    classes = {column: kind.names for column, kind in kinds.items() if hasattr(kind, "names")}

    def named(value: Any, names: list[str]) -> Any:
        if isinstance(value, list):
            return [named(item, names) for item in value]
        return None if value is None or value < 0 else names[value]

    decoded = (row | {column: named(row[column], names) for column, names in classes.items()} for row in rows)
    return Table(name, list(features), _numbered(decoded))


def _read_parquet(path: Path, layout: Layout) -> Table:
    import datasets
    from pyarrow import parquet

    def rows() -> Iterator[Row]:
        with opened(path) as file:
            for batch in parquet.ParquetFile(file).iter_batches(BATCH_ROWS):
                yield from batch.to_pylist()

    with opened(path) as file:
        features = datasets.Features.from_arrow_schema(parquet.read_schema(file))
    return _arrow_table(str(path), features, rows())


def _read_json(path: Path, layout: Layout) -> Table:
    """One array of objects, or one object a line."""

    def parse(text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            place = f"line {line + getattr(error, 'lineno', 1) - 1}"
            cause = getattr(error, "msg", error)
            raise UserError(f"{path}, {place}: not one JSON object a line, nor one array of them ({cause})") from error

    def parsed_lines() -> Iterator[tuple[str, Any]]:
        lines = enumerate(read_lines(path, layout.encoding), 1)
        return ((f"line {n}", parse(line.rstrip(), n)) for n, line in lines if line.strip())

    def objects() -> PlacedRows:
        for place, record in records():
            if not isinstance(record, dict):
                raise UserError(f"{path}, {place}: expected a JSON object, not {json.dumps(record)[:40]}")
            yield place, record

    records: Records = parsed_lines
    if JSON_ARRAY_START.match(read_text(path, layout.encoding, 1 << 12, whole=False)):
        records = partial(_numbered, parse(read_text(path, layout.encoding, MAX_JSON_ARRAY), 1))
    elif path.stat().st_size < (KEPT_JSON_BYTES // 8 if path.suffix.lower() == ".gz" else KEPT_JSON_BYTES):
        records = list(parsed_lines()).__iter__
    return _exported_table(str(path), records(), records, layout) or _keyed_table(str(path), objects)


def _read_documents(folder: Path, files: Sequence[Path], layout: Layout) -> Table:
    """Each file is a text, and the folders that it lies in are its label."""

    def rows() -> Iterator[tuple[str, Row]]:
        for file in files:
            name, folders = file.relative_to(folder).as_posix(), file.relative_to(folder).parts[:-1]
            label = folders[0] if len(folders) == 1 else list(folders) or None
            yield name, {"file": name, "text": read_text(file, layout.encoding, MAX_CHARACTERS).strip(), "label": label}

    return Table(str(folder), ["file", "text", "label"], rows())


def visible_files(folder: Path) -> list[Path]:
    def is_hidden(part: str) -> bool:
        return part.startswith((".", "~$")) or part in ("Thumbs.db", "desktop.ini", "__MACOSX")

    files = (file for file in folder.rglob("*") if not any(map(is_hidden, file.relative_to(folder).parts)))
    return sorted(filter(Path.is_file, files))


def _open_folder(folder: Path, layout: Layout) -> Table:
    files = visible_files(folder)
    if not files:
        raise UserError(f"{folder}: the folder has no files")
    others = [file for file in files if file_type(file) not in DOCUMENT_TYPES and not file_type(file)[1:].isdecimal()]
    if not others:
        return _read_documents(folder, files, layout)
    if strange := [file for file in (*others, *files) if file_type(file) not in TABLE_TYPES or file.parent != folder]:
        raise UserError(f"{strange[0]}: a folder must hold only tables, or only text files in a folder for each class")
    return joined([_open_file(file, layout) for file in files])


def joined(tables: Sequence[Table]) -> Table:
    """One after another. Columns whose names differ only in case are one."""
    if len(tables) == 1:
        return tables[0]
    spellings = {column.casefold(): column for table in reversed(tables) for column in table.columns}
    columns = dict.fromkeys(spellings[column.casefold()] for table in tables for column in table.columns)
    rows = (
        (f"{place} of {table.name}", {spellings.get(name.casefold(), name): value for name, value in row.items()})
        for table in tables
        for place, row in table.rows
    )
    return Table(f"the {len(tables)} files", list(columns), rows)


def open_lines(path: Path, layout: Layout, column: str) -> Table:
    """For inputs in a file whose name tells no format: a table if its first lines show one, else one text a line."""
    sample = read_text(path, layout.encoding, 1 << 14, whole=False)
    if JSON_START.match(next((line.strip() for line in sample.splitlines() if line.strip()), "")):
        return _read_json(path, layout)
    if table := _fasttext_table(path, layout):
        return Table(table.name, [column, LABEL], ((place, renamed(row, {TEXT: column})) for place, row in table.rows))
    if starts_a_table(sample, layout, column):
        return _plain_table(lambda: Table(str(path), *read_delimited(path, layout)), layout)
    lines = enumerate(read_lines(path, layout.encoding), 1)
    return Table(str(path), [column], ((f"line {n}", {column: line.removesuffix("\n")}) for n, line in lines))


GRIDS = {**dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited), ".xlsx": read_workbook}
READERS = {**dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json), ".parquet": _read_parquet}
TABLE_TYPES = {*GRIDS, *READERS} - {".txt"}
DOCUMENT_TYPES = ("", ".txt", ".text", ".md", ".eml")
