"""Every field of TrainingArguments works or is refused; who chooses the best model; and what trackers get."""

import json
from dataclasses import fields

import pandas as pd
import pytest
import torch
from tiny import save_encoder
from transformers import SchedulerType, TrainerCallback, TrainingArguments
from transformers.integrations import integration_utils
from transformers.training_args import OptimizerNames

import headzoo
from headzoo.settings.options import DataOptions
from headzoo.settings.trainer_flags import INAPPLICABLE
from headzoo.training import stages
from headzoo.training.trainer import HeadzooTrainer

# Each of these changes the update, alone.
CHANGING = {
    **{"per_device_train_batch_size": 5, "num_train_epochs": 3, "max_steps": 2, "learning_rate": 0.02, "seed": 1},
    **{"lr_scheduler_type": "cosine", "warmup_steps": 3, "optim": "adafactor", "weight_decay": 0.9, "data_seed": 1},
    **{"adam_beta1": 0.5, "adam_beta2": 0.5, "adam_epsilon": 0.1, "max_grad_norm": 1e-9, "dataloader_drop_last": True},
    **{"gradient_accumulation_steps": 2, "train_sampling_strategy": "sequential", "neftune_noise_alpha": 5},
}
# Each of these sets must leave the update as it is.
NEUTRAL = [
    {"logging_strategy": "steps", "logging_steps": 1, "logging_first_step": True, "logging_nan_inf_filter": False}
    | {"log_on_each_node": False, "log_level": "error", "log_level_replica": "error", "disable_tqdm": False}
    | {"report_to": "none", "run_name": "a", "project": "a", "skip_memory_metrics": False, "torch_empty_cache_steps": 1}
    | {"trackio_space_id": "a/b", "trackio_bucket_id": "a/b", "trackio_static_space_id": "a/b"}
    | {"save_strategy": "epoch", "save_only_model": True, "save_total_limit": 2, "load_best_model_at_end": False}
    | {
        "eval_strategy": "epoch",
        "per_device_eval_batch_size": 2,
        "eval_accumulation_steps": 1,
        "ignore_data_skip": True,
    }
    | {"metric_for_best_model": "f1", "greater_is_better": True, "restore_callback_states_from_checkpoint": False},
    {"ddp_find_unused_parameters": True, "ddp_bucket_cap_mb": 1, "ddp_broadcast_buffers": True, "ddp_timeout": 60}
    | {"ddp_static_graph": True, "local_rank": 0, "average_tokens_across_devices": False, "use_cpu": True}
    | {"dataloader_num_workers": 1, "dataloader_prefetch_factor": 1, "dataloader_multiprocessing_context": "fork"}
    | {"dataloader_pin_memory": False, "dataloader_in_order": True, "auto_find_batch_size": True, "tf32": False},
    {"activation_checkpointing": True, "activation_checkpointing_kwargs": {"use_reentrant": True}},
    {"gradient_checkpointing": True, "gradient_checkpointing_kwargs": {"every_n_layers": 2}},
    {"include_num_input_tokens_seen": "all"},
]
# These change the order of random numbers, or need one another.
RUNNING = [
    {"eval_steps": 2, "save_steps": 2, "eval_delay": 3, "eval_on_start": True, "bf16": True, "precision": "auto"},
    {"optim": "sgd", "optim_args": "momentum=0.5", "dataloader_num_workers": 1, "dataloader_persistent_workers": True},
    {"lr_scheduler_type": "cosine_with_min_lr", "lr_scheduler_kwargs": {"min_lr_rate": 0.1}, "full_determinism": False},
    {"train_sampling_strategy": "group_by_length"},
    {"train_sampling_strategy": "batch_rebalance"},
    {"torch_compile": True, "torch_compile_backend": "eager", "torch_compile_mode": "default", "max_steps": 1},
]
OF_THE_ENCODER = ("neftune", "checkpointing", "include_num_input", "group_by_length", "batch_rebalance")
REFUSED = [
    *({name: value} for name, value in [("label_smoothing_factor", 0.1), ("fp16", True), ("tf32", True)]),
    *({name: value} for name, value in [("max_steps", 0), ("weight_decay", -1), ("adam_beta1", 2), ("seed", -1)]),
    *({name: value} for name, value in [("report_to", "wandb"), ("ddp_backend", "gloo"), ("optim", "lomo")]),
    *({name: "x"} for name in ("lr_scheduler_kwargs", "optim_args", "torch_compile_backend", "report_to")),
    {"lr_scheduler_type": "warmup_stable_decay"},
    {"dataloader_persistent_workers": True},
    {"dataloader_drop_last": True, "per_device_train_batch_size": 500},
    {"eval_on_start": True, "validation_fraction": 0},
    {"save_strategy": "best", "validation_fraction": 0},
    {"activation_checkpointing": True, "activation_checkpointing_kwargs": {"offload": True}},
]


