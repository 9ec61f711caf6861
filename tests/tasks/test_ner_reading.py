"""CoNLL columns, lists of tags, character spans, and splitting raw text."""

import json
import random

import pandas as pd
import pytest

from headzoo import UserError
from headzoo.models.runtime.words import sentence_starts, word_spans
from headzoo.splits.rows import read_labelled
from headzoo.tasks import TASKS
from headzoo.tasks.ner.conll import conll_block
from headzoo.tasks.ner.splitting import learn_splitting

WORDS = [["Ana", "Muñoz", "vive", "en", "Málaga", "."], ["#", "EFE", "ONU"]]
TAGS = [["B-PER", "I-PER", "O", "O", "B-LOC", "O"], ["O", "B-ORG", "B-ORG"]]
ENTITIES = [[("Ana Muñoz", "PER"), ("Málaga", "LOC")], [("EFE", "ORG"), ("ONU", "ORG")]]
SPANS = [[[0, 9, "PER"], [18, 24, "LOC"]], [[2, 5, "ORG"], [6, 9, "ORG"]]]
TEXTS = list(map(" ".join, WORDS))


def conll(tags=TAGS, line="{} {}\n"):
    return "\n".join("".join(map(line.format, *row)) for row in zip(WORDS, tags, strict=True))


def read(source, task="ner", **options):
    task = TASKS[task]
    columns = task.reader.columns_class(**options)
    return read_labelled(task.reader, task.reader.open(source, "data", columns), columns)


def entities(source):
    return [
        [(TASKS["ner"].reader.input_text(row)[e["start"] : e["end"]], e["type"]) for e in row["entities"]]
        for row in read(source)["target"]
    ]


