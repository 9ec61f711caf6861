"""Rows with several paths, in both tasks that have a tree."""

import math
import random

import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from tiny import PATHS, decoded, tiny_model
from transformers import AutoModel

import headzoo
from headzoo.models.heads.losses import cross_entropy
from headzoo.tasks import TASKS
from headzoo.tasks.hierarchy.reader import PathColumns, read_paths

TOPICS = {"Billing-Card": "card", "Billing-Invoice": "invoice", "Delivery-Late/Lost": "parcel", "Feedback": "staff"}


def mixed(count):
    chosen = [random.Random(seed).sample(list(TOPICS), 1 + seed % 3) for seed in range(count)]
    texts = [" and ".join(map(TOPICS.get, names)) + " please" * (n % 11) for n, names in enumerate(chosen)]
    return pd.DataFrame({"text": texts, "label": map("|".join, chosen)})


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("A > b|C| a > B |", {"path_separator": "|"}),
        ([["A", "b"], ["C"]], {}),
        ('[["A", "b"], ["C"]]', {}),
        (["A > b", "C"], {"path_separator": "|"}),
    ],
)
def test_ways_to_write_several_paths(cell, options):
    assert [[name.upper() for name in path] for path in read_paths([cell], PathColumns(**options))] == [
        ["A", "B"],
        ["C"],
    ]


def test_true_paths_share_the_loss():
    logits = torch.tensor([[0.5, 0.25, 0.25]] * 3).log()
    loss = cross_entropy(logits, torch.tensor([[0, 1], [0, -100], [-100, -100]]))
    assert loss.item() == pytest.approx((1.5 + 1 + 0) * math.log(2) / 3)


def test_in_format_1_the_threshold_is_a_share_of_the_best_score(encoder):
    logits = torch.tensor([[0.1, 0.5, 0.3, 0.02, 0.02, 0.02, 0.02, 0.02]]).log()
    [prediction] = decoded(tiny_model(encoder, threshold=0.5, format_version=1), logits)
    assert (prediction["path"], prediction["paths"]) == (PATHS[1], [PATHS[1], PATHS[2]])
    assert prediction["scores"] == pytest.approx([0.5, 0.3])
    assert len(decoded(tiny_model(encoder), logits, threshold=0.19)[0]["paths"]) == 3


def test_each_path_has_its_own_probability(encoder):
    model, logits = tiny_model(encoder, threshold=0.4), torch.tensor([[0.1, 0.9, 0.6, *[0.01] * 5], [0.2] * 8]).logit()
    two, one = decoded(model, logits)
    assert (two["paths"], two["scores"], one["paths"]) == (PATHS[1:3], pytest.approx([0.9, 0.6]), PATHS[:1])
    two, one = decoded(model, logits, min_precision=0.8)
    assert (two["paths"], two["best"]["paths"], two["unsure"], one["path"]) == (PATHS[1:2], PATHS[1:3], True, [])


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_scikit_learns(seed):
    chance = random.Random(seed)
    given, true = ([chance.sample(PATHS, chance.randint(1, 2)) for _ in range(200)] for _ in range(2))
    scores = TASKS["hierarchy"].scorer.score(None, [{"path": paths[0], "paths": paths} for paths in given], true)
    nodes = [{"/".join(path[: k + 1]) for path in row for k in range(len(path))} for row in true + given]
    hot = MultiLabelBinarizer().fit_transform(nodes)
    for mean in ("micro", "macro"):
        assert scores[f"{mean}_f1"] == pytest.approx(f1_score(hot[:200], hot[200:], average=mean))
    assert scores["path_accuracy"] == sum(sorted(g) == sorted(t) for g, t in zip(given, true, strict=True)) / 200


@pytest.mark.parametrize("task", ["hierarchy", "retrieval"])
def test_several_paths_are_learnt(task, quick):
    options = {"freeze_encoder": False, "num_train_epochs": 6, "learning_rate": 2e-3, "head_warmup_epochs": 1}
    headzoo.train(task, mixed(300), label_separator="-", path_separator="|", **quick | options)
    model = AutoModel.from_pretrained(quick["output_dir"])
    assert model.config.threshold != 0.3 and headzoo.evaluate(model, mixed(60))["micro_f1"] > 0.95
    answer = model.predict("parcel and card")
    assert sorted(answer["paths"]) == [["Billing", "Card"], ["Delivery", "Late/Lost"]] and min(answer["scores"]) > 0.7


def test_what_cannot_take_several_paths_says_so(quick):
    with pytest.raises(headzoo.UserError, match=r"may be several paths.* add --path_separator"):
        headzoo.train("hierarchy", mixed(30), label_separator="-", **quick)
    with pytest.raises(headzoo.UserError, match="need the tree head"):
        headzoo.train("hierarchy", mixed(30), label_separator="-", path_separator="|", head="mlp", **quick)
