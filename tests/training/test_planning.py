"""Choosing the encoder and the schedule, keeping a time limit, and training on all of few rows."""

import json
import random
from types import SimpleNamespace

import pytest
import torch
from tiny import sample_frame
from transformers import get_linear_schedule_with_warmup

import headzoo
from headzoo.defaults import ENGLISH_ENCODER, MULTILINGUAL_ENCODER
from headzoo.planning.choosing import choose_encoders, make_plan
from headzoo.planning.facts import Hardware, RowFacts
from headzoo.settings.run_settings import make_settings
from headzoo.splits.sampling import deal_folds
from headzoo.tasks import TASKS
from headzoo.training import timekeeping
from headzoo.training.trainer import HeadzooTrainer

CPU, GPU = Hardware(False, flops=5e11), Hardware(True, flops=1e14)


def facts(rows, tokens=40, **more):
    return RowFacts(rows, rows // 10, labels=5, tokens=tokens, tokens_when_cut=min(tokens, 256), **more)


def chosen(task, rows, hardware=CPU, **flags):
    settings = make_settings(TASKS[task], {}, flags)
    encoder = choose_encoders(settings, rows, hardware)[0]
    return encoder, make_plan(settings, rows, encoder, hardware)


def test_few_rows_or_a_gpu_get_a_larger_encoder_and_the_task_decides_its_kind():
    assert chosen("classify", facts(50_000))[0].name == ENGLISH_ENCODER
    assert chosen("classify", facts(300))[0].name == "sentence-transformers/all-mpnet-base-v2"
    assert chosen("ner", facts(300))[0].name == chosen("ner", facts(50_000), GPU)[0].name == "FacebookAI/roberta-base"
    assert chosen("ner", facts(50_000, language_shares={"es": 1.0}))[0].name == MULTILINGUAL_ENCODER


def test_without_a_limit_the_measured_speed_changes_nothing():
    assert chosen("rating", facts(3000), Hardware(False, flops=1e9)) == chosen("rating", facts(3000), CPU)


@pytest.mark.parametrize("flags", [{"encoder_size": "small"}, {"freeze_encoder": True}])
def test_a_quick_model_can_be_asked_for(flags):
    assert chosen("classify", facts(300), GPU, **flags)[0].name == ENGLISH_ENCODER


@pytest.mark.parametrize(("limit", "stage"), [("20s", "head"), ("5m", "fine_tuning")])
def test_with_no_time_for_more_than_a_few_steps_the_head_trains_alone(limit, stage):
    assert chosen("rating", facts(3000, tokens=200, test=1500), time_limit=limit)[1].main.name == stage


def test_a_limit_leaves_the_users_epochs_alone():
    plan = chosen("rating", facts(5000), time_limit="30s", num_train_epochs=7)[1]
    assert plan.main.arguments["num_train_epochs"] == 7


@pytest.mark.parametrize("task", ["classify", "rating", "ner"])
def test_more_time_never_gives_a_smaller_encoder_and_a_large_one_fits_its_limit(task):
    generator = random.Random(0)
    for _ in range(10):
        rows, sizes = facts(generator.randint(100, 20_000), generator.randint(10, 300)), []
        for minutes in (1, 3, 10, 30, 120):
            encoder, plan = chosen(task, rows, time_limit=f"{minutes}m")
            assert encoder.name == ENGLISH_ENCODER or plan.seconds <= 60 * minutes
            sizes.append(encoder.layer_weights)
        assert sizes == sorted(sizes)


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1.5 min", 90), ("1h30m", 5400), ("2 Hours", 7200)])
def test_a_time_limit_is_read_as_people_write_it(text, seconds):
    assert make_settings(TASKS["rating"], {}, {"time_limit": text}).run.seconds == seconds


@pytest.mark.parametrize("text", ["10", "soon", "0s", "-1m"])
def test_a_limit_without_a_unit_or_any_time_is_refused(text):
    with pytest.raises(headzoo.UserError, match="--time_limit"):
        make_settings(TASKS["rating"], {}, {"time_limit": text})


@pytest.mark.parametrize(("step_seconds", "steps"), [(0.5, 100), (2, 45), (10, 9)])
def test_a_stage_ends_by_its_deadline_with_the_rate_decayed(step_seconds, steps, monkeypatch):
    """The plan expects 100 steps in 90 seconds, and 90 seconds are left."""
    now = 0
    monkeypatch.setattr(timekeeping, "time", SimpleNamespace(monotonic=lambda: now))
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    schedule = get_linear_schedule_with_warmup(optimizer, 10, 100)
    state, control = SimpleNamespace(global_step=0, max_steps=100), SimpleNamespace(should_training_stop=False)
    deadline = timekeeping.Deadline(end=90, own_seconds=90, later_seconds=0)
    deadline.on_train_begin()
    while state.global_step < 100 and not control.should_training_stop:
        now, state.global_step = now + step_seconds, state.global_step + 1
        optimizer.step()
        schedule.step()
        deadline.on_step_end(None, state, control, lr_scheduler=schedule)
    assert state.global_step == steps and schedule.get_last_lr() == [0]


def test_plan_shows_what_train_then_does(encoder, command, tmp_path):
    flags = {"model_name_or_path": encoder, "num_train_epochs": 1, "time_limit": "1h"}
    status, [plan], _ = command("plan", "rating", **flags)
    assert status == 0 and not list(tmp_path.iterdir())
    assert command("train", "rating", output_dir=tmp_path, **flags)[0] == 0
    [stage], history = plan["stages"], json.loads((tmp_path / "metrics.json").read_text())["history"]
    assert history[stage["name"]][-1]["step"] == -(-stage["rows"] // stage["per_device_train_batch_size"])


def test_folds_hold_each_row_once_and_keep_equal_texts_together():
    keys, strata = [number // 2 for number in range(100)], [number // 20 for number in range(100)]
    dealt = deal_folds(keys, strata, 5, random.Random(0))
    assert sorted(row for fold in dealt for row in fold) == list(range(100))
    assert all(row ^ 1 in fold for fold in dealt for row in fold)
    assert all({strata[row] for row in fold} == set(range(5)) for fold in dealt)


def test_few_rows_all_train_and_are_scored_by_heads_that_never_saw_them(folds, quick, command, tmp_path):
    """The labels are random, so only a head that had seen a row could know its label."""
    rows = sample_frame("classify")[:60].assign(label=random.Random(0).choices("abcdef", k=60))
    rows.to_csv(file := tmp_path / "rows.csv", index=False)
    options = quick | {"train_file": file, "test_file": file, "num_train_epochs": 25, "head_learning_rate": 0.05}
    options |= {"lexicon": False, "head_dropout": 0, "precision": "fp32", "per_device_train_batch_size": 16}
    status, [scores], err = command("train", "classify", **options)
    assert status == 0 and "60 train, 0 validation" in err
    assert scores["validation"]["out_of_fold_rows"] == 60 and scores["validation"]["accuracy"] < 0.35
    assert scores["test"]["accuracy"] > 0.6


def test_a_run_with_folds_resumes_to_the_same_weights(folds, quick, monkeypatch, tmp_path):
    options = quick | {"freeze_encoder": False, "head_warmup_epochs": 1, "num_train_epochs": 2, "precision": "fp32"}
    whole, step = (
        headzoo.train("hierarchy", **options | {"output_dir": tmp_path / "whole"}),
        HeadzooTrainer.training_step,
    )

    def step_or_stop(trainer, *args):
        if trainer.state.epoch > 1:
            raise KeyboardInterrupt
        return step(trainer, *args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(HeadzooTrainer, "training_step", step_or_stop)
        headzoo.train("hierarchy", **options)
    resumed = headzoo.train("hierarchy", resume_from_checkpoint=True, **options)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())
    assert resumed.config.temperature == pytest.approx(whole.config.temperature)
