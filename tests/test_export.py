"""ONNX exports."""

import pytest
import torch
from tiny import ENCODER_TASKS, close_to, inputs_of, save_encoder
from transformers import AutoModel, pipeline

import headzoo
from headzoo import export
from headzoo.tasks import TASKS


@pytest.mark.parametrize("task", ENCODER_TASKS)
def test_an_export_predicts_and_scores_as_its_source(task, folders, command, tmp_path):
    test_file = TASKS[task].sample_file("test")
    status, [report], _ = command("export", folders[task], output_dir=tmp_path, test_file=test_file)
    assert status == 0 and report["feature_error"] < 1e-4
    assert not any(b"site-packages" in file.read_bytes() for file in tmp_path.iterdir())
    expected = AutoModel.from_pretrained(folders[task]).predict(inputs_of(task))
    assert pipeline(model=str(tmp_path))(inputs_of(task)) == close_to(expected, 1e-3)
    assert command("evaluate", tmp_path, test_file=test_file)[1] == [
        close_to(headzoo.evaluate(folders[task], test_file))
    ]
    assert not list(AutoModel.from_pretrained(tmp_path).encoder.parameters())


def test_int8_is_smaller_and_near_and_a_bad_one_is_refused(quick, command, tmp_path, monkeypatch):
    encoder = save_encoder(tmp_path / "encoder", "roberta", initializer_range=0.05, hidden_size=128)
    model = headzoo.train("rating", precision="fp32", **quick | {"model_name_or_path": encoder})
    assert command("export", quick["output_dir"], "--int8", output_dir=tmp_path / "int8")[0] == 0
    assert (tmp_path / "int8/model.onnx").stat().st_size < (
        quick["output_dir"] / "model.safetensors"
    ).stat().st_size / 2
    vectors = AutoModel.from_pretrained(tmp_path / "int8").embed(inputs_of("rating"))
    assert torch.cosine_similarity(vectors, model.embed(inputs_of("rating"))).min() > 0.99
    assert "no transformer to export" in command("export", tmp_path / "int8", output_dir=tmp_path / "again")[2]

    monkeypatch.setattr(export.States, "forward", lambda self, ids, mask: self.encoder(input_ids=ids + 0 * mask)[0])
    status, _, err = command("export", quick["output_dir"], output_dir=tmp_path / "unmasked")
    assert status == 2 and "features are off by" in err and not (tmp_path / "unmasked").exists()
