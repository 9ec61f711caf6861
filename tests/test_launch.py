"""Real processes: the launcher, and the package installed outside the checkout."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from tiny import run_process

from headzoo.process import usable_cores

ROOT = Path(__file__).parent.parent
ACCELERATE = Path(sys.executable).with_name("accelerate")


def test_accelerate_launch_trains_and_prints_one_json_object(encoder, tmp_path):
    words = ["train", "hierarchy", "--model_name_or_path", encoder, "--max_steps", 2, "--head_warmup_epochs", 1]
    scores = json.loads(run_process(ACCELERATE, "launch", ROOT / "run_task.py", *words, "--bf16", cwd=tmp_path))
    assert scores["test"]["rows"] == 45 and (tmp_path / "outputs/hierarchy/model.safetensors").is_file()


@pytest.mark.parametrize(("variables", "threads"), [({}, usable_cores()), ({"OMP_NUM_THREADS": "1"}, 1)])
def test_the_launcher_leaves_every_core_in_use_unless_asked(variables, threads, tmp_path):
    script = "import torch, headzoo.process as p; p.configure_process(); print(torch.get_num_threads())"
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
