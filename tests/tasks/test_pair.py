"""Pairs: token types, truncation, imbalance, metrics and transcripts."""

import json
import random

import pandas as pd
import pytest
import torch
from sklearn import metrics
from tiny import batch_of, decoded, save_encoder
from transformers import AutoModel

import headzoo
from headzoo.models.pair import PairConfig, PairModel
from headzoo.tasks import TASKS
from headzoo.tasks.pair import labels as fitting

TASK = TASKS["pair"]
PAIRS = [("my card", "the parcel is late"), ("", ""), ("no " * 200, "the box"), ("please", "")]
TRANSCRIPT = "Will my hon. Friend give way?  Of course\r\nI will.\n\nThank you 😀. Order."


def pair_model(encoder, counts=(9, 3), **options):
    classes = list("abc"[: len(counts)])
    return PairModel.from_encoder(encoder, classes=classes, class_counts=list(counts), precision="fp32", **options)


@pytest.fixture(scope="module")
def trained(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    headzoo.train("pair", model_name_or_path=encoder, output_dir=folder, num_train_epochs=2, context_sentences=1)
    return folder


@pytest.mark.parametrize("family", ["bert", "albert", "distilbert", "roberta", "modernbert", "deberta-v2"])
def test_a_pair_is_encoded_as_by_the_stock_encoder(family, tmp_path):
    folder = save_encoder(tmp_path, family)
    model, stock = pair_model(folder, max_seq_length=64), AutoModel.from_pretrained(folder)
    for (first, second), vector in zip(PAIRS, model.embed(PAIRS), strict=True):
        tokens = model.tokenizer([first], [second], truncation=True, max_length=64, return_token_type_ids=True)
        tokens = {name: torch.tensor(values) for name, values in tokens.items()}
        assert tokens["token_type_ids"].any()
        if family not in ("bert", "albert"):
            del tokens["token_type_ids"]
        torch.testing.assert_close(vector, stock(**tokens)[0][0].mean(0), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("running_text", "second", "expected"),
    [
        (True, "please send the invoice again", "[CLS] box was late [SEP] please send the [SEP]"),
        (False, "please send the invoice again", "[CLS] my parcel is [SEP] please send the [SEP]"),
        (True, "no", "[CLS] and the box was late [SEP] no [SEP]"),
    ],
)
def test_running_text_keeps_the_words_at_the_join(running_text, second, expected, encoder):
    model = pair_model(encoder, max_seq_length=9, running_text=running_text)
    batch = batch_of(model, [("my parcel is late and the box was late", second)])
    assert model.tokenizer.decode(batch["input_ids"][0]) == expected
    assert batch["token_type_ids"].sum() == len(expected.partition("[SEP]")[2].split())


def test_predict_takes_pairs_in_the_usual_forms_and_nothing_else(encoder):
    model = pair_model(encoder)
    expected = model.predict(PAIRS)
    assert model.predict([{"text": a, "text_pair": b} for a, b in PAIRS]) == expected
    assert model.predict(pd.DataFrame(PAIRS).to_numpy()) == expected
    for wrong in (["ab", "cd"], [("a", "b", "c")], [("a", None)]):
        with pytest.raises(TypeError, match="two strings"):
            model.predict(wrong)
    with pytest.raises(ValueError, match="not trained on running text"):
        model.predict("One. Two.")


def test_class_weights_give_each_class_the_same_say(encoder):
    head = pair_model(encoder, class_weights=True).head
    features, labels = torch.randn(12, 32), torch.tensor([0] * 9 + [1] * 3)
    output = head(features, labels)
    each = torch.nn.functional.cross_entropy(output.logits, labels, reduction="none")
    assert output.loss.item() == pytest.approx((each[:9].mean() + each[9:].mean()).item() / 2)


def test_thresholds_decide_the_label(encoder):
    model, logits = pair_model(encoder), torch.tensor([[0.7, 0.3], [0.85, 0.15]]).log()
    assert [row["label"] for row in decoded(model, logits)] == ["a", "a"]
    model.config.thresholds = [0.8, 0.2]
    assert decoded(model, logits)[0] == {"label": "b", "score": pytest.approx(0.3)}
    assert [row["label"] for row in decoded(model, logits)] == ["b", "a"]
    assert [row["label"] for row in decoded(model, logits, threshold=0.1)] == ["b", "b"]


def tune_thresholds(logits, labels):
    return torch.from_numpy(fitting.tune_thresholds(logits.numpy(), torch.eye(logits.shape[1])[labels].numpy()))


def drawn(shares, rows, seed):
    """True logits, and labels drawn from them."""
    torch.manual_seed(seed)
    logits = 1.5 * torch.randn(rows, len(shares)) + torch.tensor(shares).log()
    return logits, torch.multinomial(logits.softmax(1), 1)[:, 0]


@pytest.mark.parametrize("seed", range(5))
def test_the_tuned_threshold_is_near_the_brute_force_best(seed):
    logits, labels = drawn([0.98, 0.02], 3000, seed)
    chances = logits.softmax(1)[:, 1]

    def macro_f1(threshold):
        return metrics.f1_score(labels, chances > threshold, average="macro")

    tuned = macro_f1(tune_thresholds(logits, labels)[1])
    assert tuned > max(map(macro_f1, torch.linspace(0.02, 0.98, 49))) - 0.015 and tuned > macro_f1(0.5)


def test_thresholds_of_three_classes_undo_a_bias():
    logits, labels = drawn([0.9, 0.07, 0.03], 3000, 0)
    biased = logits + torch.tensor([0, 3, -3])
    answers = [biased.argmax(1), logits.argmax(1), (biased - tune_thresholds(biased, labels).log()).argmax(1)]
    scores = [metrics.f1_score(labels, answer, average="macro") for answer in answers]
    assert scores == sorted(scores)


def test_validation_rows_of_one_class_move_no_threshold():
    assert tune_thresholds(torch.randn(9, 2), torch.zeros(9, dtype=torch.long)).tolist() == [0.5, 0.5]


def test_calibration_recovers_the_true_probabilities():
    logits, labels = drawn([0.9, 0.1], 5000, 0)
    distorted = 2 * logits + torch.tensor([0, 2.5])
    temperature, shifts = fitting.fit_scale_and_shifts(distorted.numpy(), torch.eye(2)[labels].numpy())
    mended = distorted / temperature + torch.tensor(shifts)
    torch.testing.assert_close(mended.softmax(1), logits.softmax(1), atol=0.05, rtol=0)


@pytest.mark.parametrize("seed", range(10))
def test_metrics_equal_scikit_learns(seed):
    chance, classes = random.Random(seed), ["no", "yes", "maybe"][: 2 + seed % 2]
    true, given = chance.choices(classes, [5, 1, 2][: len(classes)], k=60), chance.choices(classes[: 1 + seed], k=60)
    config = PairConfig(classes=classes, class_counts=[1] * len(classes))
    expected = {"accuracy": metrics.accuracy_score(true, given)}
    report = metrics.classification_report(true, given, output_dict=True, zero_division=0)
    for measure, key in [("precision", "precision"), ("recall", "recall"), ("f1", "f1-score"), ("support", "support")]:
        expected |= {f"{measure}_{name}": report[name][key] for name in classes}
        if measure != "support":
            expected |= {f"{mean}_{measure}": report[f"{mean} avg"][key] for mean in ("macro", "weighted")}
    if len(classes) == 2:
        expected["f1"] = report["yes"]["f1-score"]
    assert TASK.scorer.score(config, [{"label": g} for g in given], [t.upper() for t in true]) == pytest.approx(
        expected
    )


def test_three_classes_are_learnt_from_a_file_with_bare_quotes(quick, tmp_path):
    rows = pd.read_csv(TASK.sample_file("train"))[:36:3]
    labels = ["10", "2", "2.0", "0"] * 3
    lines = [f'{label}\t"{a}\t{b}\n' for label, a, b in zip(labels, rows.sentence1, rows.sentence2, strict=True)]
    (file := tmp_path / "a.txt").write_text("Quality\t#1 String\t#2 String\n" + "".join(lines), encoding="utf-8-sig")
    fit = {"num_train_epochs": 150, "head_learning_rate": 0.03, "save_strategy": "no", "validation_fraction": 0}
    model = headzoo.train("pair", file, **quick | fit)
    assert (model.config.classes, model.config.class_counts) == (["0", "2", "10"], [3, 6, 3])
    assert not model.config.running_text
    assert headzoo.evaluate(model, file).items() >= {"accuracy": 1, "rows": 12}.items()


def test_the_saved_model_has_the_thresholds_that_gave_its_validation_scores(quick):
    train, validation = (pd.read_csv(TASK.sample_file(split)) for split in ("train", "test"))
    headzoo.train("pair", train, validation, **quick | {"freeze_encoder": False, "num_train_epochs": 3})
    model = AutoModel.from_pretrained(quick["output_dir"])
    assert model.config.running_text and model.config.thresholds != [0.5, 0.5]
    record = json.loads((quick["output_dir"] / "metrics.json").read_text())
    assert headzoo.evaluate(model, validation) == pytest.approx(record["validation"] | {"rows": len(validation)})


def test_a_transcript_gets_a_line_for_each_boundary(trained, command, tmp_path):
    model = AutoModel.from_pretrained(trained)
    marks = model.predict(TRANSCRIPT)
    assert [mark["text"] for mark in marks] == ["Of course\r\nI will.", "Thank you 😀.", "Order."]
    assert all(TRANSCRIPT[mark["start"] : mark["end"]] == mark["text"] for mark in marks)
    middle = model.predict([("Will my hon. Friend give way? Of course I will.", "Thank you 😀. Order.")])[0]
    assert marks[1]["score"] == pytest.approx(middle["score"], abs=1e-2)
    (tmp_path / "talk.txt").write_bytes(TRANSCRIPT.encode())
    assert command("predict", trained, input_file=tmp_path / "talk.txt")[:2] == (0, marks)
    assert command("predict", trained, text=TRANSCRIPT)[:2] == (0, marks)
    assert model.predict("") == model.predict("One sentence.") == []


def test_the_command_predicts_pairs(trained, command, tmp_path):
    expected = AutoModel.from_pretrained(trained).predict([("my card", "no")], threshold=0.01, top_k=2)
    assert command("predict", trained, "--text", "my card", "no", threshold=0.01, top_k=2)[:2] == (0, expected)
    (tmp_path / "a.txt").write_text("sentence1\tsentence2\nmy card\tno\n")
    assert command("predict", trained, input_file=tmp_path / "a.txt", threshold=0.01, top_k=2)[:2] == (0, expected)
    for words, message in [(["a", "b", "c"], "two by two"), (["a", "--top_k=0"], "top_k must be")]:
        status, _, err = command("predict", trained, "--text", *words)
        assert status == 2 and message in err
