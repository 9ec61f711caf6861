"""The shapes that corpora of entities come in: the CoNLL family, one word a row, UTF-16 offsets, nested spans."""

import json
import logging

import pandas as pd
import pytest

from headzoo import UserError
from headzoo.models.specs.entities import EntitySpec
from headzoo.splits.rows import labelled_rows
from headzoo.tasks import TASKS

NER = TASKS["ner_features"]
WORDS = [["Ana", "Ruiz", "left", "New", "Lyon", "in", "2020", "."], ["#", "Bo", "is", "not", "here"], ["It", "rains"]]
TAGS = [["B-PER", "I-PER", "O", "B-LOC", "I-LOC", "O", "O", "O"], ["O", "B-PER", "O", "O", "O"], ["O", "O"]]
ENTITIES = [[("Ana Ruiz", "PER"), ("New Lyon", "LOC")], [("Bo", "PER")], []]


def corpus(line, above="", between="\n"):
    """`line` is a format with the sentence's number, the word's number, the word, and several spellings of its tag."""

    def word_line(s, n, word, tag):
        spellings = {
            "io": tag[2:] or "O",
            "reversed": f"{tag[2:]}_{tag[0]}".lstrip("_"),
            "dashed": tag if tag != "O" else "_",
            "inner": "B-CITY" if word == "Lyon" else "O",
            "chunk": "B-NP" if tag != "O" else "O" if n % 2 else "B-VP",
            "misc": "_" if tag == "O" else f"SpaceAfter=No|NE={tag}",
            "once": f"Sentence: {s}" if n == 1 else "",
        }
        return line.format(s=s, n=n, word=word, tag=tag, **spellings) + "\n"

    sentences = enumerate(zip(WORDS, TAGS, strict=True))
    return between.join(
        above + "".join(word_line(s, n, *pair) for n, pair in enumerate(zip(*sentence, strict=True), 1))
        for s, sentence in sentences
    )


