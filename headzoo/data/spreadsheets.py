"""CSV, TSV and Excel files: their records of cells, and the header and the rows among those."""

import csv
import io
import json
import logging
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from clevercsv import Detector

from headzoo.data.files import MAX_LINE, file_type, has_utf8_mark, read_lines, read_text
from headzoo.data.formulas import as_it_was
from headzoo.data.workbooks import sheet_records, sheet_tops
from headzoo.errors import UserError

log = logging.getLogger(__name__)
Record = tuple[str, list[Any]]  # (place, cells)
Rows = Iterator[tuple[str, dict[str, Any]]]
DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs"}
SAMPLE_CHARACTERS = 1 << 14
MAX_TITLE_ROWS = 20
QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')
OPEN_CELL = re.compile(r'"(?:[^"]|"")*+')
ESCAPES = re.compile(r'(?:\\(?:[nrt"\\]|u[0-9a-fA-F]{4}))+')  # those of JSON


@dataclass
class Layout:
    """What the reader of a grid knows beforehand."""

    is_column: Callable[[str], bool] = lambda name: False  # whether a cell is the name of a column that is looked for
    column_names: Sequence[str] | None = None
    escapes: bool = False
    encoding: str | None = None

    def named(self, cells: Iterable[Any]) -> int:
        given = {name.casefold() for name in self.column_names or ()}
        names = (cell.strip().casefold() for cell in cells if isinstance(cell, str))
        return sum(name in given if given else self.is_column(name) for name in names)


def read_delimited(path: Path, layout: Layout) -> tuple[list[str], Rows]:
    delimiter = _delimiter(path, layout)
    advice = f" Cells are split at {DELIMITERS[delimiter]}; put quotes around a text that holds one, or a line break."
    return _header_and_rows(str(path), _split(path, layout, delimiter), layout, advice)


def _delimiter(path: Path, layout: Layout) -> str:
    """CleverCSV gets the header alone where there is one: on long texts, it often prefers their commas."""
    sample, suffix = read_text(path, layout.encoding, SAMPLE_CHARACTERS, whole=False), file_type(path)
    headers = [line for line in sample.split("\n")[:MAX_TITLE_ROWS] if layout.named(loose_cells(line))]
    if headers:
        sample = max(headers, key=lambda line: layout.named(set(loose_cells(line)))) + "\n"
    elif suffix == ".tsv":
        sample = ""
    dialect = Detector().detect(sample.replace("\0", " "), delimiters=list(DELIMITERS)) if sample.strip() else None
    return (dialect and dialect.delimiter) or ("\t" if suffix in (".tsv", ".txt") else ",")


def loose_cells(line: str) -> list[str]:
    """The cells of what may be a header, whatever its delimiter."""
    return [cell.strip(' "').casefold() for cell in re.split(f"[{''.join(DELIMITERS)}]", line)]


def starts_a_table(sample: str, layout: Layout, column: str) -> bool:
    """Whether a file that starts so has cells, and not one text a line. A sentence may hold a comma and `text` too."""
    first = sample.lstrip().partition("\n")[0]
    names = loose_cells(first.strip())
    is_header = column.casefold() in names
    if is_header and ("\t" in first or layout.named(names) >= len(names) or len(names) == 1):
        return True
    is_spaced = bool(re.search("[,;] ", first))
    if is_header and is_spaced and any(" " in name for name in names):
        is_header = False  # that is how a sentence is written
    if not (is_header or layout.column_names):
        return False
    for delimiter in DELIMITERS:
        rows = csv.reader(io.StringIO(sample.lstrip()), delimiter=delimiter, skipinitialspace=True)
        top, *body = [len(cells) for cells in rows if cells] or [0]
        width = top if is_header else len(layout.column_names or ())
        fitting = [size >= width for size in body] or [not (is_header and is_spaced)]
        if top >= width > is_header and 2 * sum(fitting) >= len(fitting):
            return True
    return False


def read_workbook(path: Path, layout: Layout) -> tuple[list[str], Rows]:
    return _header_and_rows(str(path), sheet_records(path, _sheet(path, layout)), layout, None)


def _sheet(path: Path, layout: Layout) -> str:
    """The title of the one sheet that has the columns."""
    tops = sheet_tops(path, MAX_TITLE_ROWS)
    filled = [title for title, top in tops.items() if any(map(_filled, top))]
    titles = [title for title in filled if any(map(layout.named, tops[title]))] or filled
    if len(titles) != 1:
        raise UserError(f"{path}: the rows must be on one sheet, and these have some: {', '.join(titles) or 'none'}")
    return titles[0]


def read_records(path: Path, layout: Layout, delimiter: str | None = None) -> Iterator[Record]:
    """Every row of a grid that may have no header."""
    if file_type(path) == ".xlsx":
        return sheet_records(path, _sheet(path, layout))
    return _split(path, layout, delimiter or _delimiter(path, layout))


