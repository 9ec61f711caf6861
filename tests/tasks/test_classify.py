"""Flat classes, several labels, pairs on a scale, and `predict_proba`."""

import json
import random

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer
from tiny import ENCODER_TASKS, TEXTS, VOCABULARY, close_to, decoded, inputs_of
from transformers import AutoModel

import headzoo
from headzoo.models.classify import ClassifyModel
from headzoo.models.heads.losses import IndependentLoss
from headzoo.models.specs.classes import ClassifySpec
from headzoo.tasks import task_of
from headzoo.tasks.fitting import best_thresholds, fit_independent

WORDS = {"billing": "card", "delivery": "parcel", "staff": "staff"}
FIT = {"num_train_epochs": 8, "head_learning_rate": 0.03}


def tagged(count):
    labels = [random.Random(seed).sample(list(WORDS), seed % 3) for seed in range(count)]
    texts = [" and ".join([*map(WORDS.get, row), VOCABULARY[300 + n % 40]]) for n, row in enumerate(labels)]
    return pd.DataFrame({"text": texts, "label": labels})


def test_any_number_of_labels_is_learnt_none_included(quick, command, tmp_path):
    headzoo.train("classify", tagged(300), **quick | FIT)
    model = AutoModel.from_pretrained(quick["output_dir"])
    scores = headzoo.evaluate(model, tagged(60), report=tmp_path / "page.html")
    assert scores["micro_f1"] > 0.95 and scores["ece"] < 0.1
    both, none = model.predict([f"parcel and card and {VOCABULARY[300]}", VOCABULARY[301]])
    assert sorted(both["labels"]) == ["billing", "delivery"] and min(both["scores"]) > 0.7
    assert none == {"labels": [], "scores": []} == command("predict", quick["output_dir"], text=VOCABULARY[301])[1][0]

    added = pd.DataFrame({"text": [f"lisbon {word}" for word in VOCABULARY[200:220]], "label": "place"})
    further = {"model_name_or_path": quick["output_dir"], "output_dir": tmp_path / "further", "freeze_encoder": None}
    model = headzoo.train("classify", added, **quick | FIT | further)
    assert model.predict("lisbon no")["labels"][0] == "place" and headzoo.evaluate(model, tagged(60))["micro_f1"] > 0.9


def test_thresholds_and_min_precision_decide_the_labels(encoder):
    model = ClassifyModel.from_encoder(encoder, classes=list("abc"), several_labels=True, thresholds=[0.5, 0.2, 0.5])
    logits = logit([[0.95, 0.3, 0.4], [0.1, 0.1, 0.1]])
    answers = [{"labels": ["a", "b"], "scores": [0.95, 0.3]}, {"labels": [], "scores": []}]
    assert decoded(model, logits) == close_to(answers)
    assert decoded(model, logits, threshold=0.35)[0]["labels"] == ["a", "c"]
    first, second = decoded(model, logits, min_precision=0.9)
    assert first == close_to({"labels": ["a"], "scores": [0.95], "unsure": True, "best": answers[0]})
    assert not second["unsure"]


def test_the_independent_loss_equals_a_hand_value():
    loss = IndependentLoss(0.0, 0.0)
    loss.reset_parameters()
    _, value = loss(torch.tensor([[0.5, 0.25], [0.5, 0.25]]).logit(), torch.tensor([[0, 1], [-100, -100]]))
    assert value.item() == pytest.approx(-np.log([0.5, 0.25, 0.5, 0.75]).sum() / 2)


def test_calibration_recovers_true_probabilities_and_thresholds_are_near_the_best():
    chance = np.random.default_rng(0)
    logits = chance.normal([-1, -4], 2, (20_000, 2))
    true = chance.random(logits.shape) < expit(logits)
    temperature, [shift] = fit_independent(2 * logits + 1, true)
    assert (temperature, shift) == pytest.approx((2, -0.5), abs=0.1)
    for column, threshold in enumerate(best_thresholds(expit(logits))):
        cuts = [threshold, *np.linspace(0.05, 0.9, 18)]
        tuned, *others = (metrics.f1_score(true[:, column], expit(logits[:, column]) > cut) for cut in cuts)
        assert tuned > max(others) - 0.01


