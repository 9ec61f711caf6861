"""Folders saved by released versions open whole, and predict as they did. Never regenerate them."""

import json

import pytest
from tiny import SAVED, close_to
from transformers import AutoModel

from headzoo.tasks import TASKS

FOLDERS = sorted(SAVED.glob("*/*/"))


def cut_mark(model, value):
    """Format 1 cut long inputs, and did not say so."""
    tokens = model.tokenizer(*[value] if isinstance(value, str) else value)["input_ids"]
    return {"truncated": True} if len(tokens) > model.config.max_seq_length else {}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_saved_folder_predicts_as_it_did(folder, monkeypatch):
    monkeypatch.chdir(folder.parent.parent)  # the adapter names its base, saved/encoder, by a relative path
    options = {"precision": "fp32"} if (folder / "tokenizer.json").exists() else {}
    model, report = AutoModel.from_pretrained(folder, **options, output_loading_info=True)
    assert not any(report.values())
    cases = json.loads((folder / "expected.json").read_text())
    inputs, expected = zip(*(cases.items() if isinstance(cases, dict) else cases), strict=True)
    if model.config.format_version == 1 and model.config.read_limit:
        expected = [answer | cut_mark(model, value) for value, answer in zip(inputs, expected, strict=True)]
    assert model.predict(inputs) == close_to(list(expected))


def test_every_task_has_a_saved_folder():
    types = {json.loads((folder / "config.json").read_text())["model_type"] for folder in FOLDERS}
    assert types == {task.spec_class.model_type for task in TASKS.values()}
