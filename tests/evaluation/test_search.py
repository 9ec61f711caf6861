"""`compare` and `sweep`."""

import json
import random

import optuna
import pytest
from tiny import sample_frame, tiny_model
from transformers import TrainingArguments

import headzoo
from headzoo.search import sweep
from headzoo.search.space import Variants
from headzoo.tasks import TASKS
from headzoo.tasks.classify.metrics import ClassScores
from headzoo.tasks.metrics import bootstrap
from headzoo.training import features
from headzoo.training.trainer import HeadzooTrainer

VARY = {
    "classify": "lexicon=true,false",
    "hierarchy": "head=tree,mlp",
    "pair": "equalize_classes=false,true",
    "retrieval": "window_pooling=best,mean",
    "ner": "head=crf,softmax",
    "rating": "loss=ordinal,mse",
    "ner_features": "window=1,2",
}


@pytest.mark.parametrize(
    ("flags", "words", "sizes"),
    [
        ({}, ["freeze_encoder=true,false"], ["small", "small"]),
        ({}, ["encoder_size=medium,base"], ["medium", "base"]),
        ({"time_limit": "5m"}, ["seed=1,2"], [None, None]),
    ],
)
def test_variants_share_the_small_encoder_unless_the_user_chooses(flags, words, sizes):
    variants = Variants.parse(TASKS["rating"], {}, flags, words)
    assert [variants.settings(point).run.encoder_size for point in variants.grid()] == sizes


def trials(folder):
    return optuna.load_study(study_name="headzoo", storage=f"sqlite:///{folder / sweep.STUDY}").trials


@pytest.mark.parametrize("task", TASKS)
def test_compare_scores_variants_as_train_does_beside_two_baselines(task, quick, command):
    folder = quick.pop("output_dir")
    flags = quick if TASKS[task].has_encoder else {}
    status, rows, err = command("compare", task, vary=VARY[task], **flags)
    (name, values), metric = VARY[task].split("="), TASKS[task].scorer.main_metric
    assert status == 0 and len(rows) == 4 and f"95% of {metric}" in err
    assert TASKS[task].scorer.merit(rows[1]) > TASKS[task].scorer.merit(rows[0])
    assert all(row["interval"][0] <= row[metric] <= row["interval"][1] for row in rows) and rows[3]["megabytes"] > 0
    [trained] = command("train", task, output_dir=folder, **flags | {name: values.split(",")[1]})[1]
    assert rows[3][metric] == pytest.approx(trained["test"][metric])


@pytest.mark.parametrize("rows", [150, 3000])
def test_the_interval_is_near_the_binomial_one(rows):
    pairs = [("a", "a" if n % 10 < 7 else "b") for n in range(rows)]
    random.Random(1).shuffle(pairs)
    half = 1.96 * (0.7 * 0.3 / rows) ** 0.5
    assert bootstrap(pairs, [ClassScores()], "accuracy") == pytest.approx((0.7 - half, 0.7 + half), abs=half / 4)


def test_a_sweep_reuses_vectors_resumes_skips_the_test_file_and_writes_the_best(quick, command, monkeypatch, tmp_path):
    (tmp_path / "test.csv").write_text('a "broken\n"file')
    flags = quick | {
        "train_file": TASKS["rating"].sample_file("train"),
        "test_file": tmp_path / "test.csv",
        "optim": "sgd",
    }
    words = ["sweep", "rating", "--vary", "head_learning_rate=0.001..0.1", "momentum=0,0.9"]
    encoded, encode, fit = [], features.in_shares, sweep.fit_model
    monkeypatch.setattr(features, "in_shares", lambda *given: encoded.append(given[1].row_count) or encode(*given))

    def cut_off(*given):
        if len(trials(quick["output_dir"])) == 4:
            raise KeyboardInterrupt
        return fit(*given)

    monkeypatch.setattr(sweep, "fit_model", cut_off)
    assert command(*words, search="grid", **flags)[0] == 130 and sum(encoded) == len(sample_frame("rating"))
    [result] = command(*words, search="grid", **flags)[1]
    done = [trial for trial in trials(quick["output_dir"]) if trial.state.name == "COMPLETE"]
    points = sorted(tuple(trial.user_attrs["point"].values()) for trial in done)
    assert points == [(rate, momentum) for rate in (0.001, 0.01, 0.1) for momentum in (0, 0.9)]
    assert result["mse"] == min(trial.value for trial in done) and len({trial.value for trial in done}) == 6

    headzoo.train(result["recipe"], output_dir=tmp_path / "best", test=TASKS["rating"].sample_file("test"))
    assert json.loads((tmp_path / "best/metrics.json").read_text())["validation"]["mse"] == pytest.approx(result["mse"])

    assert (
        command(*words, search="random", trials=3, spread=0.02, head_learning_rate=0.01, **flags)[1][0]["trials"] == 9
    )
    rates = {trial.user_attrs["point"]["head_learning_rate"] for trial in trials(quick["output_dir"])[-3:]}
    assert len(rates) == 3 and all(0.007 < rate < 0.014 for rate in rates)
    assert "a sweep on other rows" in command(*words, max_train_samples=50, **flags)[2]


def test_tpe_prunes_and_another_pooling_gets_its_own_vectors(quick, command):
    flags = quick | {"num_train_epochs": 3, "trials": 8, "save_strategy": "no"}
    [result] = command("sweep", "rating", "--vary", "head_learning_rate=1e-5..1", "pooling=mean,max", **flags)[1]
    assert result["trials"] == 8 and "PRUNED" in {trial.state.name for trial in trials(quick["output_dir"])}
    [trained] = command("train", result["recipe"], output_dir=quick["output_dir"] / "best")[1]
    assert trained["validation"]["mse"] == pytest.approx(result["mse"])


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("validation_fraction=0.1,0.2", "must be scored on the same rows"),
        ("los=mse", "Did you mean loss"),
        ("learning_rate=1..0", "the lower first"),
        ("loss=mse,huber", "invalid choice"),
    ],
)
def test_a_bad_space_is_refused(word, message, command):
    assert message in command("compare", "rating", vary=word)[2]


@pytest.mark.parametrize(("optim", "key", "value"), [("sgd", "momentum", 0.5), ("adamw_torch", "betas", (0.5, 0.999))])
def test_momentum_reaches_every_group_of_the_optimizer(optim, key, value, encoder, tmp_path):
    args = TrainingArguments(tmp_path, optim=optim, use_cpu=True)
    optimizer = HeadzooTrainer(tiny_model(encoder), args, head_learning_rate=0.1, momentum=0.5).create_optimizer()
    assert {group[key] for group in optimizer.param_groups} == {value}
