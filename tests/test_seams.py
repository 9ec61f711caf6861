"""What the layout promises: no torch before it is needed, a pure plan, and features that are cached by row."""

import json
import sys
from dataclasses import FrozenInstanceError

import pytest
import torch
import trainer_fields
from tiny import SAVED, TEXTS, run_process, tiny_model, token_rows

import headzoo
from headzoo.planning.choosing import make_plan
from headzoo.planning.facts import EncoderFacts, Hardware, RowFacts
from headzoo.settings.run_settings import make_settings
from headzoo.tasks import TASKS
from headzoo.training.features import FeatureCache

WITHOUT_TORCH = """
import json, sys
from headzoo.cli import main
from headzoo.models.runtime.paths import PathPredictor
from headzoo.models.specs.paths import HierarchySpec
import headzoo.planning.choosing

statuses = [main(words) for words in json.loads(sys.argv[1])]
predictor = PathPredictor(HierarchySpec(paths=[["a"], ["b"]]), None, None)
[answer] = predictor.decode([""], [[0.0, 1.0]], predictor.options_class())
print(json.dumps([statuses, answer["path"], sorted({"torch", "transformers"} & set(sys.modules))]))
"""


def test_mistakes_are_told_and_logits_decoded_without_torch(tmp_path):
    (tmp_path / "gap.csv").write_text("text,l1,l2\nfine,a,b\nbad,,b\n")
    (tmp_path / "one.csv").write_text("text,label\nfine,a\nsame,a\n")
    model = str(SAVED / "v1/tree")
    commands = [
        ["train", "hierarchy", "--learning_rte", "1"],
        ["train", "pair", "--num_train_epochs", "0"],
        ["train", "hierarchy", "--train_file", "gap.csv"],
        ["train", "hierarchy", "--train_file", "one.csv"],
        ["evaluate", model, "--test_file", "gap.csv"],
        ["predict", model, "--input_file", "gap.csv", "--text_columns", "absent"],
    ]
    printed = run_process(sys.executable, "-c", WITHOUT_TORCH, json.dumps(commands), cwd=tmp_path)
    assert json.loads(printed) == [[2] * len(commands), ["b"], []]


def test_the_listed_trainer_flags_are_those_of_transformers():
    assert trainer_fields.FILE.read_text() == trainer_fields.table()


def test_a_plan_follows_from_its_facts_and_a_flag_wins():
    def plan(**flags):
        facts = RowFacts(training=8000, validation=500, labels=40), EncoderFacts("name", 384, 30_000, 6)
        return make_plan(make_settings(TASKS["hierarchy"], {}, flags), *facts, Hardware(False))

    assert plan() == plan() and plan().warmup.name == "head"
    assert plan(learning_rate=0.5).main.arguments == plan().main.arguments | {"learning_rate": 0.5}
    with pytest.raises(FrozenInstanceError):
        plan().main.rows = 1


def test_two_folds_of_one_size_get_their_own_features_and_share_their_common_rows(encoder, monkeypatch):
    model, cache, read = tiny_model(encoder), FeatureCache(), []
    folds = [TEXTS[:3], [TEXTS[2], *TEXTS[3:]]]
    expected, encode = [model.embed(texts) for texts in folds], model.forward_features
    monkeypatch.setattr(model, "forward_features", lambda **batch: read.extend(batch["input_ids"]) or encode(**batch))
    for texts, vectors in zip(folds, expected, strict=True):
        features = cache.features(model, token_rows(model, texts, [0] * 3), "some", is_quiet=True)
        torch.testing.assert_close(torch.stack(features), vectors)
    assert len(read) == len(TEXTS)


def test_predict_leaves_the_classes_of_the_modules_as_they_were(encoder):
    model = tiny_model(encoder, precision="bf16")
    before = list(map(type, model.modules()))
    model.predict(TEXTS)
    assert list(map(type, model.modules())) == before


def test_a_checkpoint_holds_no_code(quick):
    headzoo.train("rating", **quick | {"freeze_encoder": False, "max_steps": 1, "save_steps": 1})
    checkpoint = quick["output_dir"] / "checkpoint-1"
    assert (checkpoint / "model.safetensors").exists() and not list(checkpoint.glob("*.py"))
