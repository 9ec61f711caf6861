"""Two real processes, runs that are cut off, and rows that do not fit in memory."""

import json
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pyarrow as pa
import pytest
import torch
from safetensors.torch import load_file
from tiny import ENCODER_TASKS, ROOT, close_to, run_process, sample_frame
from transformers import AutoModel, Trainer

import headzoo
from headzoo.data.storage import on_disk
from headzoo.models.runtime import lengths
from headzoo.tasks import TASKS, metrics
from headzoo.training import runs
from headzoo.training.features import FeatureCache
from headzoo.training.trainer import HeadzooTrainer

RANKS = """
import gc, json, os, sys, headzoo, headzoo.training.fitting
saver = headzoo.training.fitting.save_with_card
def only_first(*given):
    assert os.environ["RANK"] == "0"
    saver(*given)
headzoo.training.fitting.save_with_card = only_first
for task, options in json.loads(sys.argv[1]):
    gc.freeze()
    headzoo.train(task, **options)
"""
NO_CHANCE = {"token_dropout": 0.0, "head_dropout": 0.0, "offset_dropout": 0.0}


def weights(folder):
    return load_file(Path(folder, "model.safetensors"))


def test_two_ranks_make_the_update_of_one_and_count_each_row_once(encoder, tmp_path):
    jobs = []
    for task in ENCODER_TASKS:
        for name, rows in [("train", sample_frame(task)[:48]), ("held", sample_frame(task, "test")[:13])]:
            rows.to_json(tmp_path / f"{task}-{name}.jsonl", orient="records", lines=True)
        known = TASKS[task].spec_class.__dataclass_fields__
        options = {name: value for name, value in NO_CHANCE.items() if name in known and "only" in known[name].metadata}
        options |= {
            f"{split}_file": f"{tmp_path}/{task}-{name}.jsonl"
            for split, name in [("train", "train"), ("validation", "held")]
        }
        options |= {"model_name_or_path": encoder, "precision": "fp32", "optim": "sgd", "num_train_epochs": 2}
        options |= {
            "learning_rate": 0.05,
            "metric_for_best_model": TASKS[task].scorer.main_metric,
            "disable_tqdm": True,
            "report": False,
        }
        jobs += [(task, options | {"freeze_encoder": True}), (task, options | {"head_warmup_epochs": 0})]

    def sized(batch, name):
        more = ({"per_device_train_batch_size": batch, "output_dir": f"{tmp_path}/{name}{n}"} for n in range(len(jobs)))
        return [(task, options | own) for (task, options), own in zip(jobs, more, strict=True)]

    (tmp_path / "ranks.py").write_text(RANKS)
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--standalone",
        "--local_addr=127.0.0.1",
    ]
    run_process(*launch, "ranks.py", json.dumps(sized(4, "two")), cwd=tmp_path, GLOO_SOCKET_IFNAME="lo")
    for number, (task, options) in enumerate(sized(8, "one")):
        headzoo.train(task, **options)
        one, two = (tmp_path / f"{name}{number}" for name in ("one", "two"))
        # A vector near two groups of the memory may go to either.
        learnt = [{name: value for name, value in weights(each).items() if "memory" not in name} for each in (two, one)]
        torch.testing.assert_close(*learnt, atol=2e-3, rtol=1e-3, msg=lambda m, t=task: f"{t}: {m}")
        scores = headzoo.evaluate(two, options["validation_file"])
        assert scores.pop("rows") == 13
        assert json.loads((two / "metrics.json").read_text())["validation"] == close_to(scores)


def test_the_documented_launch_config_starts_two_ranks_and_one_prints(encoder, tmp_path):
    launch = [
        Path(sys.executable).with_name("accelerate"),
        "launch",
        "--config_file",
        ROOT / "docs/launch/processes.yaml",
    ]
    words = ["train", "hierarchy", "--model_name_or_path", encoder, "--max_steps", 2, "--head_warmup_epochs", 1]
    printed = run_process(
        *launch, ROOT / "run_task.py", *words, "--save_steps", 2, cwd=tmp_path, GLOO_SOCKET_IFNAME="lo"
    )
    assert json.loads(printed)["test"]["rows"] == 45
    assert len(list(tmp_path.glob("outputs/hierarchy/checkpoint-2/rng_state_*.pth"))) == 2


PHASES = {
    "encoding": (FeatureCache, "features", 1),
    "warm-up": (HeadzooTrainer, "training_step", 2),
    "fine-tuning": (HeadzooTrainer, "training_step", -2),
    "checkpoint": (Trainer, "_save_optimizer_and_scheduler", -1),
    "saving": (runs, "recipe_text", 1),
}


