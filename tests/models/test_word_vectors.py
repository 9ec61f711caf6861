"""GloVe and word2vec files, and the GRU encoder on them."""

import gzip

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import TEXTS, VOCABULARY
from transformers import AutoModel, AutoTokenizer

import headzoo
from headzoo.encoders.word_vectors import save_word_encoder
from headzoo.models.pair import PairModel
from headzoo.tasks import TASKS

WORDS = ["The", *VOCABULARY[5:], "colors", "organization", "meter", "traveled", "e-mail", "café", "'s"]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 12)).astype("<f4")
GLOVE = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, VECTORS, strict=True)).encode()
HEADER = f"{len(WORDS)} 12\n".encode()
BINARY = HEADER + b"".join(
    f"{word} ".encode() + row.tobytes() + b"\n" for word, row in zip(WORDS, VECTORS, strict=True)
)
PAIRS = [("my card", "the parcel is late?"), ("", ""), ("no " * 50, "the box")]


def encoder_from(content, folder, name="vectors.txt", texts=1, max_words=None):
    (folder / name).write_bytes(content)
    torch.manual_seed(0)
    save_word_encoder(folder / name, str(folder / "encoder"), texts, 8, max_words)
    return folder / "encoder"


def vectors_of(folder, text):
    """For each token, the word whose vector it has, if any."""
    encoder, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    vectors = encoder.vectors[encoder.rows[tokenizer(text)["input_ids"][1:-1]]]
    likeness = torch.cosine_similarity(vectors[:, None], torch.from_numpy(VECTORS), dim=2)
    return [WORDS[row.argmax()] if row.max() > 0.9999 else None for row in likeness]


@pytest.fixture
def gru(quick, tmp_path):
    (tmp_path / "glove.txt").write_bytes(GLOVE)
    return quick | {"model_name_or_path": tmp_path / "glove.txt", "freeze_encoder": False, "word_gru_size": 24}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", GLOVE),
        ("a.txt", b"\xef\xbb\xbf" + GLOVE.replace(b"\n", b" \r\n") + b"\r\n"),
        ("a.vec", HEADER + GLOVE),
        ("a.bin", BINARY),
        ("a.bin.gz", gzip.compress(BINARY, mtime=0)),
    ],
    ids=["glove", "windows", "word2vec", "binary", "packed"],
)
def test_every_format_gives_the_same_vectors(name, content, tmp_path):
    assert vectors_of(encoder_from(content, tmp_path, name), "the CAFÉ card") == ["The", "café", "card"]


def test_missing_words_take_a_form_that_is_there_or_keep_their_place(tmp_path):
    folder = encoder_from(GLOVE, tmp_path)
    text = "colours organisation metre travelled e-mail late-parcel xqz card\N{RIGHT SINGLE QUOTATION MARK}s"
    expected = ["colors", "organization", "meter", "traveled", "e-mail", "late", "parcel", None, "card", "'s"]
    assert vectors_of(folder, text) == expected
    assert AutoTokenizer.from_pretrained(folder).tokenize("xqz?") == ["[UNK]", "?"]


def test_max_words_takes_the_first(tmp_path):
    assert vectors_of(encoder_from(GLOVE, tmp_path, max_words=20), "the card") == ["The", None]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"", "no word vectors"),
        ("a.txt", b"a 1 2\nb 1\n", "line 2: expected a word and 2 numbers"),
        ("a.txt", b"a 1 2\nb 1 nan\n", "line 2"),
        ("a.txt", b"text,label\n", "line 1"),
        ("a.bin", GLOVE, "starts with its numbers"),
        ("a.bin", BINARY[:200], "ends at word 4"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named_with_its_cause(name, content, message, tmp_path):
    with pytest.raises(headzoo.UserError, match=message):
        encoder_from(content, tmp_path, name)


def test_twin_grus_give_each_texts_final_state(tmp_path):
    folder = encoder_from(GLOVE, tmp_path, texts=2)
    model = PairModel.from_encoder(folder, classes=["a", "b"], class_counts=[1, 1], pooling="last")
    encoder = model.encoder
    for (first, second), vector in zip(PAIRS, model.embed(PAIRS), strict=True):
        parts = [model.tokenizer(first)["input_ids"], model.tokenizer(second)["input_ids"][1:]]
        states = [gru(encoder.vectors[encoder.rows[ids]])[1][0] for gru, ids in zip(encoder.grus, parts, strict=True)]
        torch.testing.assert_close(vector, torch.cat(states))


@pytest.mark.parametrize("pooling", ["last", "attention"])
def test_twin_grus_learn_and_reload_without_the_file(pooling, gru):
    rows = pd.read_csv(TASKS["pair"].sample_file("train"))
    options = {"num_train_epochs": 25, "learning_rate": 0.02, "validation_fraction": 0, "save_strategy": "no"}
    model = headzoo.train("hansard_gru", rows, pooling=pooling, head_learning_rate=0.02, **gru | options)
    assert headzoo.evaluate(model, rows)["f1"] > 0.9
    gru["model_name_or_path"].unlink()
    assert AutoModel.from_pretrained(gru["output_dir"]).predict(PAIRS) == list(map(pytest.approx, model.predict(PAIRS)))
    assert pooling == "last" or all(pool.query.any() for pool in model.poolers)


@pytest.mark.parametrize("recipe", ["hierarchy", "dbpedia_classes"])
def test_hierarchy_learns_on_word_vectors(recipe, gru, sample):
    options = {"num_train_epochs": 20, "learning_rate": 0.02, "validation_fraction": 0, "save_strategy": "no"}
    model = headzoo.train(recipe, sample, **gru | options | ({"lexicon": False} if recipe == "hierarchy" else {}))
    assert headzoo.evaluate(model, sample)["path_accuracy"] > 0.3  # the most common class has 1 in 15
    torch.testing.assert_close(AutoModel.from_pretrained(gru["output_dir"]).embed(TEXTS), model.embed(TEXTS))


def test_options_that_do_not_suit_the_encoder_are_refused(gru, quick):
    with pytest.raises(headzoo.UserError, match="starts untrained"):
        headzoo.train("pair", **gru | {"freeze_encoder": True})
    with pytest.raises(headzoo.UserError, match="not a file of word vectors"):
        headzoo.train("pair", word_gru_size=8, **quick)