FILES = {
    "esp.train": conll().encode(),
    "tabs.tsv": conll(line="{}\t{}\t\r\n").encode("utf-8-sig"),
    "latin.txt": conll(line="{}  NC {}\n").encode("latin-1"),
    "wide.csv": conll().encode("utf-16"),
    "eng": ("-DOCSTART- -X- O\n\n" + conll(line="{} NNP I-NP {}\n") + "\n \n").encode(),
    "comments.iob2": ("# sent_id = 1\n# text = Ana\n" + conll()).encode(),
    "iob1": conll([["I-PER", "I-PER", "O", "O", "I-LOC", "O"], ["O", "I-ORG", "B-ORG"]]).encode(),
    "bioes": conll([["B-PER", "E-PER", "O", "O", "S-LOC", "O"], ["O", "S-ORG", "S-ORG"]]).encode(),
    "bilou": conll([["B-PER", "L-per", "o", "O", "U-LOC", "O"], ["O", "U-ORG", "u_ORG"]]).encode(),
}
FRAMES = {
    "lists": {"tokens": WORDS, "ner_tags": TAGS},
    "spaced": {"text": TEXTS, "tags": list(map(" ".join, TAGS))},
    "triples": {"text": TEXTS, "label": SPANS},
    "objects": {"text": TEXTS, "entities": [[{"start": a, "end": b, "label": k} for a, b, k in r] for r in SPANS]},
    "loose": {"text": TEXTS, "spans": [[[17, 25, "LOC"], [0, 10, "PER"], [0, 9, "PER"]], SPANS[1]]},
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_of_conll_gives_the_same_entities(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    assert entities(tmp_path / name) == ENTITIES
    assert [row["words"] for row in read(tmp_path / name)["input"]] == WORDS


@pytest.mark.parametrize("name", FRAMES)
def test_every_form_of_table_gives_the_same_entities(name, tmp_path):
    frame = pd.DataFrame(FRAMES[name])
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    assert entities(frame) == entities(tmp_path / "a.csv") == entities(tmp_path / "a.jsonl") == ENTITIES


def test_context_stays_inside_a_document_and_pos_is_read(tmp_path):
    (file := tmp_path / "a").write_text("a X O\n\nb Y O\n\nc Z B-A\n\n-DOCSTART- O\n\nd X O\n")
    around = [(row["before"], row["after"]) for row in read(file, context_sentences=1)["input"]]
    assert around == [([], ["b"]), (["a"], ["c"]), (["b"], []), ([], [])]
    assert [row["pos"] for row in read(file, "ner_features")["input"]] == [["X"], ["Y"], ["Z"], ["X"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a O\nb O\nc\n", "line 3: 1 columns, but line 1 has 2"),
        ("a O\nb B-A\n\nc PER\n", "line 4: 'PER' is not a tag"),
        ({"tokens": ["a", "b"], "tags": ["O"]}, "line 1: 2 words, but 1 tags"),
        ({"tokens": ["a"], "tags": [3]}, "Numbers need their names"),
        ({"tokens": ["ab", "cd"], "spans": [[0, 1, "A"]]}, "may count characters or words"),
        ({"tokenized_text": ["a", "b"], "ner": [[1, 2, "A"]]}, "line 1: .* but the words are 0 to 1"),
        ({"text": "ab", "spans": [[0, 3, "A"]]}, "outside the text"),
        (
            {"text": "😀 ab c", "spans": [{"start": 5, "end": 6, "label": "A", "text": "ab"}]},
            "offsets count characters",
        ),
        ({"text": "ab", "spans": [[0, 2]]}, "needs a start, an end and a label"),
    ],
)
def test_a_fault_is_named_with_its_line(content, message, tmp_path):
    file = tmp_path / ("a.conll" if isinstance(content, str) else "a.jsonl")
    file.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(UserError, match=message):
        read(file)


@pytest.mark.parametrize("seed", range(20))
def test_conll_round_trips_and_a_damaged_file_gives_our_own_error(seed, tmp_path):
    chance = random.Random(seed)
    pool = ["a", "O", "#", "#x=1", '"', "New York", "\xa0", "\u200b", "\u2028", "é", "😀", "B-A", "-"]
    words = [chance.choices(pool, k=chance.randint(1, 6)) for _ in range(5)]
    tags = [chance.choices(["O", "B-A", "I-A", "B-x-y"], k=len(row)) for row in words]
    (file := tmp_path / "a.conll").write_text(text := "\n".join(map(conll_block, words, tags)), encoding="utf-8")
    assert read(file)[:] == read(pd.DataFrame({"tokens": words, "tags": tags}))[:]
    for _ in range(10):
        place = chance.randrange(len(text))
        file.write_text(text[:place] + chance.choice("\n\t x-") + text[place + 2 :], encoding="utf-8")
        try:
            assert len(read(file)) >= 4
        except UserError as error:
            assert "a.conll" in str(error)


def split(text, rows=()):
    rules = learn_splitting([row.split() for row in rows] * 2)
    return [text[a:b] for a, b in word_spans(text, rules["word_joints"], rules["kept_words"])]


def test_raw_text_is_split_as_the_training_rows_were():
    text = "Sr. Ruiz-Gallo's EE.UU. paid 1.500,5, (twice)."
    assert " ".join(split(text)) == "Sr . Ruiz - Gallo ' s EE . UU . paid 1 . 500 , 5 , ( twice ) ."
    rows = [f"Sr. Paz-Vega 's d'or , a , {word} EE.UU. 2.000,25 ." for word in "bcd"]
    assert " ".join(split(text, rows)) == "Sr. Ruiz-Gallo 's EE.UU. paid 1.500,5 , ( twice ) ."


def test_marks_and_emoji_stay_whole_and_unspaced_scripts_go_by_character():
    family = "👩\u200d👩\u200d👧"
    assert split(f"Jose\u0301{family}🇪🇸 a\u200bb 北京ok") == ["Jose\u0301", family, "🇪🇸", "a", "b", "北", "京", "ok"]


def test_sentences_do_not_break_at_initials():
    text = "We met J. R. Smith in St. Ives. Then rain\n\nnext. and on"
    spans = word_spans(text)
    assert [text[slice(*spans[start])] for start in sentence_starts(text, spans)] == ["We", "Then", "next"]