@pytest.mark.parametrize(
    ("task", "phase", "extra"),
    [
        *(("hierarchy", phase, {}) for phase in PHASES),
        *((task, "fine-tuning", {"save_steps": 2, "validation_fraction": 0}) for task in ENCODER_TASKS[1:]),
        ("pair", "fine-tuning", {"lora": True}),
        ("rating", "saving", {"num_train_epochs": 30, "early_stopping_patience": 1, "learning_rate": 0.01}),
    ],
)
def test_after_ctrl_c_a_resumed_run_ends_as_an_unbroken_one(task, phase, extra, quick, command, monkeypatch, tmp_path):
    options = quick | {"freeze_encoder": False, "head_warmup_epochs": 1, "num_train_epochs": 3, "max_train_samples": 40}
    options |= extra
    (owner, name, stop), calls, limit = PHASES[phase], [], [0]
    original = getattr(owner, name)

    def counted(*args, **kwargs):
        calls.append(1)
        if len(calls) == limit[0]:
            raise KeyboardInterrupt
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, counted)
    assert command("train", task, **options | {"output_dir": tmp_path / "whole"})[0] == 0
    limit[0] = len(calls) + (stop if stop > 0 else len(calls) + 1 + stop)
    assert command("train", task, **options)[0] == 130 and not (quick["output_dir"] / "config.json").exists()
    status, _, err = command("train", task, "--resume_from_checkpoint", **options)
    assert status == 0 and ("Going on from" in err) == (phase not in ("encoding", "warm-up"))
    torch.testing.assert_close(weights(quick["output_dir"]), weights(tmp_path / "whole"), atol=0, rtol=0)


def test_after_sigkill_in_the_middle_of_saving_too(quick, command, tmp_path):
    options = quick | {"freeze_encoder": False, "num_train_epochs": 2, "precision": "fp32"}
    script = (
        "import os, pathlib, sys, headzoo.cli; move = pathlib.Path.replace;"
        "pathlib.Path.replace = lambda a, b: os.kill(os.getpid(), 9) if b.name == 'config.json' else move(a, b);"
        "headzoo.cli.main(sys.argv[1:])"
    )
    words = ["train", "rating", *(f"--{name}={value}" for name, value in options.items())]
    assert subprocess.run([sys.executable, "-c", script, *words], capture_output=True).returncode == -signal.SIGKILL
    assert "not a model folder" in command("predict", quick["output_dir"], text="a")[2]
    assert command(*words, "--resume_from_checkpoint")[0] == command(*words, output_dir=tmp_path / "whole")[0] == 0
    torch.testing.assert_close(weights(quick["output_dir"]), weights(tmp_path / "whole"))
    assert not list(quick["output_dir"].glob(".saving*"))


@pytest.mark.parametrize("task", TASKS)
def test_scores_do_not_depend_on_the_chunks(task, folders, monkeypatch):
    whole = headzoo.evaluate(folders[task], TASKS[task].sample_file("test"))
    monkeypatch.setattr(metrics, "CHUNK_ROWS", 7)
    monkeypatch.setattr(lengths, "CHUNK_ROWS", 5)
    assert headzoo.evaluate(folders[task], TASKS[task].sample_file("test")) == close_to(whole)


def test_evaluate_holds_only_a_chunk_of_the_rows(folders, monkeypatch, tmp_path):
    monkeypatch.setattr(metrics, "CHUNK_ROWS", 200)
    monkeypatch.setattr(lengths, "CHUNK_ROWS", 200)
    model, peaks = AutoModel.from_pretrained(folders["rating"]), []
    for count in (500, 500, 5000):
        (file := tmp_path / "a.csv").write_text("text,rating\n" + "".join(f"{n}{'x' * 500},3\n" for n in range(count)))
        tracemalloc.start()
        assert headzoo.evaluate(model, file)["rows"] == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 1_000_000  # the texts alone would add 2,250,000


def test_rows_stay_on_disk_and_a_late_batch_may_settle_a_type():
    before = pa.total_allocated_bytes()
    rows = on_disk({"input": ["x" * 100_000] * 10, "target": [["a"] * (n > 3)] * 10} for n in range(20))
    assert pa.total_allocated_bytes() - before < 100_000
    assert (len(rows), rows[0]["target"], rows[-1]["target"]) == (200, [], ["a"])
