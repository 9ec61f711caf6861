"""Taxonomy files in every form."""

import json
import random

import pytest

from headzoo import UserError
from headzoo.models.runtime.names import with_ancestors
from headzoo.tasks.hierarchy.reader import PathColumns
from headzoo.tasks.hierarchy.taxonomy_file import read_taxonomy


def read(folder, name, content):
    (folder / name).write_text(content, encoding="utf-8-sig", newline="\r\n")
    return read_taxonomy(str(folder / name), PathColumns())


def random_tree(seed):
    chance, nodes = random.Random(seed), [()]
    for number in range(15):
        nodes.append((*chance.choice(nodes), chance.choice(["007", "NA", "婚姻", "a b/c"]) + str(number)))
    return sorted(nodes[1:])


def children(nodes, parent):
    return [node for node in nodes if node[:-1] == parent]


def nested(nodes, parent=()):
    return {node[-1]: nested(nodes, node) for node in children(nodes, parent)}


def named(nodes, parent=()):
    return [{"name": node[-1], "children": named(nodes, node)} for node in children(nodes, parent)]


def families(nodes):
    rows = ([(parent or ["Root"])[-1], *(n[-1] for n in children(nodes, parent))] for parent in [(), *nodes])
    return "\n".join("\t".join(row) for row in rows if len(row) > 1)


def levels(nodes, separator):
    rows = [[f"l{n}" for n in range(1, 16)], *([*node, *[""] * (15 - len(node))] for node in nodes)]
    return "\n".join(map(separator.join, rows))


FORMS = {
    "tabs.txt": lambda nodes: "\n".join("\t" * (len(node) - 1) + node[-1] for node in nodes),
    "bullets.md": lambda nodes: "\n\n".join("  " * (len(node) - 1) + f"- {node[-1]}" for node in nodes),
    "paths.txt": lambda nodes: "\n".join(map(" > ".join, nodes)),
    "a.taxonomy": families,
    "levels.csv": lambda nodes: levels(nodes, ","),
    "levels.tsv": lambda nodes: levels(nodes, "\t"),
    "edges.csv": lambda nodes: "Child,Parent\n" + "\n".join(f"{n[-1]},{''.join(n[-2:-1])}" for n in nodes),
    "nested.json": lambda nodes: json.dumps(nested(nodes)),
    "named.json": lambda nodes: json.dumps({"name": "root", "children": named(nodes)}),
    "lists.json": json.dumps,
    "rows.jsonl": lambda nodes: "\n".join(json.dumps({"path": node}) for node in nodes),
}


@pytest.mark.parametrize("name", FORMS)
def test_any_tree_reads_back_from_any_form(name, tmp_path):
    for seed in range(10):
        nodes = random_tree(seed)
        assert set(with_ancestors(read(tmp_path, name, FORMS[name](nodes)))) == set(nodes)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "A\n\tb\tsome words\n"),
        ("a.csv", "path,description\nA > b,some words\n"),
        ("a.tsv", "parent\tchild\tdescription\nA\tb\tsome words\n"),
        ("a.json", '{"A": {"b": "some words"}}'),
        ("a.json", '{"A": {"b": {"description": "some words"}}}'),
        ("a.json", '[{"name": "A", "children": [{"name": "b", "description": "some words"}]}]'),
        ("a.json", '[{"path": ["A", "b"], "description": "some words"}]'),
    ],
)
def test_descriptions(name, content, tmp_path):
    assert {path: text for path, text in read(tmp_path, name, content).items() if text} == {("A", "b"): "some words"}


def test_a_name_under_two_parents_is_two_labels(tmp_path):
    assert {("A", "Other"), ("B", "Other")} < set(read(tmp_path, "a.txt", "A\tOther\nB\tOther\n"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "has no labels"),
        ("a.txt", "A\tB\nB\tC\nC\tB\n", "line 3: a cycle: 'B' is below itself"),
        ("a.txt", "A\tB\nC\tD\nD\tC\n", "line 2: a cycle"),
        ("a.txt", "A\n    b\n  c\n", "line 3: the indent matches no line above it"),
        ("a.csv", "l1,l2,l3\nA,,c\n", "line 2: a gap"),
        ("a.json", "{", "not valid JSON"),
        ("a.json", '{"A": 3}', "under A: expected an object or a list"),
        ("a.json", '{"name": "A", "nodes": []}', "goes in 'children'"),
        ("a.txt", "\n".join(f"n{n}\tn{n + 1}" for n in range(2000)), "the limit is 64"),
    ],
    ids=range(9),
)
def test_a_bad_taxonomy_is_named_with_its_cause(name, content, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


@pytest.mark.parametrize("name", FORMS)
def test_a_damaged_file_reads_or_gives_our_own_error(name, tmp_path):
    chance, outcomes = random.Random(name), set()
    for seed in range(60):
        letters = list(FORMS[name](random_tree(seed)))
        for _ in range(3):
            letters[chance.randrange(len(letters))] = chance.choice(["", "\t", "\n", " ", '"', "[", "{", ",", "0"])
        try:
            outcomes.add(type(read(tmp_path, name, "".join(letters))))
        except UserError as error:
            outcomes.add(name in str(error))
    assert outcomes <= {dict, True}