class TrainingStartedError(Exception):
    """Raised in place of any work."""


@pytest.fixture(params=["fine-tuning", "frozen"])
def options(request, quick):
    brief = {"max_train_samples": 40, "num_train_epochs": 2, "precision": "fp32", "overwrite_output_dir": True}
    return quick | brief | {"freeze_encoder": request.param == "frozen"}


@pytest.fixture
def no_training(monkeypatch):
    def start(_):
        raise TrainingStartedError

    monkeypatch.setattr(stages.Training, "run", start)


def weights_with(flags, options):
    """None where a frozen encoder refuses them, as it must."""
    if options["freeze_encoder"] and any(word in str(flags) for word in OF_THE_ENCODER):
        with pytest.raises(headzoo.UserError, match=r"does not apply: .*frozen"):
            headzoo.train("ner", **options | flags)
        return None
    return torch.cat([weight.flatten() for weight in headzoo.train("ner", **options | flags).parameters()])


def test_the_lists_above_have_every_field():
    listed = {name for flags in (CHANGING, *NEUTRAL, *RUNNING, *REFUSED, INAPPLICABLE) for name in flags}
    ours = {"resume_from_checkpoint", *(item.name for item in fields(DataOptions))}  # each has tests of its own
    assert {item.name for item in fields(TrainingArguments) if item.init} - ours - listed == set()


def test_accepted_flags_do_what_they_say(options):
    plain = weights_with({}, options)
    for name, value in CHANGING.items():
        changed = weights_with({name: value}, options)
        assert changed is None or (changed.isfinite().all() and not torch.allclose(changed, plain, atol=1e-6)), name
    for flags in NEUTRAL:
        same = weights_with(flags, options)
        assert same is None or torch.allclose(same, plain, atol=1e-6), flags
    for flags in RUNNING:
        trained = weights_with(flags, options)
        assert trained is None or trained.isfinite().all(), flags


def test_the_others_are_refused_in_a_line_before_training(options, no_training, command):
    switches = {item.name for item in fields(TrainingArguments) if item.type is bool}
    for flags in [*REFUSED, *({name: True if name in switches else "end"} for name in INAPPLICABLE)]:
        words = {name: json.dumps(value) if isinstance(value, dict) else value for name, value in flags.items()}
        status, printed, err = command("train", "ner", **options | words)
        assert (status, printed) == (2, []) and err.splitlines()[-1].startswith("headzoo: "), flags


@pytest.mark.parametrize(("name", "kinds"), [("optim", OptimizerNames), ("lr_scheduler_type", SchedulerType)])
def test_an_optimizer_or_a_schedule_trains_or_is_refused_by_name(name, kinds, quick, monkeypatch):
    started, run, trained = [], stages.Training.run, 0
    monkeypatch.setattr(stages.Training, "run", lambda training: started.append(1) or run(training))
    for kind in kinds:
        try:
            headzoo.train("rating", max_train_samples=20, overwrite_output_dir=True, **quick | {name: kind.value})
            trained += 1
        except headzoo.UserError as error:
            assert f"--{name} {kind.value}" in str(error) and "\n" not in str(error)
    assert len(started) == trained >= 6


