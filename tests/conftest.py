"""Tiny encoders and data. No test needs the network."""

import os

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_DATASETS_OFFLINE"] = "1"

import json
import logging

import pandas as pd
import pytest
from tiny import save_encoder

from headzoo.cli import main
from headzoo.tasks import TASKS


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"), "bert")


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
