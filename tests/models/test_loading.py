"""Loading and saving: half precision, devices, files, and encoders that have ways of their own."""

import json
import os
import shutil
import stat
import sys
from pathlib import Path

import pytest
import torch
from tiny import ENCODER_TASKS, TEXTS, VOCABULARY, close_to, inputs_of, save_encoder
from transformers import AutoModel, AutoTokenizer, BertJapaneseTokenizer, PreTrainedModel

import headzoo
from headzoo.encoders.new_model import unreadable_share
from headzoo.encoders.sentence_encoders import own_options
from headzoo.folders.model_folder import load_model
from headzoo.tasks import TASKS

ADAPTER = {"freeze_encoder": False, "lora": True, "lora_adapter_only": True, "max_steps": 2}
CASTS = {
    "half": lambda folder: AutoModel.from_pretrained(folder).half(),
    "to": lambda folder: AutoModel.from_pretrained(folder).to(torch.bfloat16),
    "double": lambda folder: AutoModel.from_pretrained(folder).double(),
    "loaded as float16": lambda folder: AutoModel.from_pretrained(folder, dtype=torch.float16),
    "loaded as bfloat16": lambda folder: AutoModel.from_pretrained(folder, dtype="bfloat16"),
}


def scores(model, task):
    """Every label's, or every entity's, so that a near tie does not matter."""
    if task.startswith("ner"):
        return [entity["score"] for row in model.predict(inputs_of(task)[:1]) for entity in row["entities"]]
    if task == "rating":
        return [row["rating"] for row in model.predict(inputs_of(task))]
    return [each["score"] for row in model.predict(inputs_of(task), top_k=100) for each in row["top_k"]]


@pytest.mark.parametrize("cast", CASTS)
@pytest.mark.parametrize("task", TASKS)
def test_a_model_predicts_in_any_precision_and_its_head_is_not_rounded(task, cast, folders, tmp_path):
    exact, model = AutoModel.from_pretrained(folders[task]), CASTS[cast](folders[task])
    model.config.precision = "bf16"  # weights that were cast must not meet an autocast of another type
    assert scores(model, task) == pytest.approx(scores(exact, task), abs=0.08)
    if task in ENCODER_TASKS:
        assert model.encoder.dtype != torch.float32
        torch.testing.assert_close(
            dict(model.head.named_parameters()), dict(exact.head.named_parameters()), atol=0, rtol=0
        )
    model.save_pretrained(tmp_path)
    assert scores(AutoModel.from_pretrained(tmp_path), task) == pytest.approx(scores(model, task), abs=1e-5)


@pytest.mark.parametrize("cast", ["half", "loaded as bfloat16"])
@pytest.mark.parametrize("kind", ["adapter", "word vectors", "padded"])
def test_other_kinds_of_encoder_do_too(kind, cast, quick, tmp_path):
    (vectors := tmp_path / "words.txt").write_text(
        "".join(f"{w} {n % 7} {n % 5}\n" for n, w in enumerate(VOCABULARY[5:]))
    )
    options = {
        "adapter": ADAPTER,
        "word vectors": {"model_name_or_path": vectors, "freeze_encoder": False, "word_gru_size": 8},
        "padded": {"model_name_or_path": save_encoder(tmp_path / "mpnet", "mpnet")},
    }[kind]
    exact, model = headzoo.train("rating", **quick | options), CASTS[cast](quick["output_dir"])
    assert model.encoder.dtype != torch.float32
    assert scores(model, "rating") == pytest.approx(scores(exact, "rating"), abs=0.05)


def test_no_loader_asks_for_the_hubs_kernels(quick, folders, monkeypatch):
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, wanted, *rest, **more: asked.append(wanted))
    headzoo.train("rating", **quick | ADAPTER)
    for folder in (quick["output_dir"], folders["ner"], folders["ner_features"]):
        AutoModel.from_pretrained(folder)
    assert asked == [False] * 5  # the encoder; the adapter's folder and its encoder; the two taggers


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_file_stays_mapped(quick, tmp_path):
    """Windows could not delete one."""
    encoder = shutil.copytree(quick["model_name_or_path"], tmp_path / "encoder")
    models = [headzoo.train("pair", **quick | {"model_name_or_path": encoder}), load_model(quick["output_dir"])]
    assert all(model.predict([("a", "b")]) for model in models)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660)])
def test_every_saved_file_follows_the_umask(umask, mode, quick):
    before = os.umask(umask)
    try:
        headzoo.train("rating", **quick | ADAPTER | {"save_steps": 2})
    finally:
        os.umask(before)
    files = [path for path in quick["output_dir"].rglob("*") if path.is_file()]
    assert sum(path.suffix == ".safetensors" for path in files) == 3
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {mode}


@pytest.mark.parametrize(
    ("task", "first"),
    [
        ("hierarchy", ["Account > Privacy > Delete account"]),
        ("retrieval", ["Building"]),
        ("pair", ["CHANGE", "SAME"]),
        ("rating", ["1", "2"]),
        ("ner", ["O", "B-LOC"]),
        ("ner_features", ["O", "B-LOC"]),
    ],
)
def test_the_config_names_the_real_labels(task, first, folders):
    text = (folders[task] / "config.json").read_text()
    names, numbers = json.loads(text)["id2label"], json.loads(text)["label2id"]
    assert [names[str(number)] for number in range(len(first))] == first and "LABEL_" not in text
    assert {name: str(number) for name, number in numbers.items()} == {name: key for key, name in names.items()}


