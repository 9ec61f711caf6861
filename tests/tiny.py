"""Builders of tiny, seeded encoders and models."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoConfig, AutoModel, BertTokenizer

from headzoo.data.storage import on_disk
from headzoo.models.hierarchy import HierarchyModel
from headzoo.tasks import TASKS

ROOT = Path(__file__).parent.parent
SAVED = ROOT / "tests" / "saved"
SAMPLE_TEXT = "".join(task.sample_file("train").read_text(encoding="utf-8") for task in TASKS.values())
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(re.findall(r"\w+", SAMPLE_TEXT.lower())))]
ENCODER_TASKS = [name for name, task in TASKS.items() if task.has_encoder]
HEADS = ["tree", "decoder", "mlp"]
# Uneven depth, paths that stop at inner nodes, and one name under two parents.
PATHS = [
    ["Billing"],
    ["Billing", "Other"],
    ["Billing", "Payments", "Card"],
    ["Billing", "Payments", "Twice"],
    ["Delivery", "Delays"],
    ["Delivery", "Delays", "Lost", "Parcel"],
    ["Delivery", "Other"],
    ["Feedback"],
]
TEXTS = ["my card", "", "the parcel is late and the box was crushed " * 9, "please send the invoice again", "no"]
DAY = """<?xml version="1.0" encoding="ISO-8859-1"?>
<!DOCTYPE publicwhip [<!ENTITY pound "&#163;">]>
<publicwhip>
<major-heading nospeaker="true">Not speech</major-heading>
<speech id="uk.org.publicwhip/debate/2020-01-02a.1.0" person_id="1">
  <p>My right hon. <phrase>Friend at the <i>café</i></phrase> has &pound;5.
     Does he<br/>not?</p>
</speech>
<speech person_id="1"><p>I go on.</p></speech>
<speech person_id="2"><p/></speech>
<speech nospeaker="true"><p>Question put.</p><table><tr><td>Ayes</td></tr></table></speech>
<speech nospeaker="true" person_id="3"><p>Agreed to.</p></speech>
<speech person_id="unknown" speakername="Hon. Members"><p>Aye.</p></speech>
<speech person_id="unknown" speakername="An hon. Member"><p>No.</p></speech>
</publicwhip>""".encode("latin-1")


SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
FAMILY_SETTINGS = {
    "albert": {"embedding_size": 16},
    "electra": {"embedding_size": 16},
    "distilbert": {"hidden_dim": 64},
    "modernbert": {"local_attention": 8, "bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    "mpnet": {"pad_token_id": 1},
    "roberta": {"pad_token_id": 1, "type_vocab_size": 1},
    "xlm-roberta": {"pad_token_id": 1, "type_vocab_size": 1},
}


def save_encoder(folder, family, **settings):
    # Large weights make attention far from uniform, so a wrong mask or position shows.
    common = {
        "vocab_size": len(VOCABULARY),
        "pad_token_id": 0,
        "max_position_embeddings": 130,
        "initializer_range": 0.2,
    }
    config = AutoConfig.for_model(family, **SIZES | common | FAMILY_SETTINGS.get(family, {}) | settings)
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(folder)
    BertTokenizer(vocab={word: number for number, word in enumerate(VOCABULARY)}).save_pretrained(folder)
    return str(folder)


def tiny_model(encoder, **options):
    """A hierarchy model in fp32 whose head has no zero weights, as after training."""
    torch.manual_seed(1)
    model = HierarchyModel.from_encoder(
        encoder, **{"paths": PATHS, "precision": "fp32", "token_dropout": 0.0} | options
    )
    model.head.adapt(model.embed(TEXTS))
    with torch.no_grad():
        for parameter in model.head.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    return model


def inputs_of(task):
    texts = ["Ada Quillfeather moved to Lisbon.", *TEXTS]
    return [list(pair) for pair in zip(texts, texts[::-1], strict=True)] if task == "pair" else texts


def sample_frame(task, split="train"):
    table = TASKS[task].reader.open(TASKS[task].sample_file(split), "sample", TASKS[task].reader.columns_class())
    return pd.DataFrame(row for _, row in table.rows)


def close_to(value, tolerance=1e-4):
    """Predictions, with every float approximate."""
    if isinstance(value, dict):
        return {key: close_to(item, tolerance) for key, item in value.items()}
    if isinstance(value, list):
        return [close_to(item, tolerance) for item in value]
    return pytest.approx(value, abs=tolerance) if isinstance(value, float) else value


def environment(**variables):
    """This process's, with these changes. None removes a variable."""
    changed = os.environ | {"OMP_NUM_THREADS": None} | variables
    return {name: value for name, value in changed.items() if value is not None}


def run_process(*words, cwd, stdin=None, **variables):
    options = {"stdin": stdin, "capture_output": True, "text": True, "timeout": 900}
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=environment(**variables), **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def batch_of(model, inputs):
    columns = model.preprocess(inputs)
    return model.collate([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])


def decoded(model, logits, **options):
    """The predictions for logits that are given by hand."""
    predictor = model.predictor()
    return predictor.decode([""] * len(logits), np.asarray(logits), predictor.checked_options(options))


def token_rows(model, texts, labels):
    """As training holds them, once they are tokenized."""
    return on_disk([model.preprocess(texts) | {"labels": np.asarray(labels).tolist()}])


def features_of(model, inputs):
    return model.backend.features(model.preprocess(inputs))
