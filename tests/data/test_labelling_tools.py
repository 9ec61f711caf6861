"""The files that labelling tools write, as ordinary rows."""

import json

import pandas as pd
import pytest

from headzoo import UserError
from headzoo.data.formats.base import Tags
from headzoo.data.tables import open_table
from headzoo.splits.rows import labelled_rows
from headzoo.tasks import TASKS

TEXT = "Ana left Lyon"
SPANS = [{"start": 0, "end": 3, "label": "PER"}, {"start": 9, "end": 13, "label": "LOC"}]
TRIPLES = [list(span.values()) for span in SPANS]
MARKED = [{"start": start, "end": end, "text": TEXT[start:end], "labels": [kind]} for start, end, kind in TRIPLES]
OFFSETS = [{"start_offset": start, "end_offset": end, "label": kind} for start, end, kind in TRIPLES]
TOKENS = [{"id": 0, "start": 0, "end": 3}]


@pytest.fixture
def write(tmp_path):
    def write(name, records):
        file = tmp_path / name
        if name.endswith(".csv"):
            cells = [{k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in r.items()} for r in records]
            pd.DataFrame(cells, dtype=object).to_csv(file, index=False)
        elif name.endswith(".json"):
            file.write_text(json.dumps(records, indent=1))
        else:
            file.write_text("\n".join(map(json.dumps, records)) if name.endswith(".jsonl") else records)
        return str(file)

    return write


def annotation(flags=None, **controls):
    results = [{"from_name": name, "value": value} for name, values in controls.items() for value in values]
    return {"result": [*results, {"type": "relation", "from_id": "a", "to_id": "b"}], **(flags or {})}


def task(*annotations, field="text"):
    return {"id": 1, "data": {field: TEXT}, "annotations": list(annotations), "predictions": []}


def flat(number, **controls):
    return {"text": TEXT, "id": number, **controls, "annotator": 1, "annotation_id": 7, "lead_time": 1.5}


def labels(source):
    """Tags are given as sets, to tell them from plain lists."""
    cells = [row.get("label") for _, row in open_table(source, "data").rows]
    return [set(cell) if isinstance(cell, Tags) else cell for cell in cells]


def targets(file, task="ner", **options):
    reader = TASKS[task].reader
    columns = reader.columns_class(**options)
    return [row["target"] for row in labelled_rows(reader, reader.open(file, file, columns), columns)]


def entities(file):
    return [[[e["start"], e["end"], e["type"]] for e in target["entities"]] for target in targets(file)]


def input_texts(file, task="ner"):
    reader = TASKS[task].reader
    return [reader.input_text(value) for value, _ in reader.read_inputs([file], reader.columns_class(), [])]


ENTITY_FILES = {
    "studio.json": [task(annotation(label=MARKED)), task(annotation())],
    "studio_names.json": [task(annotation(marks=MARKED), field="body"), task(annotation(), field="body")],
    "studio_mixed.json": [task(annotation(label=MARKED, mood=[{"choices": ["sad"]}])), task(annotation())],
    "studio_two.json": [task(annotation(label=MARKED[:1], places=MARKED[1:])), task(annotation())],
    "studio_min.json": [flat(1, marks=MARKED), flat(2)],
    "studio.csv": [flat(1, label=MARKED), flat(2)],
    "doccano.jsonl": [{"id": 1, "text": TEXT, "label": spans, "Comments": []} for spans in (TRIPLES, [])],
    "doccano_data.jsonl": [{"id": 1, "data": TEXT, "label": spans} for spans in (TRIPLES, [])],
    "doccano_relations.jsonl": [{"text": TEXT, "entities": spans, "relations": []} for spans in (OFFSETS, [])],
    "doccano_intents.jsonl": [{"text": TEXT, "cats": ["trip"], "entities": spans} for spans in (TRIPLES, [])],
    "doccano_oldest.jsonl": [{"text": TEXT, "annotations": spans, "meta": {}} for spans in (OFFSETS, [])],
    "prodigy.jsonl": [
        {"text": TEXT, "spans": [*SPANS, {"start": 4, "end": 8, "label": "X", "answer": "reject"}], "answer": "accept"},
        {"text": TEXT, "tokens": TOKENS, "answer": "accept"},
    ],
    "spacy.json": [[TEXT, {"entities": spans}] for spans in (TRIPLES, [])],
    "spacy.jsonl": [[TEXT, {"entities": spans, "cats": {"trip": 1}}] for spans in (TRIPLES, [])],
    "spacy_docs.jsonl": [{"text": TEXT, "ents": spans, "tokens": TOKENS, "spans": {}} for spans in (SPANS, [])],
    "spacy_groups.jsonl": [{"text": TEXT, "spans": {"sc": spans}, "tokens": TOKENS} for spans in (SPANS, [])],
    "annotator.jsonl": [{"classes": [], "annotations": [[TEXT, {"entities": spans}] for spans in (TRIPLES, [])]}],
    "gliner.json": [{"tokenized_text": TEXT.split(), "ner": spans} for spans in ([[0, 0, "PER"], [2, 2, "LOC"]], [])],
}


@pytest.mark.parametrize("name", ENTITY_FILES)
def test_each_tool_gives_the_same_entities_and_inputs(name, write):
    file = write(name, ENTITY_FILES[name])
    assert entities(file) == [TRIPLES, []]
    assert input_texts(file) == [TEXT, TEXT]


