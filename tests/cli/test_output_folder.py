"""One run at a time in a folder, resuming only the same run, and a disk that takes no more."""

import resource
import subprocess
import sys
from contextlib import contextmanager

import pytest
from tiny import environment

from headzoo.tasks import TASKS
from headzoo.training.trainer import HeadzooTrainer

HOLDER = """
import pathlib, sys
from headzoo.data.locks import sole_writer
with sole_writer(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_run_in_progress_keeps_out_every_command_that_writes_there(command, quick, folders, monkeypatch):
    (tree := quick["output_dir"].with_name("tree.txt")).write_text("Added")
    others = [
        ["train", "ner_features"],
        ["sweep", "ner_features", "--vary", "window=1,2"],
        ["split", "rating"],
        ["export", folders["rating"]],
        ["extend", folders["retrieval"], "--taxonomy_file", tree],
    ]
    outcomes, train = [], HeadzooTrainer.train

    def train_after_the_others(*args, **kwargs):
        outcomes.extend(command(*words, "--overwrite_output_dir", output_dir=quick["output_dir"]) for words in others)
        return train(*args, **kwargs)

    monkeypatch.setattr(HeadzooTrainer, "train", train_after_the_others)
    assert command("train", "rating", **quick)[0] == 0
    message = f"headzoo: another run is writing to {quick['output_dir']}. Wait for it, or write somewhere else.\n"
    assert outcomes == [(2, [], message)] * len(others)
    assert "rating" in command("predict", quick["output_dir"], text="a")[1][0]


def test_a_killed_run_leaves_no_lock(command, quick):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, quick["output_dir"]], **pipes) as holder:
        holder.stdout.readline()
        assert "another run" in command("train", "rating", **quick)[2]
        holder.kill()
    assert command("train", "rating", **quick)[0] == 0
    assert not list(quick["output_dir"].glob(".*"))


@pytest.fixture
def interrupted(command, quick, sample, monkeypatch, tmp_path):
    """The options of a run that was stopped in its second epoch."""
    sample.to_csv(file := tmp_path / "rows.csv", index=False)
    options, step = quick | {"train_file": file, "num_train_epochs": 2}, HeadzooTrainer.training_step

    def step_or_stop(trainer, *args):
        if trainer.state.epoch > 1:
            raise KeyboardInterrupt
        return step(trainer, *args)

    with monkeypatch.context() as patch:
        patch.setattr(HeadzooTrainer, "training_step", step_or_stop)
        assert command("train", "hierarchy", **options)[0] == 130
    return options


@pytest.mark.parametrize(
    ("old", "new", "flags", "message"),
    [
        ("Billing", "Zahlung", {}, "the label 'Zahlung > Invoices > Copy needed' is new"),
        ("parcel", "packet", {}, "the texts of the training rows have changed"),
        ("", "", {"num_train_epochs": 3}, "--num_train_epochs was 2.0 and is 3.0"),
        ("", "", {"head_dropout": 0.3}, "--head_dropout was 0.2 and is 0.3"),
        ("", "", {"max_grad_norm": 2}, "--max_grad_norm was not given and is 2.0"),
        ("", "", {"seed": 1}, "--seed was 42 and is 1"),
    ],
)
def test_resuming_with_a_change_is_refused_by_name(old, new, flags, message, interrupted, command):
    file, files = interrupted["train_file"], sorted(interrupted["output_dir"].rglob("*"))
    file.write_text(file.read_text().replace(old, new))
    status, printed, err = command("train", "hierarchy", "--resume_from_checkpoint", **interrupted | flags)
    assert (status, printed) == (2, []) and message in err.splitlines()[-1]
    assert sorted(interrupted["output_dir"].rglob("*")) == files


def test_two_rows_that_swap_their_labels_are_a_change(interrupted, command, sample):
    columns = ["l1", "l2", "l3"]
    sample.loc[[0, 1], columns] = sample.loc[[1, 0], columns].to_numpy()
    sample.to_csv(interrupted["train_file"], index=False)
    assert (
        "the labels of the training rows" in command("train", "hierarchy", "--resume_from_checkpoint", **interrupted)[2]
    )


def test_the_same_rows_under_another_name_and_other_logging_are_no_change(interrupted, command, sample, tmp_path):
    sample.to_json(moved := tmp_path / "moved.jsonl", orient="records", lines=True)
    changes = {"train_file": moved, "test_file": moved, "logging_steps": 5, "report": True, "card_license": "mit"}
    status, _, err = command("train", "hierarchy", "--resume_from_checkpoint", **interrupted | changes)
    assert status == 0 and "Going on from" in err


@contextmanager
def files_of_at_most(size):
    """A write past it fails as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("size", "flags", "place"),
    [
        (3000, {}, "TMPDIR"),
        (100_000, {"save_strategy": "no"}, "out:"),  # the model's weights
        (100_000, {"freeze_encoder": False}, "checkpoint-11:"),
        (350_000, {"freeze_encoder": False, "freeze_embeddings": False}, "checkpoint-11:"),  # the optimizer's state
    ],
)
def test_a_full_disk_is_one_line_and_the_old_model_stays(size, flags, place, command, quick):
    assert command("train", "rating", **quick)[0] == 0
    before = command("predict", quick["output_dir"], text="fine")[1]
    with files_of_at_most(size):
        status, _, err = command("train", "rating", "--overwrite_output_dir", seed=1, **quick | flags)
    last = err.splitlines()[-1]
    assert status == 2 and last.startswith("headzoo: cannot write") and place in last
    assert "File too large" in last or "Is the disk full?" in last
    assert command("predict", quick["output_dir"], text="fine")[1] == before


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
def test_so_is_a_full_disk_under_stdout(folders):
    script = "import sys, headzoo.cli; sys.stdout = open('/dev/full', 'w'); sys.exit(headzoo.cli.main())"
    words = ["predict", folders["rating"], "--input_file", TASKS["rating"].sample_file("test")]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, env=environment())
    assert (done.returncode, done.stderr) == (2, "headzoo: [Errno 28] No space left on device\n")
