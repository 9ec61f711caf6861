"""A label tree from a file: a table of paths, an indented tree, lines of a parent and its children, or JSON."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from headzoo.data.columns import cell_text, usual_columns
from headzoo.data.files import file_type, read_lines, read_text
from headzoo.data.spreadsheets import Layout, read_delimited
from headzoo.data.tables import MAX_JSON_ARRAY, TABLE_TYPES, Table, open_table
from headzoo.errors import UserError
from headzoo.models.runtime.names import LabelPath, name_key
from headzoo.tasks.hierarchy.reader import MAX_DEPTH, PathColumns, names_level_columns, path_columns, read_path

MAX_LABELS = 200_000
BULLET = re.compile(r"[-*•]\s+")
Entries = Iterator[tuple[str, Any, Any]]  # (place, a path as a list or as one cell, its description)
Lines = list[tuple[str, str]]  # (place, text)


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
    layout = Layout(
        lambda name: name in ("parent", "child", "description") or names_level_columns([name]),
        encoding=columns.encoding,
    )
    if file_type(path) in TABLE_TYPES - {".tsv", ".json"}:
        return _table(open_table(path, str(path), layout), columns)
    if file_type(path) == ".json":
        try:
            return _json(path, json.loads(read_text(path, layout.encoding, MAX_JSON_ARRAY)), ())
        except (json.JSONDecodeError, RecursionError) as error:
            raise UserError(f"{path}: not valid JSON: {error}") from error
    lines = [
        (f"line {number}", line.rstrip())
        for number, line in enumerate(read_lines(path, layout.encoding), 1)
        if line.strip()
    ]
    header = [name_key(cell) for cell in lines[0][1].split("\t")] if lines else []
    if header[:2] == ["parent", "child"] or names_level_columns([cell for cell in header if cell != "description"]):
        return _table(Table(str(path), *read_delimited(path, layout)), columns)
    if any(line[0].isspace() for _, line in lines):
        return _indented(path, lines)
    if any("\t" in line for _, line in lines):
        families = ((place, line.split("\t")) for place, line in lines)
        return _from_edges(
            path, [(place, cells[0], child, "") for place, cells in families for child in cells[1:] or [""]]
        )
    return ((place, BULLET.sub("", line, 1) if BULLET.match(line) else line, "") for place, line in lines)


def _table(table: Table, columns: PathColumns) -> Entries:
    parent, child, described = (
        next(iter(usual_columns(table, [name])), "") for name in ("parent", "child", "description")
    )
    if parent and child:
        cells = table.parse(lambda row: [cell_text(row.get(name)) for name in (parent, child, described)])
        return _from_edges(Path(table.name), [(place, *row) for place, row in cells])
    asked = {name_key(name) for name in columns.label_columns or ()}
    same = asked and asked <= set(map(name_key, table.columns))
    names = path_columns(
        table, replace(columns, label_columns=columns.label_columns if same else None, label_separator=None)
    )
    return (
        (place, [row.get(name) for name in names] if len(names) > 1 else row.get(names[0]), row.get(described))
        for place, row in table.rows
    )


def _indented(path: Path, lines: Lines) -> Entries:
    """A tab after a name starts its description."""
    open_nodes: list[tuple[int, str]] = []  # (indent, name)
    for place, line in lines:
        text = line.lstrip()
        indent = len(line[: -len(text)].expandtabs(4))
        closed = None
        while open_nodes and open_nodes[-1][0] >= indent:
            closed = open_nodes.pop()[0]
        if closed not in (None, indent):
            raise UserError(f"{path}, {place}: the indent matches no line above it")
        name, _, description = text[bullet.end() if (bullet := BULLET.match(text)) else 0 :].partition("\t")
        open_nodes.append((indent, name))
        yield place, [name for _, name in open_nodes], description


def _from_edges(path: Path, edges: Sequence[Sequence[str]]) -> Entries:
    """From (place, parent, child, the child's description). A lone top node named Root is no label."""
    children: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
    tops: dict[str, tuple[str, str, str]] = {}
    for place, parent, child, description in edges:
        if child.strip():
            children[name_key(parent)].append((place, child, description))
        if parent.strip():
            tops.setdefault(name_key(parent), (place, parent, ""))
    below = {name_key(child) for family in children.values() for _, child, _ in family}
    roots = [top for key, top in tops.items() if key not in below] + children[""]
    if [name_key(name) for _, name, _ in roots] == ["root"]:
        roots = children.pop("root", [])
        del tops["root"]

    reached = set()

    def walk(family: list[tuple[str, str, str]], above: list[str]) -> Entries:
        for place, name, description in family:
            if name_key(name) in map(name_key, above):
                raise UserError(f"{path}, {place}: a cycle: {name!r} is below itself")
            reached.add(name_key(name))
            yield place, [*above, name], description
            yield from walk(children.get(name_key(name), []), [*above, name])

    yield from walk(roots, [])
    for key, (place, name, _) in tops.items():
        if key not in reached:
            raise UserError(f"{path}, {place}: a cycle: no top label leads to {name!r}")


def _json(path: Path, value: Any, above: tuple[str, ...]) -> Entries:
    """Objects from names to what is below them or to a description; lists of names, of paths or of nodes."""
    place = f"under {' > '.join(above)}" if above else "top level"
    if len(above) > MAX_DEPTH:
        raise UserError(f"{path}: the taxonomy is deeper than {MAX_DEPTH} levels")
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        is_root = not above and name_key(value["name"]) == "root"
        here = above if is_root else (*above, value["name"])
        if unknown := [key for key, item in value.items() if key != "children" and isinstance(item, list | dict)]:
            raise UserError(
                f"{path}, {place}: {value['name']!r} has {unknown[0]!r}; what is below it goes in 'children'"
            )
        yield place, list(here), value.get("description")
        yield from _json(path, value.get("children"), here)
    elif isinstance(value, dict) and "path" in value:
        yield place, value["path"], value.get("description")
    elif isinstance(value, dict):
        for name, below in value.items():
            if above and name == "description" and isinstance(below, str):
                yield place, list(above), below
                continue
            yield place, [*above, name], below if isinstance(below, str) else ""
            yield from _json(path, None if isinstance(below, str) else below, (*above, name))
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, dict):
                yield from _json(path, item, above)
            else:
                yield place, [*above, *item] if isinstance(item, list) else [*above, item] if above else item, ""
    elif value is not None:
        raise UserError(f"{path}, {place}: expected an object or a list, not {str(value)[:60]}")