@pytest.fixture
def write(tmp_path):
    def write(content, name="a.txt"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return str(tmp_path / name)

    return write


def rows(source, **options):
    columns = NER.reader.columns_class(**options)
    return list(labelled_rows(NER.reader, NER.reader.open(source, "data", columns), columns))


def entities(source, **options):
    targets = [row["target"] for row in rows(source, **options)]
    return [[(NER.reader.input_text(t)[e["start"] : e["end"]], e["type"]) for e in t["entities"]] for t in targets]


def inputs(file):
    return [value for value, _ in NER.reader.read_inputs([file], NER.reader.columns_class(), [])]


FILES = {
    "numbered.txt": corpus("{n} {word} NN {chunk} {tag}"),
    "chunks.txt": corpus("{word} NN {chunk} {tag}"),
    "germeval.tsv": corpus("{n}\t{word}\t{tag}\t{inner}", above="#\texample.org\t[2020-01-01]\t\n"),
    "uner.iob2": corpus("{n}\t{word}\t{tag}\t-\tme", above="# sent_id = 1\n# text = Plan O\n"),
    "sparse.conllu": corpus("{n}\t{word}\t_\tNOUN\t_\t_\t0\troot\t_\t{misc}", above="1-2\tdel" + "\t_" * 8 + "\n"),
    "named": corpus("{n}\t{word}" + "\t_" * 7 + "\tname={tag}"),
    "outer_first.conll": corpus("{word}\t{tag}\t{inner}"),
    "outer_last.conll": corpus("{word} {inner} {tag}"),
    "multiconer.conll": corpus("{word} _ _ {tag}", above="# id 5f\tdomain=en\n"),
    "wikiann": corpus("zh-yue:{word}\t{tag}"),
    "io.txt": corpus("{word}\t{io}"),
    "reversed.txt": corpus("{word} {reversed}"),
    "dashed.txt": corpus("{word}\t{dashed}"),
    "tag_first.bio": corpus("{tag}\t{word}"),
    "io_first.bio": corpus("{io}\t{word}"),
    "io_numbered.txt": corpus("{n} {word} {io} x"),
    "misnumbered.tsv": corpus("{n}\t{word}\t{tag}").replace("3\tleft", "?\tleft"),
    "commented.txt": corpus("{word} {tag}", above="# newdoc\n# Made up by me\n"),
    "word_ids.txt": corpus("s{s}_{n}\t{word}\t{tag}"),
    "word_last.txt": corpus("{n}\t{tag}\t{word}"),
    "ids.txt": corpus("doc{s}\t{n}\t{word}\t{tag}"),
    "ids_alone.tsv": corpus("{s}\t{word}\t{tag}", between=""),
    "numbers_alone.tsv": corpus("{n}\t{word}\t{tag}", between=""),
    "header.tsv": "Token\tNER\n" + corpus("{word}\t{tag}"),
    "by_id.csv": "sentence_id,words,labels\n" + corpus("{s},{word},{tag}", between=""),
    "by_id.txt": "sent_idx\ttoken_id\ttoken\ttag\n" + corpus("{s}\t{n}\t{word}\t{io}", between=""),
    "first_row.csv": "Sentence #,Word,POS,Tag\n" + corpus("{once},{word},NN,{tag}", between=""),
    "other_id.csv": "id;tweet_id;text;label\n" + corpus("{s}{n};{s};{word};{tag}", between=""),
    "empty_rows.csv": "word,tag\n" + corpus("{word},{tag}", between=",\n"),
    "by_id.jsonl": corpus('{{"doc_id": 1, "sentence": {s}, "token": "{word}", "ner_tag": "{tag}"}}', between=""),
}


@pytest.mark.parametrize("name", FILES)
def test_each_shape_gives_the_words_and_their_outer_entities(name, write):
    file = write(FILES[name], name)
    assert entities(file) == ENTITIES
    assert [row["input"]["words"] for row in rows(file)] == [value["words"] for value in inputs(file)] == WORDS


@pytest.mark.parametrize(
    ("name", "pos"),
    [("numbered.txt", "NN"), ("sparse.conllu", "NOUN"), ("first_row.csv", "NN"), ("germeval.tsv", None)],
)
def test_parts_of_speech_are_found_too(name, pos, write):
    assert inputs(write(FILES[name], name))[2]["pos"] == (pos and [pos, pos])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conllu", corpus("{n}\t{word}" + "\t_" * 8, above="# sent_id = 1\n")),
        ("a.csv", "sentence_id,word\n" + corpus("{s},{word}", between="")),
    ],
)
def test_words_without_tags_can_be_predicted(name, content, write):
    assert [value["words"] for value in inputs(write(content, name))] == WORDS


@pytest.mark.parametrize(
    "lines",
    [["O gato dorme", "O rato foge", "", "A casa caiu"], ["Plan O", "It rains here", "So it does"], ["a", "b", "O"]],
)
def test_lines_of_text_are_not_taken_for_conll(lines, write):
    assert [value["text"] for value in inputs(write("\n".join(lines)))] == lines


@pytest.mark.parametrize(
    ("content", "words", "found"),
    [
        ("北0\tB-LOC\n京1\tI-LOC\n10\tO\n号12\tO\n", ["北", "京", "1", "号"], ("北 京", "LOC")),
        ("A4\tB-ROAD\nB52\tO\n", ["A4", "B52"], ("A4", "ROAD")),
        ("re:x O\nAna B-PER\n", ["re:x", "Ana"], ("Ana", "PER")),
        ("北 B-LOC\n  O\n好 O\n", ["北", " ", "好"], ("北", "LOC")),
        ("北\tB-LOC\n \tO\n好\tO\n", ["北", " ", "好"], ("北", "LOC")),
        ("Ny -X- _ B-Home town\nLund -X- _ I-Home town\n. -X- _ O\n", ["Ny", "Lund", "."], ("Ny Lund", "Home town")),
        ("Ny\tB-Home town\nis\tO\n", ["Ny", "is"], ("Ny", "Home town")),
        ("p53 B\nwas O\ncut O\n\nit O\n", ["p53", "was", "cut"], ("p53", "ENTITY")),
    ],
)
def test_odd_words_and_types(content, words, found, write):
    file = write(content)
    assert (rows(file)[0]["input"]["words"], entities(file)[0]) == (words, [found])


