"""Saving, loading, gradients and `predict`."""

import ast
import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from tiny import HEADS, TEXTS, batch_of, close_to, save_encoder, tiny_model
from transformers import AutoModel

from headzoo.models import base
from headzoo.models.encoders import batching
from headzoo.models.encoders.loading import PADDING_FREE_FAMILIES
from headzoo.models.runtime import lengths
from headzoo.tasks import TASKS

CASES = [
    *(("bert", head) for head in HEADS[1:]),
    *((name, "tree") for name in (*PADDING_FREE_FAMILIES, "mpnet", "deberta-v2")),
]


@pytest.mark.parametrize(("family", "head"), CASES)
def test_every_parameter_and_buffer_survives_save_and_load(family, head, tmp_path):
    model = tiny_model(save_encoder(tmp_path / "encoder", family), head=head)
    model.save_pretrained(tmp_path / "model")
    shutil.rmtree(tmp_path / "encoder")
    loaded = AutoModel.from_pretrained(tmp_path / "model")
    assert str(tmp_path) not in "".join(path.read_text() for path in (tmp_path / "model").glob("*.json"))
    shutil.rmtree(tmp_path / "model")

    before, after = (dict([*each.named_parameters(), *each.named_buffers()]) for each in (model, loaded))
    torch.testing.assert_close(after, before, atol=0, rtol=0)
    assert loaded.encoder.config._attn_implementation == model.encoder.config._attn_implementation
    assert loaded.predict(TEXTS, top_k=3) == close_to(model.predict(TEXTS, top_k=3), 1e-6)


@pytest.mark.parametrize(("family", "head"), CASES)
def test_every_trainable_parameter_gets_a_gradient(family, head, tmp_path):
    model = tiny_model(save_encoder(tmp_path, family), head=head).train()
    model(**batch_of(model, TEXTS), labels=torch.tensor([5, 0, 2, 4, 7])).loss.backward()
    for name, parameter in model.named_parameters():
        assert parameter.requires_grad and parameter.grad is not None and parameter.grad.isfinite().all(), name
        # A level with a single class has nothing to learn, and a key's bias cancels in the softmax.
        if not name.startswith(("head.classifiers.3", "head.inputs.3")) and not name.endswith("bias"):
            assert parameter.grad.any(), name


def test_the_head_stays_fp32_in_a_model_loaded_as_bf16(encoder, tmp_path):
    model = tiny_model(encoder)
    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path, dtype=torch.bfloat16)
    assert {parameter.dtype for parameter in loaded.encoder.parameters()} == {torch.bfloat16}
    torch.testing.assert_close(loaded.head.state_dict(), model.head.state_dict(), atol=0, rtol=0)
    assert loaded.predict("my card")["score"] == pytest.approx(model.predict("my card")["score"], abs=0.1)


def test_an_encoder_stored_in_half_precision_trains_in_fp32(encoder, tmp_path):
    shutil.copytree(encoder, tmp_path, dirs_exist_ok=True)
    AutoModel.from_pretrained(encoder, dtype=torch.float16).save_pretrained(tmp_path)
    assert {parameter.dtype for parameter in tiny_model(tmp_path).parameters()} == {torch.float32}


def test_a_model_loads_from_a_subfolder_with_its_tokenizer(encoder, tmp_path):
    model = tiny_model(encoder)
    model.save_pretrained(tmp_path / "inner")
    assert AutoModel.from_pretrained(tmp_path, subfolder="inner").predict(TEXTS) == close_to(model.predict(TEXTS))


def test_a_folder_without_its_tokenizer_is_refused(encoder, tmp_path):
    tiny_model(encoder).save_pretrained(tmp_path)
    for path in tmp_path.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(OSError, match="tokenizer"):
        AutoModel.from_pretrained(tmp_path)


def test_a_newer_format_is_refused(encoder, tmp_path):
    tiny_model(encoder).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["format_version"] == 2
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": 3}))
    with pytest.raises(ValueError, match=r"format version 3.*upgrade headzoo"):
        AutoModel.from_pretrained(tmp_path)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 2e-2)])
@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_predictions_keep_order_and_ignore_batch_mates(family, precision, tolerance, sample, tmp_path, monkeypatch):
    monkeypatch.setattr(lengths, "CHUNK_ROWS", 16)
    monkeypatch.setattr(batching, "CPU_TOKEN_BUDGET", 200)
    model = tiny_model(save_encoder(tmp_path, family), precision=precision).train()
    texts = [*TEXTS, *sample.text[:35]]
    alone = [model.predict(text) for text in texts]
    assert len({prediction["score"] for prediction in alone}) == len(texts)
    for together in (model.predict(texts), model.predict(reversed(texts))[::-1]):
        assert [row["path"] for row in together] == [row["path"] for row in alone]
        assert [row["score"] for row in together] == pytest.approx([row["score"] for row in alone], abs=tolerance)
    assert model.training


def test_predict_takes_any_iterable_of_strings_and_nothing_else(encoder):
    model = tiny_model(encoder)
    assert model.predict([]) == []
    assert model.predict(pd.Series(TEXTS)) == model.predict(TEXTS)
    for wrong in ([None], pd.DataFrame({"text": TEXTS}), {"text": TEXTS}):
        with pytest.raises(TypeError):
            model.predict(wrong)


def test_models_import_only_one_another_and_the_core_libraries():
    allowed = {
        "huggingface_hub",
        "numpy",
        "onnxruntime",
        "peft",
        "torch",
        "transformers",
        "regex",
        "sentencex",
        *sys.stdlib_module_names,
    }
    package = Path(base.__file__).parent
    for file in package.rglob("*.py"):
        depth = len(file.relative_to(package).parts)
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                assert {alias.name.split(".")[0] for alias in node.names} <= allowed, file
            elif isinstance(node, ast.ImportFrom):
                assert node.module and (0 < node.level <= depth or node.module.split(".")[0] in allowed), file


@pytest.mark.parametrize("task", TASKS)
def test_predict_refuses_a_text_past_the_limit(task, folders):
    text = "a " * 1_000_001
    with pytest.raises(ValueError, match="the limit is 2,000,000"):
        AutoModel.from_pretrained(folders[task]).predict([("a", text) if task == "pair" else text])


def test_predict_turns_off_the_dropout_of_a_head_that_trained_alone(encoder):
    model = tiny_model(encoder)
    expected = model.predict(TEXTS)
    model.head.train()
    assert model.predict(TEXTS) == expected
