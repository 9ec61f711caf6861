"""Running text that is read in passages, against the stock encoder on each passage."""

import random
from itertools import pairwise

import pytest
import torch
from tiny import VOCABULARY, batch_of, sample_frame, save_encoder
from transformers import AutoModel

import headzoo
from headzoo.models.pair import PairModel
from headzoo.splits.sampling import RunSampler

SENTENCES = ["my card", "no", "the parcel is late", "please send the invoice again", "the box"]


def passage_model(encoder, **options):
    return PairModel.from_encoder(
        encoder, classes=["a", "b"], class_counts=[1, 1], precision="fp32", passages=True, **options
    )


def test_a_passage_ends_where_it_is_full_or_the_rows_do_not_run_on(encoder):
    model = passage_model(encoder, max_seq_length=15)
    tokens = model.preprocess([*pairwise(SENTENCES), ("no", "my card")])
    assert list(map(model.tokenizer.decode, tokens["input_ids"])) == [
        *["[CLS] my card [SEP] no [SEP] the parcel is late [SEP]"] * 2,
        *["[CLS] the parcel is late [SEP] please send the invoice again [SEP] the box [SEP]"] * 2,
        "[CLS] no [SEP] my card [SEP]",
    ]
    assert tokens["token_type_ids"][1] == [0, 0, 0, 0, 1, 1, 2, 2, 2, 2, 2]


def test_a_long_sentence_keeps_both_its_ends_and_its_rows_are_marked(encoder):
    model = passage_model(encoder, max_seq_length=15)
    pairs = list(pairwise(["no", "my card " + "late " * 20 + "the box", "please", "no"]))
    first = model.tokenizer.decode(model.preprocess(pairs)["input_ids"][0])
    assert first.startswith("[CLS] no [SEP] my card late late the box [SEP]")
    assert [row.get("truncated") for row in model.predict(pairs)] == [True, True, None]


@pytest.mark.parametrize("family", ["bert", "roberta", "mpnet"])
def test_a_boundary_has_the_stock_states_and_each_passage_is_encoded_once(family, tmp_path):
    folder, chance = save_encoder(tmp_path, family), random.Random(0)
    model, stock = passage_model(folder, max_seq_length=40), AutoModel.from_pretrained(folder)
    pairs = list(pairwise(" ".join(chance.choices(VOCABULARY[5:], k=chance.randint(0, 12))) for _ in range(60)))
    tokens, read, encode = model.preprocess(pairs), [], model.token_states
    model.token_states = lambda ids, real: read.extend(ids) or encode(ids, real)
    for ids, types, vector in zip(tokens["input_ids"], tokens["token_type_ids"], model.embed(pairs), strict=True):
        states, types = stock(torch.tensor([ids]))[0][0], torch.tensor(types)
        expected = torch.cat([states[types == 1][-1], states[types == 1].mean(0), states[types == 2].mean(0)])
        torch.testing.assert_close(vector, expected, atol=1e-4, rtol=1e-4)
    assert len(read) == len(set(map(tuple, tokens["input_ids"]))) < 20
    assert model(**batch_of(model, pairs)).logits.shape == (59, 2)


def test_an_epoch_has_each_row_once_and_keeps_runs_together():
    runs = [list(range(start, start + 3)) for start in range(0, 60, 3)]
    sampler = RunSampler(runs, seed=0)
    first = list(sampler)
    sampler.set_epoch(1)
    assert len(sampler) == 60 and list(sampler) != first
    assert sorted(first[start : start + 3] for start in range(0, 60, 3)) == runs


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, True),
        ({"passages": False}, False),
        ({"freeze_encoder": True}, False),
        ({"context_sentences": 1}, False),
        ({"max_train_samples": 30}, False),
    ],
)
def test_passages_are_the_default_where_the_rows_that_fine_tune_run_on(options, expected, quick):
    model = headzoo.train("pair", **quick | {"freeze_encoder": False, "max_steps": 1} | options)
    assert bool(model.config.passages) == expected


def test_a_word_of_one_sentence_keeps_its_vector_though_its_passage_has_many_rows(quick, encoder):
    rows = sample_frame("pair")
    sentence = rows.sentence2[5]
    rows = rows.replace(sentence, sentence + " quillfeather")
    options = {"freeze_encoder": False, "freeze_embeddings": False, "weight_decay": 0, "validation_fraction": 0}
    model = headzoo.train("pair", rows, **quick | options)
    changed = model.get_input_embeddings().weight != AutoModel.from_pretrained(encoder).get_input_embeddings().weight
    assert model.config.passages and changed[VOCABULARY.index("the")].any()
    assert not changed[VOCABULARY.index("quillfeather")].any()