def test_lists_may_have_tags_without_prefixes():
    tags = [[tag[2:] or "O" for tag in row] for row in TAGS]
    assert entities(pd.DataFrame({"tokens": WORDS, "tags": tags})) == ENTITIES


def test_two_columns_that_could_be_the_outer_one_are_named_and_either_can_be_chosen(write):
    file = write("Ana B-PER B-Artist\nsings O O\nwell O O\n")
    with pytest.raises(UserError, match="Add --label_columns column_2 or --label_columns column_3"):
        rows(file)
    assert entities(file, label_columns=["column_2"]) == [[("Ana", "PER")]]
    assert entities(file, label_columns=["column_3"]) == [[("Ana", "Artist")]]
    assert len(inputs(file)) == 1
    named = write("word\tner\tfine\nAna\tB-PER\tB-Artist\n\nNo\tO\tO\n")
    assert entities(named, label_columns=["fine"]) == [[("Ana", "Artist")], []]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "word,tag\n" + corpus("{word},{tag}", between=""), "Add a column named sentence_id"),
        ("a.csv", "sentence_id,word,tag\n0,a,O\n0,b,\n0,c,O\n", "line 3: the word has no tag"),
        ("a.csv", "sentence_id,word,tag\n0,a,B-A\n0,b,O\n0,c,X\n", "line 4: 'X' is not a tag"),
        ("a.conllu", corpus("{n}\t{word}" + "\t_" * 8), "no column holds tags"),
        ("a.txt", "a O\nb O\nc B-A d O\n", "line 3: 4 columns, but line 1 has 2"),
    ],
)
def test_a_fault_is_named(name, content, message, write):
    with pytest.raises(UserError, match=message):
        rows(write(content, name))


@pytest.mark.parametrize(
    ("text", "span", "word"),
    [
        ("🎉 Ana sings", [2, 5, "A"], "Ana"),
        ("🎉 Ana sings", [3, 6, "A"], "Ana"),
        ("🎉🎉 with Ana", [10, 13, "A"], "Ana"),
        ("🎉北京好", [1, 3, "A"], "北京"),
        ("🎉北京好", {"start": 2, "end": 4, "label": "A", "text": "北京"}, "北京"),
    ],
)
def test_utf16_offsets_are_converted_where_they_alone_fit(text, span, word, write):
    assert entities(write(json.dumps({"text": text, "label": [span]}), "a.jsonl")) == [[(word, "A")]]


def test_the_outer_entities_are_learnt_and_all_are_scored(caplog):
    text, spans = "Bank of New York staff", [[8, 16, "LOC"], [0, 16, "ORG"], [0, 16, "FIRM"], [12, 22, "JOB"]]
    [target] = [row["target"] for row in rows(pd.DataFrame({"text": [text], "spans": [spans]}))]
    with caplog.at_level(logging.WARNING):
        NER.reader.survey([], [target], NER.reader.columns_class())
    assert "3 entities overlap" in caplog.text

    spec = EntitySpec(**NER.labels.fit([target], None))
    [numbers] = NER.labels.encode(spec, [target])
    assert [spec.output_names()[number] for number in numbers] == ["B-FIRM", "I-FIRM", "I-FIRM", "E-FIRM", "O"]

    prediction = {"entities": [{"start": 0, "end": 16, "entity_group": "FIRM", "score": 0.9}]}
    assert [verdict.right for verdict in NER.scorer.verdicts(spec, prediction, target)] == [True, False, False, False]
    [(given, true)] = NER.scorer.metric_rows(spec, [prediction], [target])
    assert (len(given), len(true)) == (1, 4)
    assert NER.scorer.marked(text, prediction, target)[0] == [("", ""), ("Bank of New York", "FIRM"), (" staff", "")]