def test_the_device_can_be_named(folders, command):
    folder, file = folders["rating"], TASKS["rating"].sample_file("test")
    for words in (["predict", folder, "--text", "fine"], ["evaluate", folder, "--test_file", file]):
        assert command(*words, device="cpu")[:2] == command(*words)[:2]
        status, printed, err = command(*words, device="cuda:7")
        assert (status, printed, err.count("\n")) == (2, [], 1) and "no device cuda:7" in err


@pytest.mark.parametrize("task", sorted(set(TASKS) - {"retrieval"}))
def test_an_option_of_another_task_is_refused_in_a_line(task, folders):
    with pytest.raises(ValueError, match=r"^evidence does not apply to a headzoo-.* model, which takes min_prec.*$"):
        AutoModel.from_pretrained(folders[task]).predict(inputs_of(task), evidence=True)


@pytest.fixture
def without_offsets(encoder, tmp_path):
    """The tiny encoder, with a tokenizer in Python that gives the same tokens."""
    folder = shutil.copytree(encoder, tmp_path / "python", ignore=shutil.ignore_patterns("tokenizer*"))
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY), encoding="utf-8")
    BertJapaneseTokenizer(str(folder / "vocab.txt"), do_lower_case=True, word_tokenizer_type="basic").save_pretrained(
        folder
    )
    assert not AutoTokenizer.from_pretrained(folder).is_fast
    return folder


@pytest.mark.parametrize("task", ENCODER_TASKS)
def test_a_tokenizer_without_offsets_gives_the_same_model_and_is_pushed_whole(
    task, without_offsets, quick, hub, tmp_path
):
    options = quick | {"precision": "fp32", "max_seq_length": 24}
    asked = {"evidence": True} if task == "retrieval" else {}
    expected = headzoo.train(task, **options | {"output_dir": tmp_path / "usual"}).predict(inputs_of(task), **asked)
    headzoo.train(task, push_to_hub=True, **options | {"model_name_or_path": without_offsets})
    assert "vocab.txt" in hub.files["me/out"]
    assert AutoModel.from_pretrained("me/out").predict(inputs_of(task), **asked) == close_to(expected)

    headzoo.train(task, overwrite_output_dir=True, **options)
    assert not (quick["output_dir"] / "vocab.txt").exists()


def test_it_too_can_tell_what_it_cannot_read(without_offsets):
    assert unreadable_share(AutoTokenizer.from_pretrained(without_offsets), ["my card 我的"]) == 2 / 8


def sentence_encoder(source, folder, pooling, **settings):
    shutil.copytree(source, folder)
    (folder / "1_Pooling").mkdir()
    kinds = [("", "Transformer"), ("1_Pooling", "Pooling")]
    files = {
        "modules.json": [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in kinds],
        "1_Pooling/config.json": pooling,
        "config_sentence_transformers.json": settings,
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("name", "pooling", "settings", "expected"),
    [
        ("bge", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, {}, {"pooling": "cls"}),
        ("a", {"pooling_mode": "lasttoken"}, {"prompts": {"query": "search: ", "document": ""}}, {"pooling": "last"}),
        ("a", {}, {"prompts": {"query": "q: ", "passage": "p: "}}, {"text_prefix": "q: "}),
        ("a", {}, {"prompts": {"Classification": "c: ", "query": "q: "}}, {"text_prefix": "c: "}),
        ("e5-small-v2", {"pooling_mode_mean_tokens": True}, {}, {"pooling": "mean", "text_prefix": "query: "}),
    ],
)
def test_a_sentence_encoders_files_are_read(name, pooling, settings, expected, encoder, tmp_path):
    assert own_options(str(sentence_encoder(encoder, tmp_path / name, pooling, **settings))) == expected


def test_its_pooling_and_prefix_are_used_in_every_window_unless_flags_say_otherwise(encoder, quick, tmp_path):
    prompts = {"prompts": {"any": "please send "}, "default_prompt_name": "any"}
    folder = sentence_encoder(encoder, tmp_path / "own", {"pooling_mode_cls_token": True}, **prompts)
    options = quick | {"model_name_or_path": folder, "precision": "fp32", "overwrite_output_dir": True}
    stock, tokenizer = AutoModel.from_pretrained(encoder), AutoTokenizer.from_pretrained(encoder)

    def states(text):
        return stock(**tokenizer(text, return_tensors="pt"))[0][0]

    headzoo.train("rating", max_seq_length=6, read_all=True, **options)
    expected = (states("please send my card")[0] + states("please send the parcel")[0]) / 2
    torch.testing.assert_close(load_model(quick["output_dir"]).embed(["my card the parcel"])[0], expected)
    plain = headzoo.train("rating", pooling="mean", text_prefix="", **options)
    torch.testing.assert_close(plain.embed(TEXTS[:1])[0], states(TEXTS[0]).mean(0))
    pair = headzoo.train("pair", max_seq_length=7, running_text=True, **options)
    [ids] = pair.preprocess([("my card was late", "the parcel")])["input_ids"]
    assert tokenizer.decode(ids) == "[CLS] please send late [SEP] the [SEP]"
