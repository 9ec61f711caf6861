"""Taxonomy files in every form."""

import json
import logging
import random

import openpyxl
import pytest
import yaml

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


def with_ids(nodes):
    """Children first, as a database may give them."""
    ids = {node: number for number, node in enumerate(nodes, 1)}
    return [{"id": ids[node], "name": node[-1], "parentId": ids.get(node[:-1])} for node in reversed(nodes)]


def id_table(nodes, separator, no_parent):
    rows = ([row["id"], row["parentId"] or no_parent, row["name"]] for row in with_ids(nodes))
    return "\n".join(separator.join(map(str, row)) for row in [["Category ID", "Parent", "Title"], *rows])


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
    "google.txt": lambda nodes: "# Version: 1\n" + "\n".join(f"{n} - {' > '.join(p)}" for n, p in enumerate(nodes)),
    "paths.tsv": lambda nodes: "\n".join(map("\t".join, nodes)),
    "ids.csv": lambda nodes: id_table(nodes, ";", "NULL"),
    "ids.tsv": lambda nodes: id_table(nodes, "\t", "0"),
    "ids.json": lambda nodes: json.dumps({"version": 2, "categories": with_ids(nodes)}),
    "by_id.json": lambda nodes: json.dumps({row.pop("id"): row for row in with_ids(nodes)}),
    "ids.jsonl": lambda nodes: "\n".join(map(json.dumps, with_ids(nodes))),
    "nested.yaml": lambda nodes: yaml.dump(nested(nodes), allow_unicode=True),
    "named.yml": lambda nodes: yaml.dump(named(nodes)),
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
        ("a.txt", "A > b\tsome words\nA > c\n"),
        ("a.txt", "7\tA > b\tsome words\n"),
        ("a.tsv", "# by id\nid\tname\tparent_id\tdescription\n1\tA\n2\tb\t1\tsome words\n"),
        ("a.yaml", "A:\n  - b: some words\n  - c\n"),
        ("a.json", '{"A > b": "some words"}'),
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


@pytest.mark.parametrize(
    ("name", "content", "paths"),
    [
        ("a.txt", "#v2\nA > b\n# more\nC\n", ["A > b", "C"]),
        ("a.txt", "#love\n#fun\n", ["#love", "#fun"]),
        ("a.txt", "1 - Poor\n2 - Good\n", ["1 - Poor", "2 - Good"]),
        ("a.txt", "1 - A > b\n1 - A > c\n", ["1 - A > b", "1 - A > c"]),
        ("a.txt", "gid://shop/ap   : A\ngid://shop/ap-1 : A > b\n", ["A", "A > b"]),
        ("a.txt", "A:\n  - b\n", ["A", "A > b"]),
        ("a.txt", "A\n├── b\n│   └── c\n└── d\n", ["A", "A > b", "A > b > c", "A > d"]),
        ("a.txt", "5\tA\n6\tA\tb\n", ["A", "A > b"]),
        ("a.txt", "A\xa0>\xa0b\n", ["A > b"]),
        ("a.txt", "id;name;parent\n1;A;\n2;b;1\n", ["A", "A > b"]),
        ("a.tsv", "Our labels\nl1\tl2\nA\tb\n", ["A > b"]),
        ("a.tsv", '"A"\t"b"\t"c"\n"A"\t"b"\t"d"\n', ["A > b > c", "A > b > d"]),
        ("a.md", "# Our labels\n- A\n  - b\n", ["A", "A > b"]),
        ("a.csv", "5,A,,\n6,A,b,c\n", ["A", "A > b > c"]),
        ("a.csv", "Category,Sub-category\nA,b\n", ["A > b"]),
        ("a.csv", "id,name\n1,A\n", ["A"]),
        ("a.csv", "id,parent,child\n1,,A\n2,1,b\n", ["A", "A > b"]),
        ("a.csv", "id,parent_id,name\n1,1,A\n2,1,A\n", ["A", "A > A"]),
        ("a.csv", "code,parent\nA,\nA1,A\n", ["A", "A > A1"]),
        ("a.json", '[{"id": 1, "name": "A", "parent": null}, {"id": 2, "name": "b", "parent": "A"}]', ["A", "A > b"]),
        ("a.json", '{"A": {"parent": null}, "b": {"parent": "A"}}', ["A", "A > b"]),
        ("a.json", '{"Family": {"Parent": ["a"]}}', ["Family", "Family > Parent", "Family > Parent > a"]),
        ("a.json", '[{"id": "x", "label": "A", "children": [{"id": "y", "label": "b"}]}]', ["A", "A > b"]),
        ("a.yaml", "No:\n  - 1.10\n  - 007\nnull:\n", ["No", "No > 1.10", "No > 007", "null"]),
        ("a.yaml", "labels:\n  A:\n    children: [b]\n", ["A", "A > b"]),
    ],
)
def test_ids_comments_and_syntax_are_no_labels(name, content, paths, tmp_path):
    assert list(map(" > ".join, read(tmp_path, name, content))) == paths


