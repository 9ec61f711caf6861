"""A label tree from labels that each point to a parent, by its name or by its id."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from headzoo.errors import UserError
from headzoo.models.runtime.names import name_key

Entries = Iterator[tuple[str, Any, Any]]  # (place, a path as a list or as one cell, its description)
NO_PARENT = ("0", "-1", "-", "~", "null", "none", "nan", "na", "n/a", "\\n")  # unless a label has that id or name


class Edge(NamedTuple):
    place: str
    parent: str  # empty for a top label
    name: str
    description: str = ""
    id: str = ""


def from_rows(file: str, edges: Sequence[Edge], parent_column: str) -> Entries:
    """The rows of a table, whose parents may be ids or names."""
    ids = {name_key(edge.id): name_key(edge.name) for edge in edges if edge.id}
    names = {name_key(edge.name) for edge in edges}
    unused = {*NO_PARENT} - ids.keys() - names if ids else {"null", "~"} - names
    edges = [edge._replace(parent="") if name_key(edge.parent) in unused else edge for edge in edges]
    parents = {name_key(edge.parent) for edge in edges} - {""}
    says_id = name_key(parent_column).endswith(("id", "code", "key"))
    if parents <= names and not (says_id and ids):
        if parents <= ids.keys() and any(ids[parent] != parent for parent in parents):
            raise UserError(f"{file}: {parent_column!r} may hold ids or names. Call it parent_id, or remove the ids.")
        return by_names(file, edges)
    if says_id and not ids:
        raise UserError(f"{file}: {parent_column!r} holds ids, but the labels have none. Add a column named id.")
    if ids and (says_id or parents & ids.keys() or all(map(str.isdecimal, parents))):
        return _by_ids(file, edges)
    return by_names(file, edges)


def by_names(file: str, edges: Sequence[Edge]) -> Entries:
    """A parent that is nobody's child is a top label."""
    named = [edge._replace(id=edge.name) for edge in edges if edge.name.strip()]
    known = {"", *(name_key(edge.name) for edge in named)}
    tops = []
    for edge in edges:
        if name_key(edge.parent) not in known:
            known.add(name_key(edge.parent))
            tops.append(Edge(edge.place, "", edge.parent, id=edge.parent))
    return _walk(file, [*tops, *named])


def _by_ids(file: str, edges: Sequence[Edge]) -> Entries:
    names = {"": ""}
    for edge in edges:
        if not (edge.id and edge.name):
            raise UserError(f"{file}, {edge.place}: a label needs both an id and a name")
        if names.setdefault(name_key(edge.id), edge.name) != edge.name:
            raise UserError(f"{file}, {edge.place}: the id {edge.id!r} is also that of {names[name_key(edge.id)]!r}")
    for edge in edges:
        if name_key(edge.parent) not in names:
            raise UserError(f"{file}, {edge.place}: no label has the id {edge.parent!r}, the parent of {edge.name!r}")
    return _walk(file, [edge._replace(parent="") if edge.parent == edge.id else edge for edge in edges])


def _walk(file: str, edges: Sequence[Edge]) -> Entries:
    """Down from the top labels. A lone top node named Root is no label."""
    children: dict[str, list[Edge]] = defaultdict(list)
    for edge in edges:
        children[name_key(edge.parent)].append(edge)
    reached = {""}

    def below(parent: str, above: list[Edge]) -> Entries:
        reached.add(parent)
        for edge in children.get(parent, ()):
            if any(name_key(edge.id) == name_key(other.id) for other in above):
                raise UserError(f"{file}, {edge.place}: a cycle: {edge.name!r} is below itself")
            yield edge.place, [each.name for each in (*above, edge)], edge.description
            yield from below(name_key(edge.id), [*above, edge])

    has_root = [name_key(top.name) for top in children[""]] == ["root"]
    yield from below(name_key(children[""][0].id) if has_root else "", [])
    for edge in edges:
        if name_key(edge.parent) not in reached:
            raise UserError(f"{file}, {edge.place}: a cycle: no top label leads to {edge.name!r}")
