"""The commands, their options and their errors."""

import shutil

import pytest
import yaml
from safetensors.torch import load_file, save_file
from tiny import close_to
from transformers import AutoModel

import headzoo
from headzoo.cli import main
from headzoo.hub_configs import BUNDLED
from headzoo.tasks import TASKS

TEST_FILE = TASKS["hierarchy"].sample_file("test")


@pytest.fixture(scope="module")
def trained(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    headzoo.train("hierarchy", model_name_or_path=encoder, output_dir=folder, freeze_encoder=True, num_train_epochs=2)
    return folder


def assert_mistake(result, message):
    status, printed, err = result
    assert (status, printed) == (2, [])
    assert message in err.splitlines()[-1] and "Traceback" not in err


@pytest.mark.parametrize("recipe", BUNDLED)
def test_each_recipe_trains_and_prints_only_its_scores(recipe, command, quick):
    task = TASKS[yaml.safe_load(BUNDLED[recipe].read_text())["task"]]
    flags = quick | {"max_seq_length": 64} if task.has_encoder else {"output_dir": quick["output_dir"]}
    status, [scores], err = command("train", recipe, **flags)
    assert status == 0 and "bundled, model-labelled" in err
    assert command("evaluate", quick["output_dir"], test_file=task.sample_file("test"))[:2] == (
        0,
        [close_to(scores["test"])],
    )


def test_predict_prints_what_the_model_returns(command, trained, sample, tmp_path):
    expected = AutoModel.from_pretrained(trained).predict(sample.text[:3], top_k=2)
    sample[["text"]][:3].to_csv(tmp_path / "in.csv")
    assert command("predict", trained, input_file=tmp_path / "in.csv", top_k=2)[:2] == (0, expected)
    assert command("predict", trained, "--text", *sample.text[:3], top_k=2)[:2] == (0, expected)
    assert list(command("predict", trained, "--text", "")[1][0]) == ["path", "score"]


def test_the_folder_remembers_its_columns(command, quick, sample, tmp_path):
    joined = sample[["l1", "l2", "l3"]].fillna("").agg("|".join, axis=1)
    sample.assign(body=sample.text, text="decoy", topic=joined).to_csv(file := tmp_path / "rows.csv")
    columns = {"text_columns": "body", "label_columns": "topic", "label_separator": "|"}
    _, [scores], _ = command("train", "hierarchy", train_file=file, test_file=file, **columns, **quick)
    folder = quick["output_dir"]
    assert scores["test"].pop("overlap_rows") == 135 - 14  # all but the validation rows
    assert command("evaluate", folder, test_file=file)[1] == [scores["test"]]
    assert command("predict", folder, input_file=file)[1] == AutoModel.from_pretrained(folder).predict(sample.text)
    levels = {"label_columns": ["l1", "l2", "l3"], "label_separator": ""}
    assert headzoo.evaluate(folder, sample, text_columns="text", **levels) == scores["test"]


def test_flags_override_a_recipe_and_drop_its_keys_that_no_longer_apply(command, quick):
    assert (
        command("train", "dbpedia_classes", "--classifier_multipliers", 2, 1, head="mlp", learning_rate=0.5, **quick)[0]
        == 0
    )
    recipe = yaml.safe_load((quick["output_dir"] / "recipe.yaml").read_text())
    expected = {"head": "mlp", "classifier_multipliers": [2, 1], "optim": "rmsprop", "head_learning_rate": 0.5}
    assert expected.items() <= recipe.items() and "gru_layers" not in recipe


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"learning_rte": 1}, "unknown option --learning_rte. Did you mean --learning_rate?"),
        ({"seed": "x"}, "--seed: invalid int value"),
        ({"head": "flat"}, "invalid choice"),
        ({"teacher_forcing": 0.5}, "--teacher_forcing does not apply with --head tree"),
        ({"head": "decoder", "teacher_forcing": 2}, "teacher_forcing must be from 0 to 1"),
        ({"head_warmup_epochs": 2}, "does not apply with --freeze_encoder"),
        ({"learning_rate": 1, "head_learning_rate": 1}, "--learning_rate does not apply"),
        ({"label_separator": "/"}, "--label_separator does not apply"),
        ({"hub_always_push": True}, "--hub_always_push does not apply"),
        ({"bf16": True, "precision": "fp32"}, "contradicts"),
        ({"train_fraction": 0}, "train_fraction must be"),
        ({"per_device_train_batch_size": 0}, "must be above 0"),
        ({"metric_for_best_model": "f1"}, "must be one of loss, ece, path_accuracy"),
        ({"validation_fraction": 0, "eval_steps": 5}, "no validation rows"),
        ({"eval_strategy": "epoch", "save_strategy": "steps", "metric_for_best_model": "loss"}, "strategy to match"),
        ({"train_file": TEST_FILE, "validation_file": TEST_FILE, "validation_fraction": 0.1}, "does not apply"),
        ({"train_file": "absent.csv"}, "absent.csv: no such file"),
        ({"train_file": ""}, "no file is named"),
        ({"test_file": TEST_FILE}, "no --train_file"),
        ({"train_file": TEST_FILE, "dataset_name": "a/b"}, "both given"),
        ({"dataset_name": "absent/set"}, "cannot load the data set absent/set"),
        ({"model_name_or_path": "absent/encoder"}, "cannot use the encoder absent/encoder"),
        ({"resume_from_checkpoint": "absent"}, "not a whole checkpoint"),
        ({"output_dir": TEST_FILE / "out"}, "not a writable folder"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_a_bad_option_exits_2_and_leaves_nothing(flags, message, command, quick):
    assert_mistake(command("train", "hierarchy", **quick | flags), message)
    assert not quick["output_dir"].exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task: hierarchy\nhaed: mlp\n", "r.yaml: unknown option haed. Did you mean head?"),
        ("task: hierarchy\nseed: [1, 2]\n", "seed takes one value"),
        ("task: hierarchy\ngru_layers: 2\n", "does not apply with --head tree"),
        ("head: mlp\n", "needs a line `task: NAME`"),
        ("task: [", "not valid YAML"),
    ],
)
def test_a_bad_recipe_exits_2(text, message, command, quick, tmp_path):
    (tmp_path / "r.yaml").write_text(text)
    assert_mistake(command("train", tmp_path / "r.yaml", **quick), message)