def test_label_smoothing_is_the_heads_own_or_refused(quick):
    assert headzoo.train("pair", label_smoothing_factor=0.1, **quick).head.smoothing == 0.1
    with pytest.raises(headzoo.UserError, match="it would replace the loss of the rating task"):
        headzoo.train("rating", label_smoothing_factor=0.1, **quick)


def test_an_encoder_without_checkpointing_refuses_it(quick, no_training, tmp_path):
    options = {"model_name_or_path": save_encoder(tmp_path / "mpnet", "mpnet"), "freeze_encoder": False}
    with pytest.raises(headzoo.UserError, match="a mpnet encoder has none"):
        headzoo.train("rating", activation_checkpointing=True, **quick | options)


def test_of_several_gpus_one_is_used_and_the_batch_stays(quick, command, monkeypatch):
    seen, train = [], HeadzooTrainer.train

    def noting(trainer, **given):
        output = train(trainer, **given)
        seen.append((trainer.args.train_batch_size, type(trainer.model_wrapped).__name__))
        return output

    monkeypatch.setattr(HeadzooTrainer, "train", noting)
    monkeypatch.setattr(TrainingArguments, "n_gpu", property(lambda _: 4))
    status, _, err = command("train", "ner", **quick | {"freeze_encoder": False, "per_device_train_batch_size": 8})
    assert (status, seen) == (0, [(8, "NerModel")]) and "one of 4 GPUs. To use all: accelerate launch" in err


def contrary_rows(sample, count):
    """The better a model fits the sample, the worse it does on these."""
    rows = pd.concat([sample.assign(text=sample.text[::-1].to_numpy())] * 2)[:count]
    return rows.assign(text=rows.text + " please")


@pytest.mark.parametrize(("count", "chooses"), [(199, False), (200, True)])
def test_few_validation_rows_choose_no_epoch_and_no_stage(count, chooses, sample, quick, tmp_path):
    options = quick | {"freeze_encoder": False, "num_train_epochs": 5, "learning_rate": 1.0, "head_warmup_epochs": 3}
    held = sample[:100].sample(count, replace=True, random_state=0)
    model = headzoo.train("hierarchy", sample, held, **options)
    record = json.loads((quick["output_dir"] / "metrics.json").read_text())
    assert record["kept"] == ("head" if chooses else "fine_tuning")
    if not chooses:
        last = headzoo.train(
            "hierarchy", sample, held, **options | {"save_strategy": "no", "output_dir": tmp_path / "b"}
        )
        torch.testing.assert_close(model.state_dict(), last.state_dict(), atol=0, rtol=0)
        assert record["history"]["fine_tuning"][-1]["epoch"] == 5


def test_trackers_end_on_the_saved_models_scores(sample, quick, monkeypatch):
    events = []

    class Tracker(TrainerCallback):
        def on_log(self, args, state, control, logs=None, **more):
            events.append(dict(logs))

        def on_train_end(self, *args, **more):
            events.append("end")

    monkeypatch.setitem(integration_utils.INTEGRATION_TO_CALLBACK, "tensorboard", Tracker)
    options = quick | {"num_train_epochs": 30, "head_learning_rate": 0.05, "metric_for_best_model": "loss"}
    model = headzoo.train(
        "hierarchy", sample, contrary_rows(sample, 50), sample[:30], report_to="tensorboard", **options
    )
    *epochs, final, end = events
    losses = [logs["eval_loss"] for logs in epochs if "eval_loss" in logs]
    assert end == "end" and "end" not in epochs and final["eval_loss"] == min(losses) < losses[-1]
    for prefix, rows in [("eval", contrary_rows(sample, 50)), ("test", sample[:30])]:
        expected = headzoo.evaluate(model, rows)
        assert [final[f"{prefix}_{name}"] for name in ("micro_f1", "ece")] == pytest.approx(
            [expected["micro_f1"], expected["ece"]], abs=1e-3
        )