CHOSEN = (["a", "b"], ["b"], [])
CLASS_FILES = {
    "studio.json": [task(annotation(topic=[{"choices": names}] if names else [])) for names in CHOSEN],
    "studio_min.json": [flat(1, topic={"choices": ["a", "b"]}), flat(2, topic="b"), flat(3)],
    "studio.csv": [flat(1, topic={"choices": ["a", "b"]}), flat(2, topic="b"), flat(3)],
    "prodigy.jsonl": [{"text": TEXT, "accept": names, "answer": "accept"} for names in CHOSEN],
    "spacy.jsonl": [{"text": TEXT, "cats": {name: 0.5 if name in names else 0.4 for name in "ab"}} for names in CHOSEN],
    "spacy.json": [[TEXT, {"cats": {name: name in names for name in "ab"}}] for names in CHOSEN],
    "doccano.jsonl": [{"text": TEXT, "cats": names, "entities": []} for names in CHOSEN],
    "doccano_oldest.jsonl": [{"text": TEXT, "annotations": [{"label": name} for name in names]} for names in CHOSEN],
}


@pytest.mark.parametrize("name", CLASS_FILES)
def test_each_tool_gives_the_same_classes(name, write):
    file = write(name, CLASS_FILES[name])
    assert labels(file) == [{"a", "b"}, {"b"}, set()]
    assert input_texts(file, "hierarchy") == [TEXT] * 3


@pytest.mark.parametrize(
    ("value", "task_name", "target"),
    [({"taxonomy": [["a", "b"], ["c"]]}, "hierarchy", [["a", "b"], ["c"]]), ({"rating": 4}, "rating", 4)],
)
@pytest.mark.parametrize("name", ["full.json", "min.json", "a.csv"])
def test_label_studio_has_paths_and_ratings(name, value, task_name, target, write):
    record = task(annotation(mine=[value])) if name == "full.json" else flat(1, mine=[value])
    file = write(name, [record])
    assert targets(file, task_name) == targets(file, task_name, label_columns=["mine"]) == [target]


def test_label_studio_goes_by_ground_truth_then_by_majority_and_counts_the_rest(write, caplog):
    def rated(stars, **flags):
        return annotation(flags, stars=[{"rating": stars}])

    cancelled = rated(5, was_cancelled=True)
    tasks = [
        task(rated(1), rated(2), rated(2)),
        task(rated(1), rated(1), rated(3, ground_truth=True)),
        task(cancelled, rated(4)),
        task(rated(1), rated(2)),
        task(cancelled),
        task(),
    ]
    file = write("a.json", tasks)
    assert targets(file, "rating") == [2, 3, 4]
    assert "3 rows that have no label (row 4 has annotations that disagree, row 5 is cancelled, row 6)" in caplog.text
    assert len(input_texts(file, "rating")) == 6


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_a_flat_export_has_each_task_once(name, write):
    records = [flat(number, mood=mood) for number, mood in zip("111223", "abbabc", strict=True)]
    file = write(name, [*records, {"text": TEXT, "id": "4"}])
    assert labels(file) == ["b", None, None, None, None, "c", None]


def test_with_several_controls_each_is_a_column(write):
    file = write("a.json", [task(annotation(speed=[{"rating": 2}], taste=[{"rating": 5}]))])
    with pytest.raises(UserError, match=r"'speed', 'taste'\. Choose with --label_columns"):
        targets(file, "rating")
    assert targets(file, "rating", label_columns=["taste"]) == [5]


def test_no_choice_is_no_label_where_only_one_can_be_chosen(write):
    assert labels(write("a.json", [task(annotation(mood=[{"choices": ["a"]}])), task(annotation())])) == [{"a"}, None]
    assert labels(write("a.jsonl", [{"accept": names, "answer": "accept"} for names in ([1], [])])) == [{"1"}, None]


def test_prodigy_leaves_out_and_counts_what_is_not_accepted_but_predicts_it(write, caplog):
    records = [{"text": TEXT, "spans": SPANS, "answer": answer} for answer in ("reject", "accept", "ignore")]
    file = write("a.jsonl", records)
    assert entities(file) == entities(pd.DataFrame(records)) == [TRIPLES]
    assert "left out 2 rows that have no label (line 1 is rejected, line 3 is ignored)" in caplog.text
    assert input_texts(file) == [TEXT] * 3


def test_prodigy_rejecting_the_only_label_is_the_other_class(write):
    def judged(*pairs):
        return labels(write("a.jsonl", [{"text": TEXT, "label": label, "answer": answer} for label, answer in pairs]))

    assert judged(("a", "accept"), ("a", "reject"), ("a", "ignore")) == [{"a"}, set(), None]
    assert judged(("a", "accept"), ("b", "reject")) == ["a", None]


@pytest.mark.parametrize("name", ["a.txt", "cooking.train", "a.tsv"])
def test_fasttext_labels_are_no_part_of_the_text(name, write):
    file = write(name, "__label__a __label__b one, two\n__label__2 , three\nfour __label__a\nfive\n")
    assert labels(file) == [{"a", "b"}, {"2"}, {"a"}, None]
    assert input_texts(file, "hierarchy") == ["one, two", "three", "four", "five"]


@pytest.mark.parametrize(
    "row",
    [
        {"text": TEXT, "label": "a", "answer": "Lyon"},
        {"review": TEXT, "data": "2020-01-01", "label": "a"},
        {"sentence": TEXT, "data": {"source": "web"}, "label": "a"},
        {"text": TEXT, "label": "a", "annotations": ["b"], "annotator": 1},
    ],
)
def test_an_ordinary_row_is_left_as_it_is(row, write):
    assert [row for _, row in open_table(write("a.jsonl", [row]), "data").rows] == [row]


def test_a_record_that_breaks_its_format_is_named(write):
    with pytest.raises(UserError, match=r"a.json, row 2: the file is Label Studio's JSON, .* \(no key 'result'\)"):
        labels(write("a.json", [task(annotation()), task({"id": 3})]))
