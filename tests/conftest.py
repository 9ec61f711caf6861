"""Tiny encoders and data. Only test_real_encoders.py needs the network."""

import json
import os
import tempfile

from loopback_hub import TOKEN, Hub

# As the variables were before the changes below, which pytest's workers inherit. None is for one that was not set.
RESTORED = ("HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "NO_PROXY", "CUDA_VISIBLE_DEVICES")
os.environ.setdefault("HEADZOO_TESTS_REAL_VARIABLES", json.dumps({name: os.environ.get(name) for name in RESTORED}))
REAL_VARIABLES = json.loads(os.environ["HEADZOO_TESTS_REAL_VARIABLES"])
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # only test_devices.py uses a GPU
# Before huggingface_hub reads them: no test can reach another host, or a stored login.
HUB, HOME = Hub(), tempfile.TemporaryDirectory()
os.environ |= {"HF_ENDPOINT": HUB.url, "HF_HOME": HOME.name, "NO_PROXY": "127.0.0.1", "HF_HUB_DISABLE_XET": "1"}
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE"):
    os.environ.pop(name, None)

import gc
import logging

import pandas as pd
import pytest
import torch
from tiny import save_encoder

import headzoo
from headzoo.cli import main
from headzoo.planning import folding
from headzoo.tasks import TASKS

torch.set_num_threads(1)  # the models are tiny, and each core has its own worker
# The samples are so small that their runs would train a head for each fold. Only tests that ask for `folds` do.
FOLDED_ROWS, folding.MOST_ROWS = folding.MOST_ROWS, 0


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """Each run of a Trainer collects garbage. It need not search the libraries that have been imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def folds(monkeypatch):
    monkeypatch.setattr(folding, "MOST_ROWS", FOLDED_ROWS)


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"), "bert")


@pytest.fixture
def hub(monkeypatch):
    """The loopback Hub, empty, and logged in to."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    HUB.reset()
    return HUB


@pytest.fixture(scope="session")
def folders(encoder, tmp_path_factory):
    """A briefly trained model of each task. Tests must not change them."""
    root = tmp_path_factory.mktemp("folders")
    for name, task in TASKS.items():
        options = {"model_name_or_path": encoder, "freeze_encoder": True, "num_train_epochs": 3, "precision": "fp32"}
        options |= {"head_learning_rate": 0.05}
        if name == "ner":  # with less, it finds no entities
            options |= {"freeze_encoder": False, "freeze_embeddings": False, "learning_rate": 0.01}
            options |= {"per_device_train_batch_size": 16}
        headzoo.train(name, task.sample_file("train"), output_dir=root / name, **options if task.has_encoder else {})
    return {name: root / name for name in TASKS}


@pytest.fixture
def sample():
    return pd.read_csv(TASKS["hierarchy"].sample_file("train"))


@pytest.fixture
def quick(encoder, tmp_path):
    """Options for a run of about a second."""
    return {
        "model_name_or_path": encoder,
        "output_dir": tmp_path / "out",
        "freeze_encoder": True,
        "num_train_epochs": 1,
        "disable_tqdm": True,
        "report": False,
    }


@pytest.fixture
def command(capsys):
    """Runs the command in this process: (exit status, the JSON lines of stdout, stderr). Keywords become flags."""

    def run(*words, **flags):
        capsys.readouterr()
        status = main([*map(str, words), *(f"--{name}={value}" for name, value in flags.items())])
        out, err = capsys.readouterr()
        return status, [json.loads(line) for line in out.splitlines()], err

    yield run
    log = logging.getLogger("headzoo")  # the command gave it a handler on this test's stderr
    log.handlers, log.propagate = [], True
