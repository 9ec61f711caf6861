"""Reading all of a long text, and saying so where a part is cut."""

import csv
import io

import pandas as pd
import pytest
import torch
from tiny import SAVED, TEXTS, VOCABULARY, batch_of, close_to, tiny_model
from transformers import AutoModel, AutoTokenizer

import headzoo
from headzoo.cli import main

LONG = " ".join(VOCABULARY[100:400])


@pytest.mark.parametrize("words", [0, 13, 14, 15, 28, 45])
@torch.no_grad()
def test_a_texts_vector_is_the_weighted_mean_of_its_windows(words, encoder):
    model, stock = tiny_model(encoder, max_seq_length=16, read_all=True), AutoModel.from_pretrained(encoder)
    tokenizer, text = AutoTokenizer.from_pretrained(encoder), VOCABULARY[100 : 100 + words]
    pieces = [text[start : start + 14] for start in range(0, max(words, 1), 14)]
    vectors = [stock(**tokenizer(" ".join(piece), return_tensors="pt"))[0][0].mean(0) for piece in pieces]
    expected = sum(vector * max(len(piece), 1) for vector, piece in zip(vectors, pieces, strict=True)) / max(words, 1)
    torch.testing.assert_close(model.embed([LONG, " ".join(text), "no"])[1], expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("task", "labels"), [("hierarchy", ["Billing", "Delivery"]), ("rating", [1, 5])])
def test_a_label_that_only_the_middle_of_a_long_text_tells_is_learnt(task, labels, quick):
    def text(word, number):
        filler = " ".join(VOCABULARY[100 + number : 240 + number])
        return f"{filler} {f'{word} ' * 60}{filler}"

    def rows(numbers):
        pairs = zip(["card", "parcel"], labels, strict=True)
        return pd.DataFrame({"text": text(word, n), "label": label} for word, label in pairs for n in numbers)

    options = quick | {
        "num_train_epochs": 60,
        "head_learning_rate": 0.05,
        "validation_fraction": 0,
        "save_strategy": "no",
    }
    options |= {"lexicon": False} if task == "hierarchy" else {}
    metric, test = "path_accuracy" if task == "hierarchy" else "accuracy", rows(range(1, 20, 2))
    whole = headzoo.train(task, rows(range(0, 20, 2)), **options)
    cut = headzoo.train(task, rows(range(0, 20, 2)), max_seq_length=130, overwrite_output_dir=True, **options)
    assert (headzoo.evaluate(whole, test)[metric], headzoo.evaluate(cut, test)[metric]) == (1, 0.5)
    assert "truncated" not in whole.predict(test.text[0]) and cut.predict(test.text[0])["truncated"] is True


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("hierarchy", {"max_seq_length": 20}),
        ("rating", {"max_seq_length": 20}),
        ("pair", {"max_seq_length": 20}),
        ("retrieval", {"max_seq_length": 11, "window_overlap": 0, "max_windows": 2}),
    ],
)
def test_a_prediction_says_when_one_token_was_cut(task, options, quick, capsys):
    model = headzoo.train(task, **quick | options)
    fits, too_long = (["card " * (size - 2), "no"] if task == "pair" else "card " * size for size in (18, 19))
    assert [row.get("truncated") for row in model.predict([fits, too_long, fits])] == [None, True, None]

    words = [*fits, *too_long] if task == "pair" else [fits, too_long]
    assert main(["predict", str(quick["output_dir"]), "--output_format", "csv", "--text", *words]) == 0
    assert [row["truncated"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))] == ["False", "True"]


def test_a_model_of_format_1_still_cuts_and_says_so():
    model = AutoModel.from_pretrained(SAVED / "v1/tree", precision="fp32")
    start = "card " * (model.config.max_seq_length - 2)
    assert model.predict(start + "parcel " * 50) == close_to(model.predict(start) | {"truncated": True})


@pytest.mark.parametrize(("options", "reads_all"), [({}, True), ({"max_seq_length": 20}, False)])
def test_the_choice_survives_the_recipe_and_going_on(options, reads_all, quick, tmp_path):
    headzoo.train("rating", **quick | options)
    repeated = headzoo.train(quick["output_dir"] / "recipe.yaml", output_dir=tmp_path / "again")
    further = quick | {"model_name_or_path": quick["output_dir"], "output_dir": tmp_path / "further"}
    for model in (repeated, headzoo.train("rating", **further)):
        assert ("truncated" not in model.predict(LONG)) == reads_all


def test_gradients_do_not_depend_on_the_window_budget(encoder):
    def gradients(budget):
        model = tiny_model(encoder, max_seq_length=16, read_all=True, window_budget=budget)
        batch = batch_of(model, [LONG, *TEXTS])
        model(**batch, labels=torch.arange(6)).loss.backward()
        return [weight.grad for weight in model.parameters()]

    torch.testing.assert_close(gradients(2), gradients(100), atol=1e-5, rtol=1e-3)