def test_a_recipe_reads_as_people_type_it(command, quick, tmp_path):
    (tmp_path / "r.yml").write_text("task: hierarchy\nweight_decay: 1e-3\ntext_columns: text\nsave_strategy: no\n")
    assert command("train", tmp_path / "r.yml", **quick)[0] == 0
    recipe = yaml.safe_load((quick["output_dir"] / "recipe.yaml").read_text())
    assert (recipe["weight_decay"], recipe["text_columns"], recipe["save_strategy"]) == (0.001, ["text"], "no")


def test_an_unknown_keyword_is_an_error(quick):
    with pytest.raises(headzoo.UserError, match="unknown option epochs"):
        headzoo.train("hierarchy", epochs=2, **quick)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trian"], "Did you mean train?"),
        (["train"], "needs a task"),
        (["train", "heirarchy"], "Did you mean hierarchy?"),
        (["predict", "m"], "--input_file"),
        (["predict", "absent", "--text", "a"], "cannot load the model absent"),
        (["evaluate", "m"], "--test_file"),
    ],
)
def test_a_bad_command_exits_2(words, message, command):
    assert_mistake(command(*words), message)


def test_one_class_is_refused(command, quick, tmp_path):
    (tmp_path / "a.csv").write_text("text,label\na,A\nb,a\n")
    assert_mistake(command("train", "hierarchy", train_file=tmp_path / "a.csv", **quick), "needs at least two")


def test_a_damaged_or_foreign_model_is_refused(command, trained, encoder, tmp_path):
    assert_mistake(command("predict", encoder, text="a"), "not one trained by headzoo")
    assert_mistake(command("predict", tmp_path, text="a"), "no config.json")
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    weights = load_file(trained / "model.safetensors")
    del weights["head.node_bias"]
    save_file(weights, tmp_path / "model.safetensors")
    assert_mistake(command("predict", tmp_path, text="a"), "lack head.node_bias")
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    assert_mistake(command("predict", tmp_path, text="a"), "cannot load the model")


def test_a_model_is_replaced_only_when_asked(command, trained, quick):
    folder = shutil.copytree(trained, quick["output_dir"])
    (folder / "notes.txt").write_text("mine")
    before = (folder / "model.safetensors").read_bytes()
    assert_mistake(command("train", "hierarchy", **quick), "already holds config.json")
    assert command("train", "hierarchy", "--overwrite_output_dir", train_file="absent.csv", **quick)[0] == 2
    assert (folder / "model.safetensors").read_bytes() == before
    assert command("train", "hierarchy", "--overwrite_output_dir", head="mlp", **quick)[0] == 0
    assert AutoModel.from_pretrained(folder).config.head == "mlp" and (folder / "notes.txt").read_text() == "mine"


def test_an_unfinished_run_is_not_replaced_unasked(command, quick):
    (quick["output_dir"] / "checkpoint-8").mkdir(parents=True)
    assert_mistake(command("train", "hierarchy", **quick), "holds an unfinished run")


@pytest.mark.parametrize(("words", "flag"), [(["train", "hierarchy"], "--adam_beta1"), (["predict"], "--top_k")])
def test_help_lists_the_options(words, flag, capsys):
    with pytest.raises(SystemExit) as stop:
        main([*words, "--help"])
    assert stop.value.code == 0 and flag in capsys.readouterr().out
