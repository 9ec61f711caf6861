"""A label tree from JSON or YAML."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from headzoo.data.files import file_type, read_text
from headzoo.data.tables import MAX_JSON_ARRAY, Table
from headzoo.errors import UserError
from headzoo.models.runtime.names import name_key
from headzoo.tasks.hierarchy.reader import MAX_DEPTH, PathColumns
from headzoo.tasks.hierarchy.taxonomy_edges import Entries
from headzoo.tasks.hierarchy.taxonomy_tables import PARENT, column_like, from_table

NESTED_TYPES = (".json", ".yaml", ".yml")
CHILDREN = ("children", "subcategories")
WRAPPERS = ("taxonomy", "categories", "labels", "classes", "nodes", "tree", "items", "data", *CHILDREN)
ABOUT_THE_FILE = ("version", "description", "date", "language", "meta", "metadata", "$schema")


class _Loader(yaml.BaseLoader):
    """Guesses no type, so that `No`, `007` and `1.10` stay names. Only a value may be null."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        def value(item: yaml.Node) -> Any:
            is_null = isinstance(item, yaml.ScalarNode) and not item.style and item.value in ("", "~", "null")
            return None if is_null else self.construct_object(item, deep)

        return _distinct_keys([(self.construct_scalar(key), value(item)) for key, item in node.value])


def _distinct_keys(pairs: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
    """Parsers keep only the last of two equal keys, which would lose labels."""
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} comes twice")
    return mapping


def from_nested(path: Path, columns: PathColumns) -> Entries:
    tree = _unwrapped(_parsed(path, columns.encoding))
    rows = _as_rows(tree)
    keys = list(dict.fromkeys(key for row in rows for key in row))
    is_flat = not any(isinstance(child, dict) for row in rows for child in _listed(row.get("children")))
    if is_flat and (column_like(keys, PARENT) or (column_like(keys, ["l(vl|evel)?1"]) and isinstance(tree, list))):
        return from_table(Table(str(path), keys, ((f"item {n}", row) for n, row in enumerate(rows, 1))), columns)
    if isinstance(tree, dict) and "name" not in tree:
        for name, value in tree.items():
            if isinstance(value, str) and value != name and value in tree:
                raise UserError(
                    f"{path}: {value!r} may be the parent of {name!r}, or its description. "
                    f"Make it an object with the key parent, or with the key description."
                )
    return _below(path, tree, ())


def _parsed(path: Path, encoding: str | None) -> Any:
    text, is_json = read_text(path, encoding, MAX_JSON_ARRAY), file_type(path) == ".json"
    try:
        return json.loads(text, object_pairs_hook=_distinct_keys) if is_json else yaml.load(text, _Loader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: not valid {'JSON' if is_json else 'YAML'}: {' '.join(str(error).split())}") from error


def _unwrapped(tree: Any) -> Any:
    """Such as {"version": 2, "categories": [...]}."""
    if not isinstance(tree, dict):
        return tree
    keys = [key for key, value in tree.items() if key not in ABOUT_THE_FILE or isinstance(value, list)]
    is_wrapper = len(keys) == 1 and keys[0] in WRAPPERS and isinstance(tree[keys[0]], list | dict)
    return _unwrapped(tree[keys[0]]) if is_wrapper else tree


def _as_rows(tree: Any) -> list[dict[str, Any]]:
    """The objects of a list, or those that are kept under their ids or names. Empty unless they are a table's rows."""
    if isinstance(tree, list):
        return tree if all(isinstance(row, dict) for row in tree) else []
    if not isinstance(tree, dict) or not all(isinstance(row, dict | None) for row in tree.values()):
        return []
    rows = [{"id" if _name_in(row or {}) else "name": key, **(row or {})} for key, row in tree.items()]
    # Else a key such as Parent is itself a label.
    points_to_others = any(str(row.get(column_like(list(row), PARENT))) in tree for row in rows)
    return rows if points_to_others else []


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _name_in(node: dict[str, Any]) -> str | None:
    """The name of an object that is one node, and not a mapping from names."""
    is_node = any(key in node for key in (*CHILDREN, "id")) and "path" not in node
    keys = ("name", "label", "title", "text") if is_node else ("name",)
    return next((node[key] for key in keys if isinstance(node.get(key), str)), None)


def _below(path: Path, value: Any, above: tuple[str, ...]) -> Entries:
    """Objects from names to what is below them or to a description; lists of names, of paths or of nodes."""
    place = f"under {' > '.join(above)}" if above else "top level"
    if len(above) > MAX_DEPTH:
        raise UserError(f"{path}: the taxonomy is deeper than {MAX_DEPTH} levels")
    if isinstance(value, dict) and (name := _name_in(value)) is not None:
        here = above if not above and name_key(name) == "root" else (*above, name)
        if unknown := [key for key, item in value.items() if key not in CHILDREN and isinstance(item, list | dict)]:
            raise UserError(f"{path}, {place}: {name!r} has {unknown[0]!r}; what is below it goes in 'children'")
        yield place, list(here), value.get("description")
        for key in CHILDREN:
            yield from _below(path, value.get(key), here)
    elif isinstance(value, dict) and "path" in value:
        yield place, value["path"], value.get("description")
    elif isinstance(value, dict):
        for name, item in value.items():
            if above and name == "description" and isinstance(item, str):
                yield place, list(above), item
            elif above and name in CHILDREN and isinstance(item, list | dict):
                yield from _below(path, item, above)
            elif name == "id" and isinstance(item, str | int):
                if not above:
                    raise UserError(f"{path}, {place}: the object with the id {item!r} needs the key 'name'")
            elif item is None or isinstance(item, str):
                yield place, [*above, name] if above else name, item
            else:
                yield place, [*above, name], ""
                yield from _below(path, item, (*above, name))
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, dict):
                yield from _below(path, item, above)
            else:
                yield place, [*above, *item] if isinstance(item, list) else [*above, item] if above else item, ""
    elif value is not None:
        raise UserError(f"{path}, {place}: expected an object or a list, not {str(value)[:60]}")
