"""The Trainer wrapper and its stages, through `headzoo.train`."""

import json
import random

import pytest
import torch
import yaml
from tiny import ENCODER_TASKS, HEADS, TEXTS, batch_of, close_to, tiny_model
from transformers import AutoModel, Trainer, TrainingArguments

import headzoo
from headzoo import UserError, defaults
from headzoo.models.hierarchy import HierarchyModel
from headzoo.planning.validating import with_validation
from headzoo.splits.sampling import hold_out
from headzoo.tasks import TASKS
from headzoo.training.trainer import HeadzooTrainer

FIT = {"num_train_epochs": 300, "head_learning_rate": 0.01, "pooling": "max", "save_strategy": "no"}


def record(options):
    return json.loads((options["output_dir"] / "metrics.json").read_text())


def validations(options, stage):
    return [entry for entry in record(options)["history"][stage] if "eval_loss" in entry]


def encoder_is_pretrained(model, encoder):
    stock = AutoModel.from_pretrained(encoder).state_dict()
    return all(torch.equal(value, stock[name]) for name, value in model.encoder.state_dict().items())


@pytest.fixture
def tuning(quick):
    return quick | {"freeze_encoder": False, "head_warmup_epochs": 1, "precision": "fp32"}


@pytest.mark.parametrize("task", ENCODER_TASKS)
def test_each_task_trains_on_its_sample_and_reloads(task, tuning):
    model = headzoo.train(task, **tuning)
    loaded = AutoModel.from_pretrained(tuning["output_dir"])
    assert type(loaded) is type(model)
    test_file = TASKS[task].sample_file("test")
    assert headzoo.evaluate(model, test_file) == record(tuning)["test"] == close_to(headzoo.evaluate(loaded, test_file))
    files = {
        "config.json",
        "model.safetensors",
        "tokenizer.json",
        "tokenizer_config.json",
        "recipe.yaml",
        "metrics.json",
        "README.md",
    }
    assert {path.name for path in tuning["output_dir"].iterdir() if not path.match("modeling_headzoo_*.py")} == files


@pytest.mark.parametrize("head", HEADS)
def test_each_head_overfits_two_rows_a_class(head, sample, quick):
    rows = sample.groupby(["l1", "l2", "l3"], dropna=False).head(2)
    alone = {"lexicon": False} if head == "tree" else {}
    model = headzoo.train("hierarchy", rows, head=head, validation_fraction=0, **alone, **quick | FIT)
    scores = headzoo.evaluate(model, rows)
    assert (scores["rows"], scores["path_accuracy"]) == (30, 1)


@pytest.mark.parametrize("trainer_class", [HeadzooTrainer, Trainer])
@pytest.mark.parametrize("head", HEADS)
def test_accumulation_2x4_equals_8x1(head, trainer_class, encoder, sample, tmp_path):
    def update(batch_size, accumulation):
        model = tiny_model(encoder, head=head, head_dropout=0.0, hidden_dropout=0.0, teacher_forcing=1.0)
        before = {name: value.clone() for name, value in model.named_parameters()}
        ids = model.preprocess(list(sample.text[:8]))["input_ids"]
        args = TrainingArguments(
            tmp_path,
            per_device_train_batch_size=batch_size,
            gradient_accumulation_steps=accumulation,
            optim="sgd",  # Adam and clipping would hide a wrong scale
            max_grad_norm=0,
            learning_rate=1,
            max_steps=1,
            save_strategy="no",
            use_cpu=True,
        )
        rows = [{"input_ids": row, "attention_mask": [1] * len(row), "labels": n} for n, row in enumerate(ids)]
        trainer_class(model, args, data_collator=model.collate, train_dataset=rows).train()
        return {name: value - before[name] for name, value in model.named_parameters()}

    whole = update(8, 1)
    assert max(change.abs().max() for change in whole.values()) > 0.01
    torch.testing.assert_close(update(2, 4), whole, atol=1e-5, rtol=1e-3)


