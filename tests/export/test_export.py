"""ONNX exports."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from tiny import ENCODER_TASKS, close_to, inputs_of, sample_frame, save_encoder
from transformers import AutoModel, pipeline

import headzoo
from headzoo import defaults
from headzoo.export import distilling
from headzoo.export import exporting as export
from headzoo.models.encoders import onnx_graph as exported
from headzoo.models.encoders.loading import encoder_layers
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


@pytest.mark.parametrize("task", ENCODER_TASKS)
def test_threads_change_no_answer_and_leave_torch_as_it_was(task, folders, monkeypatch):
    source, model = (AutoModel.from_pretrained(folders[task]) for _ in range(2))
    threads = set()

    class Session:  # the source's own encoder, behind ONNX Runtime's interface
        def get_inputs(self):
            return [SimpleNamespace(name=name) for name in ("input_ids", "attention_mask", "token_type_ids")]

        def run(self, _, feed):
            threads.add((threading.get_ident(), torch.get_num_threads()))
            return [source.encoder(**{name: torch.from_numpy(values) for name, values in feed.items()})[0].numpy()]

    monkeypatch.setattr(exported, "_open", lambda *_: Session())
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        model.encoder, inputs = exported.OnnxEncoder(source.encoder.config, ""), inputs_of(task) * 30
        assert model.predict(inputs) == close_to(source.predict(inputs), 1e-3)
        assert {count for thread, count in threads if thread != threading.get_ident()} == {1}
        with ThreadPoolExecutor(1) as pool:
            assert torch.get_num_threads() == pool.submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("task", ENCODER_TASKS)
def test_distilling_brings_fewer_layers_nearer_and_leaves_the_head(task, folders, monkeypatch):
    source, model = (AutoModel.from_pretrained(folders[task]) for _ in range(2))
    monkeypatch.setattr(defaults, "_rate_at", lambda *_: 5e-3)
    model.encoder = distilling._fewer_layers(model.encoder, 1)
    untrained = (model.embed(inputs_of(task)) - source.embed(inputs_of(task))).norm()
    model.encoder = source.encoder
    model = distilling.distill(model, [*inputs_of(task), *inputs_of(task)[:1] * 3], 1, 40)
    assert (model.embed(inputs_of(task)) - source.embed(inputs_of(task))).norm() < untrained / 2
    assert (len(encoder_layers(model.encoder)), len(encoder_layers(source.encoder))) == (1, 2)
    assert all(map(torch.equal, model.head.parameters(), source.head.parameters()))


def test_a_distilled_export_needs_no_labels_and_is_refused_if_it_scores_worse(quick, command, tmp_path, monkeypatch):
    encoder = save_encoder(tmp_path / "encoder", "modernbert", num_hidden_layers=4)
    headzoo.train("retrieval", **quick | {"model_name_or_path": encoder, "num_train_epochs": 20})
    (texts := tmp_path / "texts.txt").write_text("\n".join(sample_frame("retrieval")["text"].str.split().str.join(" ")))
    files = {"train_file": texts, "test_file": TASKS["retrieval"].sample_file("train"), "num_train_epochs": 0.01}
    status, _, err = command("export", quick["output_dir"], output_dir=tmp_path / "bad", layers=1, **files)
    assert status == 2 and "Keep more layers" in err and not (tmp_path / "bad").exists()

    monkeypatch.setattr(export, "MAX_SCORE_LOSS", 1)
    status, [report], _ = command("export", quick["output_dir"], output_dir=tmp_path / "small", layers=3, **files)
    assert status == 0 and report["feature_error"] < 1e-4
    assert AutoModel.from_pretrained(tmp_path / "small").config.text_config.num_hidden_layers == 3
    scores = headzoo.evaluate(tmp_path / "small", files["test_file"])
    assert scores["path_accuracy"] == pytest.approx(report["path_accuracy"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"layers": 1}, "needs a --train_file"),
        ({"layers": 0}, "layers must be from 1"),
        ({"train_file": "FILE"}, "without --layers"),
        ({"layers": 2, "train_file": "FILE", "test_file": "FILE"}, "must be below 2"),
        ({"layers": 1, "train_file": "EMPTY", "test_file": "FILE"}, "empty.csv"),
    ],
)
def test_mistakes_in_distilling_are_named(flags, cause, folders, command, tmp_path):
    (tmp_path / "empty.csv").write_text("text\n")
    files = {"FILE": TASKS["rating"].sample_file("test"), "EMPTY": tmp_path / "empty.csv"}
    flags = {name: files.get(value, value) for name, value in flags.items()}
    status, _, err = command("export", folders["rating"], output_dir=tmp_path / "out", **flags)
    assert status == 2 and cause in err


def test_a_huge_channel_is_evened_out_before_quantizing(quick, command, tmp_path):
    encoder = AutoModel.from_pretrained(folder := save_encoder(tmp_path / "encoder", "bert"))
    for layer in encoder.encoder.layer:  # one unit is always huge, and nothing reads it
        layer.intermediate.dense.bias.data[0] = 3000
        layer.output.dense.weight.data[:, 0] = 0
    encoder.save_pretrained(folder)
    headzoo.train("rating", precision="fp32", **quick | {"model_name_or_path": folder})
    status, [report], err = command("export", quick["output_dir"], "--int8", output_dir=tmp_path / "int8")
    assert status == 0 and "evening out" in err and report["feature_error"] < 0.15
