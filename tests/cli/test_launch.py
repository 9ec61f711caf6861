"""Real processes: the launcher, and the package installed outside the checkout."""

import json
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from tiny import ROOT, close_to, run_process

from headzoo.devices import usable_cores
from headzoo.tasks import TASKS

ACCELERATE = Path(sys.executable).with_name("accelerate")
CONFIGURED = "import headzoo.cli.process as p; p.configure_process(); import torch, transformers, headzoo.devices"


def test_accelerate_launch_trains_and_prints_one_json_object(encoder, tmp_path):
    words = ["train", "hierarchy", "--model_name_or_path", encoder, "--max_steps", 2, "--head_warmup_epochs", 1]
    scores = json.loads(run_process(ACCELERATE, "launch", ROOT / "run_task.py", *words, "--bf16", cwd=tmp_path))
    assert scores["test"]["rows"] == 45 and (tmp_path / "outputs/hierarchy/model.safetensors").is_file()


@pytest.mark.parametrize(("variables", "threads"), [({}, usable_cores()), ({"OMP_NUM_THREADS": "1"}, 1)])
def test_the_launcher_leaves_every_core_in_use_unless_asked(variables, threads, tmp_path):
    script = f"{CONFIGURED}; print(torch.get_num_threads())"
    (tmp_path / "threads.py").write_text(script)
    assert int(run_process(ACCELERATE, "launch", "threads.py", cwd=tmp_path, **variables)) == threads


def test_the_wheel_trains_outside_the_checkout(encoder, tmp_path):
    ignored = shutil.ignore_patterns(".*", "outputs", "build", "dist", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=ignored)
    run_process(
        sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source, cwd=tmp_path
    )  # through the sdist
    site = tmp_path / "site"
    run_process(
        sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl"), cwd=tmp_path
    )
    shutil.rmtree(source)
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "headzoo"}

    script = (
        "import sys, headzoo.cli; assert headzoo.cli.main(sys.argv[2:]) == 0;"
        "files = [m.__file__ for name, m in sys.modules.items() if name.startswith('headzoo')];"
        "assert all(file.startswith(sys.argv[1]) for file in files), files"
    )
    words = ["train", "hierarchy", "--model_name_or_path", encoder, "--freeze_encoder", "--max_steps", 2]
    scores = json.loads(run_process(sys.executable, "-c", script, site, *words, cwd=tmp_path, PYTHONPATH=str(site)))
    assert scores["test"]["rows"] == 45 and (site / "bin" / "headzoo").is_file()


def test_threads_stay_within_a_containers_quota(tmp_path):
    """joblib reads this variable as it does the quota."""
    script = f"{CONFIGURED}; print(torch.get_num_threads(), headzoo.devices.usable_cores())"
    assert run_process(sys.executable, "-c", script, cwd=tmp_path, LOKY_MAX_CPU_COUNT="1").split() == ["1", "1"]


SEVERAL_COMMANDS = """
import json, os, sys, torch, headzoo.cli, headzoo.models.encoders.backends as backends
torch.distributed.destroy_process_group = lambda *_: None  # so that one start serves all the commands
counts, logits = [], backends.TorchBackend.logits
backends.TorchBackend.logits = lambda backend, tokens: counts.append(tokens.row_count) or logits(backend, tokens)
outcomes = []
for words in json.loads(sys.argv[1]):
    counts.clear()
    outcomes.append([headzoo.cli.main(words), sum(counts)])
    torch.distributed.barrier()
print(json.dumps(outcomes))
"""


def test_two_machines_train_and_share_the_rows_to_predict_and_evaluate(encoder, command, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    test_file, out = str(TASKS["hierarchy"].sample_file("test")), str(tmp_path / "out")
    brief = ["--max_steps", "2", "--head_warmup_epochs", "1", "--precision", "fp32", "--report", "false"]
    commands = [
        ["train", "hierarchy", "--model_name_or_path", encoder, "--output_dir", out, *brief],
        ["predict", out, "--input_file", test_file, "--keep_columns", "text", "--top_k", "2"],
        ["predict", out, "--input_file", "-", "--device", "cpu"],
        ["evaluate", out, "--test_file", test_file],
        ["predict", out, "--text", "a", "b", "--threshold", "0.5", "--min_precision", "0.5"],  # the model refuses it
    ]
    (tmp_path / "commands.py").write_text(SEVERAL_COMMANDS)
    (tmp_path / "stdin").write_text("my card\n")
    launch = [ACCELERATE, "launch", "--config_file", ROOT / "docs/launch/machines.yaml", "--num_processes", 2]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port]

    def machine(rank):
        words = [*launch, "--machine_rank", rank, "commands.py", json.dumps(commands)]
        with (tmp_path / "stdin").open() as stdin:
            printed = run_process(*words, cwd=tmp_path, stdin=stdin, GLOO_SOCKET_IFNAME="lo")
        return list(map(json.loads, printed.splitlines()))

    with ThreadPoolExecutor(2) as pool:
        (trained, *printed, first), [second] = pool.map(machine, range(2))
    assert (first[1:], second[1:]) == ([[0, 23], [0, 1], [0, 23], [2, 1]], [[0, 22], [0, 0], [0, 22], [0, 1]])
    alone = [*command(*commands[1])[1], *command("predict", out, text="my card")[1], *command(*commands[3])[1]]
    assert printed == close_to(alone) and trained["test"] == close_to(alone[-1])