def test_a_sheet_with_merged_parents(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Level 1", "Level 2"], ["A", "b"], [None, "c"]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "a.xlsx")
    assert list(read_taxonomy(str(tmp_path / "a.xlsx"), PathColumns())) == [("A", "b"), ("A", "c")]


@pytest.mark.parametrize(
    ("content", "header", "labels"),
    [
        ("A\tb\tc\nA\td\n", "l1\tl2\tl3", {("A", "b", "c"): "", ("A", "d"): ""}),
        ("A\tsome words\n", "path\tdescription", {("A",): "some words"}),
        ("A\tsome words\n", "parent\tchild", {("A",): "", ("A", "some words"): ""}),
    ],
)
def test_where_two_readings_fit_a_header_chooses(content, header, labels, tmp_path):
    with pytest.raises(UserError, match=r"may .*, or .*dd a first line"):
        read(tmp_path, "a.txt", content)
    assert read(tmp_path, "a.txt", f"{header}\n{content}") == labels


def test_one_line_for_each_parent_is_read_as_children_and_says_so(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("headzoo"), "propagate", True)
    assert list(read(tmp_path, "a.txt", "A\tb\tc\n")) == [("A",), ("A", "b"), ("A", "c")]
    assert "may be a path, or a parent and its children" in caplog.text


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
        ("a.csv", "id,name,parent_id\n1,A,\n2,b,9\n", "line 3: no label has the id '9'"),
        ("a.csv", "id,name,parent_id\n1,A,\n1,B,\n", "line 3: the id '1' is also that of 'A'"),
        ("a.csv", "id,name,parent_id\n1,A,2\n2,B,1\n", "line 2: a cycle"),
        ("a.csv", "id,name,parent\n1,2,\n2,1,\n3,c,1\n", "may hold ids or names"),
        ("a.csv", "id,parent_id,wording\n1,,A\n", "which column has the labels' names"),
        ("a.csv", "1,A,\n2,b,1\n", "Its header must name columns"),
        ("a.txt", "1\tA\n2\tb\t1\n", "may be ids or labels"),
        ("a.md", "# A\n- b\n# C\n- d\n", "line 3: this # line may be a comment, or a label"),
        ("a.json", '{"A": null, "b": "A"}', "may be the parent of 'b', or its description"),
        ("a.yaml", "A: [b]\nA: [c]\n", "'A' comes twice"),
        ("a.yaml", "A: [b\n", "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_taxonomy_is_named_with_its_cause(name, content, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


@pytest.mark.parametrize("name", FORMS)
def test_a_damaged_file_reads_or_gives_our_own_error(name, tmp_path):
    chance, outcomes = random.Random(name), set()
    for seed in range(30):
        letters = list(FORMS[name](random_tree(seed)))
        for _ in range(3):
            letters[chance.randrange(len(letters))] = chance.choice(["", "\t", "\n", " ", '"', "[", "{", ",", "0"])
        try:
            outcomes.add(type(read(tmp_path, name, "".join(letters))))
        except UserError as error:
            outcomes.add(name in str(error))
    assert outcomes <= {dict, True}
