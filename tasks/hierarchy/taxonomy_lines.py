"""A label tree from lines with no header: an indented tree, paths, or parents and their children."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from headzoo.data.spreadsheets import unquoted
from headzoo.errors import UserError
from headzoo.models.runtime.names import name_key, path_key
from headzoo.tasks.hierarchy.taxonomy_edges import Edge, Entries, by_names

log = logging.getLogger(__name__)
Lines = list[tuple[str, str]]  # (place, text)
Grid = list[tuple[str, list[str]]]  # (place, cells)
BULLET = re.compile(r"^[-*+•]\s+")
COMMENT = re.compile(r"\s*#+(\s|$)")
BRANCHES = re.compile(r"^[\s│]*[├└]─+")  # as the command `tree` draws them
LEADING_ID = re.compile(r"(\S*\d\S*|\S+://\S+)\s+[-:\N{EN DASH}]\s+")  # as in Google's and Shopify's taxonomies
GLUED_DESCRIPTION = re.compile(r"(:| [-|\N{EN DASH}\N{EM DASH}]) \S+ \S+ \S")


def without_comments(path: Path, lines: Lines) -> Lines:
    """`#word` is a comment too, but only above the labels, and not in a list of hashtags."""
    first = next((number for number, (_, line) in enumerate(lines) if not line.startswith("#")), 0)
    kept = [(place, line) for place, line in lines[first:] if not COMMENT.match(line)]
    headings = [place for place, line in lines[first:] if COMMENT.match(line)]
    if headings and (path.suffix.lower() == ".md" or all(BULLET.match(line) for _, line in kept)):
        raise UserError(
            f"{path}, {headings[0]}: this # line may be a comment, or a label above the next lines. "
            "Remove it, or remove its # and indent the labels below it."
        )
    if len(kept) < len(lines):
        log.info("%s: passing over %d comments, which start with #", path, len(lines) - len(kept))
    return kept


def tab_cells(line: str) -> list[str]:
    return [unquoted(cell.strip()) for cell in line.split("\t")]


def from_lines(file: str, lines: Lines, separator: str) -> Entries:
    lines = [(place, BRANCHES.sub(lambda drawn: " " * len(drawn[0]), line)) for place, line in lines]
    lines = _without_ids(lines, separator)
    has_tabs = any("\t" in line.strip() for _, line in lines)
    glued = [line.strip() for _, line in lines if GLUED_DESCRIPTION.search(line)]
    if not has_tabs and 2 * len(glued) >= len(lines) > 0:
        log.warning("%s: all of %r is read as a label. If it ends in a description, put a tab first.", file, glued[0])
    if any(line[0].isspace() for _, line in lines):
        return _indented(file, lines, separator)
    if has_tabs:
        return from_grid(file, [(place, tab_cells(line)) for place, line in lines], separator)
    return ((place, BULLET.sub("", line), "") for place, line in lines)


def _without_ids(lines: Lines, separator: str) -> Lines:
    """`107 - Garden > Tools`. Where numbers repeat, or no line is a path, they are part of the names."""
    ids = [match for _, line in lines if (match := LEADING_ID.match(line))]
    if len({match[1] for match in ids}) < len(lines) or not any(separator in line for _, line in lines):
        return lines
    paths = [(place, line[match.end() :]) for (place, line), match in zip(lines, ids, strict=True)]
    is_numbered_throughout = all(LEADING_ID.match(name) for _, line in lines for name in line.split(separator))
    return lines if is_numbered_throughout else paths


def _indented(file: str, lines: Lines, separator: str) -> Entries:
    """A tab after a name starts its description."""
    open_nodes: list[tuple[int, str]] = []  # (indent, name)
    for place, line in lines:
        text = line.lstrip()
        indent = len(line[: len(line) - len(text)].expandtabs(4))
        closed = None
        while open_nodes and open_nodes[-1][0] >= indent:
            closed = open_nodes.pop()[0]
        if closed not in (None, indent):
            raise UserError(f"{file}, {place}: the indent matches no line above it")
        name, _, description = BULLET.sub("", text).partition("\t")
        open_nodes.append((indent, name.removesuffix(":")))
        names = [name for _, name in open_nodes]
        is_whole_path = len(names) > 1 and name.startswith(names[0] + separator)
        yield place, name if is_whole_path else names, description


def starts_with_ids(grid: Grid) -> bool:
    """Whether each row has a number of its own, and then a name."""
    ids = {cells[0] for _, cells in grid if len(cells) > 1 and cells[0].isdecimal() and not cells[1].isdecimal()}
    return len(ids) == len(grid) and not any(cell in ids for _, cells in grid for cell in cells[1:])


def from_grid(file: str, grid: Grid, separator: str) -> Entries:
    """Cells may be a path and its description, the levels of a path, or a parent and its children."""
    has_ids = starts_with_ids(grid)
    if has_ids:
        grid = [(place, cells[1:]) for place, cells in grid]
    rows = list({path_key(cells): cells for _, cells in grid}.values())
    if any(separator in cells[0] for cells in rows):
        return ((place, cells[0], " ".join(cells[1:])) for place, cells in grid)
    if has_ids or _are_paths(file, rows):
        return ((place, cells, "") for place, cells in grid)
    return by_names(file, [Edge(place, cells[0], child) for place, cells in grid for child in cells[1:] or [""]])


def _are_paths(file: str, rows: Sequence[list[str]]) -> bool:
    """A list of families names each parent once, and its children may start lines. Paths repeat their beginnings."""
    long = [cells for cells in rows if len(cells) > 1]
    heads = {name_key(cells[0]) for cells in rows}
    is_linked = any(name_key(cell) in heads for cells in long for cell in cells[1:])
    widest = max(rows, key=len)
    if len(widest) == 2:
        seconds = {cells[1] for cells in long if " " in cells[1].strip()}
        if not is_linked and len(heads) == len(rows) and 2 * len(seconds) > len(long):
            raise UserError(
                f"{file}: {widest[1][:60]!r} may describe {widest[0][:60]!r}, or be a label below it. Add a first line "
                "with path and description, or with parent and child, divided by a tab."
            )
        return False
    if _repeats(path_key(cells[:2]) for cells in long):
        return True
    if is_linked and all(cells[0].isdecimal() for cells in rows) and not widest[1].isdecimal():
        raise UserError(f"{file}: its numbers may be ids or labels. Add a header, such as id, name and parent_id.")
    if is_linked:
        return False
    levels = ", ".join(f"l{number}" for number in range(1, min(len(widest), 3) + 1))
    doubt = f"{file}: {widest[:3]} may be a path, or a parent and its children."
    for_paths = f"For paths, add a first line that names each level ({levels}, ...), divided by tabs."
    if _repeats(name_key(cells[0]) for cells in rows):
        raise UserError(f"{doubt} {for_paths} For children, give each parent one line.")
    log.warning("%s It is read as a parent and its children. %s", doubt, for_paths)
    return False


def _repeats(items: Iterable[object]) -> bool:
    return max(Counter(items).values(), default=0) > 1
