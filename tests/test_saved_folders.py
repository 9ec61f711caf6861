"""Folders saved by released versions open whole, and predict as they did. Never regenerate them."""

import json
from pathlib import Path

import pytest
from transformers import AutoModel

import headzoo  # noqa: F401

FOLDERS = sorted(Path(__file__).parent.glob("saved/*/*/"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_saved_folder_predicts_as_it_did(folder):
    model, report = AutoModel.from_pretrained(folder, precision="fp32", output_loading_info=True)
    assert not any(report.values())
    for text, expected in json.loads((folder / "expected.json").read_text()).items():
        assert model.predict(text) == expected | {"score": pytest.approx(expected["score"], abs=1e-4)}
