"""A label tree from a file, in whichever form it has."""

from pathlib import Path

from headzoo.data.columns import cell_name, cell_text
from headzoo.data.files import file_type, read_lines
from headzoo.data.spreadsheets import MAX_TITLE_ROWS, Layout, loose_cells, read_delimited, read_records
from headzoo.data.tables import TABLE_TYPES, Table, open_table
from headzoo.errors import UserError
from headzoo.models.runtime.names import LabelPath, name_key
from headzoo.tasks.hierarchy.reader import DEFAULT_SEPARATOR, PathColumns, names_level_columns, read_path
from headzoo.tasks.hierarchy.taxonomy_edges import Entries
from headzoo.tasks.hierarchy.taxonomy_lines import (
    Grid,
    from_grid,
    from_lines,
    starts_with_ids,
    tab_cells,
    without_comments,
)
from headzoo.tasks.hierarchy.taxonomy_nested import NESTED_TYPES, from_nested
from headzoo.tasks.hierarchy.taxonomy_tables import from_table, is_taxonomy_column

MAX_LABELS = 200_000


def read_taxonomy(file: str, columns: PathColumns) -> dict[LabelPath, str]:
    """Each path that the file names, with its description or ''. Its ancestors may be left implied."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    labels: dict[LabelPath, str] = {}
    for number, (place, cell, description) in enumerate(_entries(path, columns)):
        if number == MAX_LABELS:
            raise UserError(f"{path}: the taxonomy has more than {MAX_LABELS:,} labels")
        try:
            if names := tuple(read_path([cell], columns)):
                labels[names] = cell_text(description).strip() or labels.get(names, "")
        except ValueError as error:
            raise UserError(f"{path}, {place}: {error}") from error
    if not labels:
        raise UserError(f"{path}: the taxonomy has no labels")
    return labels


def _entries(path: Path, columns: PathColumns) -> Entries:
    if file_type(path) in NESTED_TYPES:
        return from_nested(path, columns)
    asked = {name_key(name) for name in columns.label_columns or ()}
    layout = Layout(lambda name: name_key(name) in asked or is_taxonomy_column(name), encoding=columns.encoding)
    separator = columns.label_separator or DEFAULT_SEPARATOR
    if file_type(path) in (".csv", ".xlsx") and (grid := _numbered_grid(path, layout)):
        return from_grid(str(path), grid, separator)
    if file_type(path) in TABLE_TYPES - {".tsv"}:
        return from_table(open_table(path, str(path), layout), columns)

    numbered = enumerate(read_lines(path, columns.encoding), 1)
    lines = [(f"line {number}", line.replace("\xa0", " ").rstrip()) for number, line in numbered if line.strip()]
    lines = without_comments(path, lines)
    start = next((number for number, (_, line) in enumerate(lines[:MAX_TITLE_ROWS]) if "\t" in line.strip()), 0)
    header = tab_cells(lines[start][1]) if lines else []
    if _is_header(header, layout):
        return from_table(_tab_table(path, header, layout, {place for place, _ in lines[start + 1 :]}), columns)
    if len(header) == 1 and _is_header(loose_cells(header[0]), layout):
        return from_table(Table(str(path), *read_delimited(path, layout)), columns)
    return from_lines(str(path), lines, separator)


def _is_header(cells: list[str], layout: Layout) -> bool:
    """Labels such as Name and Title are common, so one known name is not enough, unless it is a usual one and alone."""
    if len(cells) == 1:
        return names_level_columns([name_key(cells[0])])
    return layout.named(cells[:2]) == 2 or layout.named(cells) > len(cells) / 2


def _tab_table(path: Path, header: list[str], layout: Layout, places: set[str]) -> Table:
    """The rows at these places. A short path may have fewer cells than the header."""
    rows = []
    for place, cells in read_records(path, layout, "\t"):
        if place in places:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise UserError(f"{path}, {place}: {len(cells)} cells, but the header has {len(header)}")
            rows.append((place, dict(zip(header, cells, strict=False))))
    return Table(str(path), header, iter(rows))


def _numbered_grid(path: Path, layout: Layout) -> Grid:
    """Google's spreadsheet has no header, but an id and then the levels. Empty for any other grid."""
    grid = []
    for place, row in read_records(path, layout):
        try:
            cells = list(map(cell_name, row))
        except ValueError:  # it is told when the file is read as a table, if the cell is used
            return []
        if any(cells) and not cells[0].startswith("#"):
            if not cells[0].isdecimal():
                return []
            grid.append((place, cells))
    return grid if starts_with_ids(grid) else []