def test_the_head_and_the_encoder_move_at_their_own_rates(encoder, tmp_path):
    model = tiny_model(encoder, head="mlp", hidden_dropout=0.0)
    batch = batch_of(model, TEXTS) | {"labels": torch.arange(5)}
    model(**batch).loss.backward()
    expected = {n: p - (0.5 if n.startswith("head.") else 0.01) * p.grad for n, p in model.named_parameters()}
    args = TrainingArguments(tmp_path, optim="sgd", learning_rate=0.01, max_grad_norm=0, max_steps=1, use_cpu=True)
    HeadzooTrainer(model, args, data_collator=lambda _: batch, train_dataset=[{}], head_learning_rate=0.5).train()
    torch.testing.assert_close(dict(model.named_parameters()), expected)


def test_a_frozen_encoder_is_unchanged_and_reads_each_row_once(sample, quick, encoder, monkeypatch):
    rows = []
    original = HierarchyModel.forward_features

    def counted(self, input_ids, *args, **kwargs):
        rows.append(len(input_ids))
        return original(self, input_ids, *args, **kwargs)

    monkeypatch.setattr(HierarchyModel, "forward_features", counted)
    model = headzoo.train("hierarchy", sample, head="mlp", **quick | {"num_train_epochs": 3})
    assert sum(rows) == len(sample)
    assert encoder_is_pretrained(model, encoder)


def test_training_stops_early_and_keeps_the_best_model(sample, quick):
    wrong = sample.assign(text=sample.text[::-1].to_numpy())  # the better the fit, the worse these rows get
    options = quick | {"num_train_epochs": 50, "early_stopping_patience": 2, "head": "mlp", "precision": "fp32"}
    model = headzoo.train("hierarchy", sample, wrong, **options)
    losses = [entry["eval_loss"] for entry in validations(options, "head")]
    assert len(losses) == losses.index(min(losses)) + 1 + 2 < 50
    task = TASKS["hierarchy"]
    labels = task.labels.encode(
        model.config, [[row.dropna().tolist()] for _, row in wrong[["l1", "l2", "l3"]].iterrows()]
    )
    loss = model.head(model.embed(list(wrong.text)), torch.tensor(labels)).loss
    assert loss.item() == pytest.approx(min(losses), abs=1e-4)


@pytest.mark.parametrize(("rate", "kept"), [(3e-4, "fine_tuning"), (1.0, "head")])
def test_fine_tuning_is_kept_only_if_it_beats_the_head_alone(rate, kept, sample, tuning, encoder):
    options = {"head_warmup_epochs": 10, "num_train_epochs": 3, "metric_for_best_model": "path_accuracy"}
    model = headzoo.train("hierarchy", sample, sample, learning_rate=rate, **tuning | options)
    assert record(tuning)["kept"] == kept
    assert encoder_is_pretrained(model, encoder) == (kept == "head")
    assert headzoo.evaluate(model, sample)["micro_f1"] == record(tuning)["validation"]["micro_f1"]


@pytest.mark.parametrize(
    "options",
    [
        {"train_sampling_strategy": "group_by_length", "dataloader_drop_last": True},
        {"eval_steps": 4, "metric_for_best_model": "macro_f1", "per_device_eval_batch_size": 7},
        {"save_strategy": "no", "optim": "adafactor", "lr_scheduler_type": "cosine"},
        {"eval_strategy": "no", "max_steps": 2, "label_smoothing_factor": 0.1},
        {"activation_checkpointing": True, "neftune_noise_alpha": 1, "dataloader_num_workers": 1},
        {"save_strategy": "best", "eval_on_start": True, "lr_scheduler_kwargs": {}},
    ],
    ids=lambda options: "-".join(options),
)
def test_validation_scores_are_those_of_the_saved_model(options, sample, tuning):
    headzoo.train("hierarchy", sample, sample, **tuning | {"head_warmup_epochs": 0} | options)
    scores = headzoo.evaluate(tuning["output_dir"], sample)
    scores["overlap_rows"] = scores.pop("rows")
    assert scores == close_to(record(tuning)["validation"]) and scores["overlap_rows"] == len(sample)


@pytest.mark.parametrize("metric", ["mae", "label_mse", "ece", "accuracy"])
def test_the_best_model_has_the_lowest_error_or_the_highest_score(metric):
    given = {"per_device_train_batch_size": 8, "metric_for_best_model": metric}
    assert with_validation(given, 20, "mse")["greater_is_better"] == (metric == "accuracy")


