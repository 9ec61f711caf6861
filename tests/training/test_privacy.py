"""Nothing that is fitted may single out the words of one row."""

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from tiny import SAVED, VOCABULARY, sample_frame
from transformers import AutoModel

import headzoo
from headzoo.models.runtime.entities import Passage
from headzoo.training.remembering import fit_memory

TWICE, THRICE = "lisbon", "quillfeather"  # the tiny encoder knows them, and the hierarchy sample has neither


@pytest.fixture
def rows(sample):
    """One word is in two distinct rows, however often those are repeated. The other is in three."""
    assert not sample.text.str.contains(f"{TWICE}|{THRICE}", case=False).any()
    texts = [
        f"{TWICE} {TWICE} {TWICE}",
        *[f"my {TWICE}", f"MY  {TWICE}"] * 3,
        *(f"{w} {THRICE}" for w in ("my", "no", "the")),
    ]
    return pd.concat([sample, pd.DataFrame({"text": texts, "l1": "Billing"})])


@pytest.mark.parametrize("task", ["hierarchy", "retrieval"])
def test_a_word_of_two_rows_is_in_the_weights_as_one_of_none(task, rows, quick, encoder):
    options = quick | {"freeze_encoder": False, "head_warmup_epochs": 0, "validation_fraction": 0, "token_dropout": 0}
    headzoo.train(task, rows, weight_decay=0, **options)
    saved, base = load_file(quick["output_dir"] / "model.safetensors"), AutoModel.from_pretrained(encoder)
    moved = (saved["encoder.embeddings.word_embeddings.weight"] != base.get_input_embeddings().weight).any(1)
    texts = {" ".join(text.lower().split()) for text in rows.text}
    tokenizer = AutoModel.from_pretrained(quick["output_dir"]).tokenizer
    in_rows = sum(torch.tensor(tokenizer(text)["input_ids"]).bincount(minlength=len(VOCABULARY)) > 0 for text in texts)
    assert (in_rows[VOCABULARY.index(TWICE)], in_rows[VOCABULARY.index(THRICE)]) == (2, 3)
    assert torch.equal(saved["head.lexicon.slots"] > 0, in_rows >= 3) and torch.equal(moved, in_rows >= 3)


def test_going_on_adds_no_rare_word_to_the_lexicon(rows, folders, quick):
    new = rows[-10:].assign(l1="Added")
    model = headzoo.train(
        "hierarchy", new, validation_fraction=0, **quick | {"model_name_or_path": folders["hierarchy"]}
    )
    assert [bool(model.head.lexicon.slots[VOCABULARY.index(word)]) for word in (TWICE, THRICE)] == [False, True]


def test_the_tagger_has_features_and_kept_words_of_three_rows_only(tmp_path):
    sentences = [["Zq.", "Zq.", "Zq."], *[["Zq.", "left"]] * 4, *(["Xv.", word] for word in ("ran", "sat", "slept"))]
    added = pd.DataFrame({"tokens": sentences, "tags": [["B-PER"] + ["O"] * (len(each) - 1) for each in sentences]})
    rows = pd.concat([sample_frame("ner")[["tokens", "tags"]], added])
    model = headzoo.train("ner_features", rows, output_dir=tmp_path, validation_fraction=0)
    assert "Xv." in model.config.kept_words and "Zq." not in model.config.kept_words
    distinct = {tuple(words) for words in rows.tokens}
    by_row = [np.unique(model.predictor().keys([Passage.of(list(words), model.config)])) for words in distinct]
    keys, in_rows = np.unique(np.concatenate(by_row), return_counts=True)
    assert np.array_equal(model.table("features").keys, keys[in_rows >= 3])


@pytest.mark.parametrize("vectors_of_the_odd_row", [1, 200])
def test_the_memory_has_no_vector_near_that_of_one_row(vectors_of_the_odd_row):
    torch.manual_seed(0)
    odd = torch.full((16,), 50.0)
    memory = fit_memory([*torch.randn(80, 1, 16), odd.expand(vectors_of_the_odd_row, 16)], 81)
    assert (memory.centers @ odd / odd.square().sum()).max() < 0.22  # it is at most one row in five
    assert memory.rows.sum() == pytest.approx(81) and fit_memory(list(torch.randn(4, 9, 16)), 4) is None


def test_the_card_says_what_the_weights_can_reveal(folders, quick):
    card = (folders["hierarchy"] / "README.md").read_text()
    assert "3 or more distinct rows" in card and "whether it was a training row" in card
    old = SAVED / "v1/rating-ordinal"
    headzoo.train("rating", allow_unreadable=True, **quick | {"model_name_or_path": old})
    assert "can show the words of a single row" in (quick["output_dir"] / "README.md").read_text()