@pytest.mark.parametrize("seed", range(5))
def test_metrics_of_several_labels_equal_scikit_learns(seed):
    chance, spec = random.Random(seed), ClassifySpec(classes=list("abcd"), several_labels=True)
    given, true = ([chance.sample("abcd", chance.randint(0, 2)) for _ in range(50)] for _ in range(2))
    scores = task_of(spec).scorer.score(spec, [{"labels": row} for row in given], true)
    hot = MultiLabelBinarizer().fit_transform(true + given)
    for mean in ("micro", "macro", "weighted"):
        assert scores[f"{mean}_f1"] == pytest.approx(metrics.f1_score(hot[:50], hot[50:], average=mean))
    assert scores["accuracy"] == metrics.accuracy_score(hot[:50], hot[50:])


@pytest.mark.parametrize("labels", [[3, 10], [True, False], [0.5, 2.0], ["007", "1"], [[3, 10], [3]]])
def test_labels_come_back_in_their_type(labels, quick):
    rows = pd.DataFrame({"text": ["my card", "the parcel"], "label": labels})
    headzoo.train("classify", rows, **quick | FIT | {"num_train_epochs": 60, "save_strategy": "no"})
    model = AutoModel.from_pretrained(quick["output_dir"])
    answers = [sorted(row["labels"]) if "labels" in row else row["label"] for row in model.predict(rows.text)]
    assert json.dumps(answers) == json.dumps(labels) and headzoo.evaluate(model, rows)["accuracy"] == 1


def test_names_alone_give_a_model(quick, tmp_path):
    names = ["card", "parcel", "invoice"]
    model = headzoo.train("classify", labels=names, **quick)
    assert [row["label"] for row in model.predict(names)] == names
    (file := tmp_path / "labels.csv").write_text("label,description\nx,my card\ny,the parcel is late\n")
    model = headzoo.train("classify", taxonomy_file=file, overwrite_output_dir=True, **quick)
    assert [row["label"] for row in model.predict(["x: my card", "y: the parcel is late"])] == ["x", "y"]


def test_a_pair_learns_a_real_label(quick, command):
    rows = pd.DataFrame({"text_a": TEXTS, "text_b": "the box", "score": [0.5, 1.25, 4.5, 3.0, 2.0]})
    fit = {"num_train_epochs": 250, "head_learning_rate": 0.6, "save_strategy": "no", "validation_fraction": 0}
    headzoo.train("pair", rows, **quick | fit)
    scores = headzoo.evaluate(quick["output_dir"], rows)
    assert scores["mse"] < 0.1 and scores["spearman"] == pytest.approx(1)
    [answer] = command("predict", quick["output_dir"], "--text", TEXTS[0], "the box")[1]
    assert answer["label"] == 0.5 and answer["rating"] == pytest.approx(0.5, abs=0.4)
    again = headzoo.train(quick["output_dir"] / "recipe.yaml", rows, output_dir=quick["output_dir"] / "again")
    assert again.config.ordered


@pytest.mark.parametrize("task", [name for name in ENCODER_TASKS if name != "ner"])
def test_predict_proba_has_the_scores_of_predict_under_id2label(task, folders):
    model, inputs = AutoModel.from_pretrained(folders[task]), inputs_of(task)
    chances = model.predict_proba(inputs)
    assert chances.sum(1) == pytest.approx(1) and model.predict_proba([]).shape == (0, len(model.config.id2label))
    for row, answer in zip(chances, model.predict(inputs), strict=True):
        name = " > ".join(answer["path"]) if "path" in answer else str(answer["label"])
        assert row[model.config.label2id[name]] == pytest.approx(answer["score"])
