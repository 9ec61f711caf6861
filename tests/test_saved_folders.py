"""Folders saved by released versions open whole, and predict as they did. Never regenerate them."""

import json
from pathlib import Path

import pytest
from tiny import close_to
from transformers import AutoModel

from headzoo.tasks import TASKS

FOLDERS = sorted(Path(__file__).parent.glob("saved/*/*/"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_saved_folder_predicts_as_it_did(folder):
    options = {"precision": "fp32"} if (folder / "tokenizer.json").exists() else {}
    model, report = AutoModel.from_pretrained(folder, **options, output_loading_info=True)
    assert not any(report.values())
    cases = json.loads((folder / "expected.json").read_text())
    inputs, expected = zip(*(cases.items() if isinstance(cases, dict) else cases), strict=True)
    assert model.predict(inputs) == close_to(list(expected))


def test_every_task_has_a_saved_folder():
    types = {json.loads((folder / "config.json").read_text())["model_type"] for folder in FOLDERS}
    assert types == {task.model_class.config_class.model_type for task in TASKS.values()}
