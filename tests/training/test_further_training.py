"""LoRA, a plain Trainer, and going on from a trained model."""

import json
import sys

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from tiny import ENCODER_TASKS, close_to, inputs_of, run_process, sample_frame, save_encoder
from transformers import AutoModel, Trainer, TrainingArguments

import headzoo
from headzoo.tasks import TASKS

LORA = {"freeze_encoder": False, "lora": True, "head_warmup_epochs": 0, "precision": "fp32", "max_steps": 3}
RELOAD = """
import json, sys, headzoo, transformers
for folder, inputs in json.loads(sys.argv[1]):
    print(json.dumps(transformers.AutoModel.from_pretrained(folder).predict(inputs)))
"""
NEW_ROWS = {
    "classify": {"text": ["a", "b"], "label": ["Added", "billing"]},
    "hierarchy": {"text": ["a", "b"], "label": ["Account > Added", "Added"]},
    "retrieval": {"text": ["a", "b"], "label": ["Building > Added", "Added"]},
    "pair": {"text_a": ["a", "b"], "text_b": ["c", "d"], "label": ["Added", "same"]},
    "rating": {"text": ["a", "b"], "label": [2.5, 1]},
    "ner": {"tokens": [["a"], ["b"]], "tags": [["B-Added"], ["B-per"]]},
}


def test_lora_trains_adapters_and_the_head_and_reloads_in_a_new_process(quick, encoder, tmp_path):
    jobs, expected, base = [], [], AutoModel.from_pretrained(encoder).state_dict()
    for task in ENCODER_TASKS:
        for alone in (False, True):
            options = quick | LORA | {"output_dir": tmp_path / f"{task}{alone}", "learning_rate": 0.01, "lora_rank": 2}
            model = headzoo.train(task, lora_adapter_only=alone, **options)
            changes = {name: value - base[name] for name, value in model.encoder.state_dict().items()}
            assert torch.linalg.matrix_rank(changes["encoder.layer.0.output.dense.weight"], atol=1e-5) == 2
            assert not changes["embeddings.word_embeddings.weight"].any()
            saved = {name.split(".")[0] for name in load_file(options["output_dir"] / "model.safetensors")}
            assert saved == ({"head"} if alone else {"head", "encoder"})
            jobs.append([str(options["output_dir"]), inputs_of(task)])
            expected.append(model.predict(inputs_of(task)))
    lines = run_process(sys.executable, "-c", RELOAD, json.dumps(jobs), cwd=tmp_path).splitlines()
    assert list(map(json.loads, lines)) == close_to(expected, 1e-5)


def test_an_adapter_refuses_a_base_that_has_changed(quick, command, tmp_path):
    base = save_encoder(tmp_path / "base", "bert")
    headzoo.train("rating", lora_adapter_only=True, **quick | LORA | {"model_name_or_path": base})
    save_encoder(base, "bert", initializer_range=0.1)
    assert "not those that the adapter was trained on" in command("predict", quick["output_dir"], text="a")[2]


@pytest.mark.parametrize("task", ENCODER_TASKS)
def test_a_model_trains_under_a_plain_trainer(task, folders, tmp_path):
    model = AutoModel.from_pretrained(folders[task], token_dropout=0.0)
    rows = headzoo.make_dataset(model, sample_frame(task, "test")[:8])
    args = TrainingArguments(tmp_path, learning_rate=3e-4, max_steps=12, save_strategy="no", use_cpu=True)
    trainer = Trainer(model, args, data_collator=model.collate, train_dataset=rows, eval_dataset=rows)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < before
    trainer.save_model()
    assert AutoModel.from_pretrained(tmp_path).predict(inputs_of(task)) == close_to(model.predict(inputs_of(task)))


@pytest.mark.parametrize("task", ENCODER_TASKS)
def test_going_on_keeps_all_that_was_learnt_and_adds_labels(task, folders, quick):
    still = quick | {"model_name_or_path": folders[task], "validation_fraction": 0, "max_steps": 1, "warmup_steps": 1}
    # The only step is that of the warm-up, whose rate is 0.
    old, same = AutoModel.from_pretrained(folders[task]), headzoo.train(task, **still)
    kept = {name: value for name, value in old.state_dict().items() if not {"lexicon", "memory"} & {*name.split(".")}}
    torch.testing.assert_close({name: same.state_dict()[name] for name in kept}, kept, atol=0, rtol=0)

    wider = headzoo.train(task, pd.DataFrame(NEW_ROWS[task]), overwrite_output_dir=True, **still)
    before, after = ({name.lower() for name in model.label_names()} for model in (old, wider))
    assert before < after and len(after - before) == (2 if "Added" in NEW_ROWS[task].get("label", [])[1:] else 1)
    for name, [labels, *_] in old.label_axes().items():
        lowered = [str(label).lower() for label in wider.label_axes()[name][0]]
        rows = wider.head.state_dict()[name][[lowered.index(str(label).lower()) for label in labels]]
        if name != "crf.transitions":
            torch.testing.assert_close(rows, old.head.state_dict()[name], atol=0, rtol=0)


def test_a_model_of_another_task_gives_its_encoder(folders, quick):
    model = headzoo.train("pair", **quick | {"model_name_or_path": folders["ner"]})
    assert isinstance(model.config, TASKS["pair"].spec_class)
    torch.testing.assert_close(
        model.encoder.state_dict(), AutoModel.from_pretrained(folders["ner"]).encoder.state_dict()
    )