def _split(path: Path, layout: Layout, delimiter: str) -> Iterator[Record]:
    csv.field_size_limit(MAX_LINE)
    records = _split_tabs(path, layout.encoding) if delimiter == "\t" else _split_csv(path, layout.encoding, delimiter)
    return ((place, list(map(_unescape, cells))) for place, cells in records) if layout.escapes else records


def _split_csv(path: Path, encoding: str | None, delimiter: str) -> Iterator[Record]:
    """A file with a byte-order mark is meant for a spreadsheet, as ours are. Its cells are restored exactly."""
    is_for_spreadsheet = has_utf8_mark(path)
    lines = read_lines(path, encoding, newline="" if is_for_spreadsheet else None)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            yield f"line {start}", list(map(as_it_was, cells)) if is_for_spreadsheet else cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {start}: a quote is not closed or not doubled ({error})") from error


def _split_tabs(path: Path, encoding: str | None) -> Iterator[Record]:
    """A bare quote is text. A quote holds tabs or line breaks, as from a spreadsheet, only if the lines need it to."""
    source, width = enumerate(read_lines(path, encoding), 1), 0
    ahead: deque[tuple[int, str]] = deque()  # read, and not yet given

    def from_here() -> Iterator[str]:
        yield from [line for _, line in ahead]
        for item in source:
            ahead.append(item)
            yield item[1]

    while len(ahead) or next(from_here(), ""):
        number, line = ahead[0]
        cells, used = line.removesuffix("\n").split("\t") if line != "\n" else [], 1
        is_open = any(OPEN_CELL.fullmatch(cell) for cell in cells)
        cells = list(map(unquoted, cells))
        if is_open:
            with suppress(csv.Error):
                whole = next(reader := csv.reader(from_here(), delimiter="\t", strict=True))
                widths = {text.count("\t") + 1 for _, text in islice(ahead, reader.line_num) if text.strip()}
                if len(whole) >= width and (width == 1 or widths not in ({width}, {len(whole)})):
                    cells, used = whole, reader.line_num
        for _ in range(used):
            ahead.popleft()
        width = max(width, len(cells))
        yield f"line {number}", cells


def unquoted(cell: str) -> str:
    quoted = QUOTED_CELL.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _unescape(cell: str) -> str:
    return ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"').encode(errors="replace").decode(), cell)


def _filled(cells: Sequence[Any]) -> list[int]:
    return [number for number, cell in enumerate(cells) if not isinstance(cell, str) or cell.strip()]


def _header_position(top: Sequence[Sequence[Any]], layout: Layout) -> int:
    """The header names the most known columns. Above it may be titles, with fewer cells, and one line of groups."""
    sizes = [len(_filled(cells)) for cells in top]
    candidates = {number for number, size in enumerate(sizes) if size > max(sizes[:number], default=0)}
    candidates |= {number + 1 for number in candidates if number + 1 < len(top) and layout.named(top[number + 1]) > 1}
    return max(sorted(candidates), key=lambda number: layout.named(top[number]))


def _header_and_rows(
    name: str, records: Iterator[Record], layout: Layout, advice: str | None
) -> tuple[list[str], Rows]:
    """`advice` is for a row of the wrong length. It is None for a sheet, whose rows have no length of their own."""
    first = next((record for record in records if _filled(record[1])), None)
    if first is None:
        raise UserError(f"{name}: the file is empty")
    top, broken = [first], None
    try:
        top += islice(records, MAX_TITLE_ROWS)
    except UserError as error:  # it waits its turn, since a missing column is the likelier cause
        broken = error
    start = _header_position([cells for _, cells in top], layout)
    header, origin = [str(cell).strip() for cell in top[start][1]], "the header"
    if start:
        log.info("%s: the header is on %s, below a title", name, top[start][0])
    # A model remembers its column names, and may later be given a file that does have a header.
    if layout.column_names and not layout.named(header):
        header, origin, start = list(layout.column_names), "--column_names", -1
    body = top[start + 1 :]
    width = _filled(header)[-1] + 1
    # Beyond the header, rows may have only empty cells, and only as many as the first row has.
    lengths = {width, len(header), *[len(cells) for _, cells in body if _filled(cells) and len(cells) > width][:1]}
    repeats = [header[:width], *(cells[:width] for _, cells in top[start : start + 1])]  # tidied, and as written

    def rows() -> Rows:
        for place, cells in chain(body, records):
            filled = _filled(cells)
            if width > 1 and (not filled or cells[:width] in repeats):
                continue
            if advice is None or not filled:  # with one column, a blank line is an empty cell
                cells = cells + [""] * width
            elif len(cells) not in lengths or filled[-1] >= len(header):
                raise UserError(f"{name}, {place}: {len(cells)} cells, but {origin} has {width}.{advice}")
            yield place, dict(zip(header[:width], cells, strict=False))
        if broken:
            raise broken

    return header[:width], rows()