def test_the_test_rows_select_nothing(sample, tuning):
    plain = headzoo.train("hierarchy", sample, **tuning)
    tested = headzoo.train("hierarchy", sample, test=sample.assign(text="x"), overwrite_output_dir=True, **tuning)
    torch.testing.assert_close(tested.state_dict(), plain.state_dict(), atol=0, rtol=0)
    assert record(tuning)["test"]["path_accuracy"] < 0.1 and record(tuning)["test"]["rows"] == len(sample)


@pytest.mark.parametrize("frozen", [False, True])
def test_the_saved_recipe_repeats_the_run(frozen, quick, tmp_path):
    options = quick | {"freeze_encoder": frozen, "num_train_epochs": None, "max_train_samples": 40, "seed": 3}
    options |= {} if frozen else {"head_warmup_epochs": 1}
    first = headzoo.train("hierarchy", TASKS["hierarchy"].sample_file("train"), head="mlp", **options)
    path = quick["output_dir"] / "recipe.yaml"
    recipe = yaml.safe_load(path.read_text())
    assert recipe["label_columns"] == ["l1", "l2", "l3"] and recipe["num_train_epochs"] > 1
    second = headzoo.train(path, output_dir=tmp_path / "again")
    torch.testing.assert_close(second.state_dict(), first.state_dict(), atol=0, rtol=0)


def test_a_run_resumes_from_a_checkpoint(sample, tuning, tmp_path):
    options = tuning | {"num_train_epochs": 2, "save_total_limit": 2, "load_best_model_at_end": False}
    whole = headzoo.train("hierarchy", sample, **options)
    checkpoint = min(tuning["output_dir"].glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1]))
    options |= {"output_dir": tmp_path / "resumed", "resume_from_checkpoint": checkpoint}
    torch.testing.assert_close(headzoo.train("hierarchy", sample, **options).state_dict(), whole.state_dict())


def test_a_loss_that_is_not_finite_stops_the_run(sample, tuning):
    with pytest.raises(UserError, match="the loss is nan at step"):
        headzoo.train("hierarchy", sample, learning_rate=1e30, **tuning)
    assert not (tuning["output_dir"] / "config.json").exists()


@pytest.mark.parametrize("seed", range(20))
def test_the_split_keeps_duplicates_together_and_every_class_in_training(seed):
    chance = random.Random(seed)
    groups, strata = [chance.randrange(150) for _ in range(200)], [chance.randrange(60) for _ in range(200)]
    held = hold_out(groups, strata, 40, random.Random(seed))
    kept = set(range(200)) - held
    assert len(held) == 40 and held == hold_out(groups, strata, 40, random.Random(seed))
    assert not {groups[row] for row in held} & {groups[row] for row in kept}
    assert {strata[row] for row in kept} == set(strata)


def test_one_row_a_class_trains_without_validation(sample, tuning):
    model = headzoo.train("hierarchy", sample.drop_duplicates(["l1", "l2", "l3"]), **tuning)
    assert len(model.config.paths) == 15 and record(tuning)["validation"] is None


def test_defaults_follow_the_data_and_the_encoder():
    small, large = (defaults.fine_tuning_arguments(*case, defaults.Tuning()) for case in [(200, 384), (200_000, 768)])
    for name in ("num_train_epochs", "learning_rate"):
        assert small[name] > large[name]
    for rows in (2, 20, 200, 2000, 200_000):
        head = defaults.head_arguments(rows)
        assert head["num_train_epochs"] * rows / head["per_device_train_batch_size"] >= 500
    assert [defaults.validation_rows(rows) for rows in (200, 8000, 20_000, 200_000)] == [20, 500, 1000, 2000]


@pytest.mark.parametrize(
    ("options", "moved"),
    [
        ({"freeze_embeddings": False}, [True, True, True]),
        ({}, [False, True, True]),
        ({"freeze_layers": 1}, [False, False, True]),
    ],
)
def test_the_lower_part_of_the_encoder_can_stay_frozen(options, moved, tuning, encoder):
    model = headzoo.train("rating", **tuning | options | {"head_warmup_epochs": 0})
    before, after = AutoModel.from_pretrained(encoder).state_dict(), model.encoder.state_dict()
    names = ["embeddings.word_embeddings.weight", *(f"encoder.layer.{n}.output.dense.weight" for n in (0, 1))]
    assert [not torch.equal(before[name], after[name]) for name in names] == moved
    assert all(parameter.requires_grad for parameter in model.parameters())
