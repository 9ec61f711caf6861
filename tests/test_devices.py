"""Every task on an accelerator: a real one if the machine has any, and else the simulated one."""

import json
import sys
from pathlib import Path

import pytest
from conftest import REAL_VARIABLES
from tiny import ENCODER_TASKS, VOCABULARY, close_to, inputs_of, run_process, sample_frame, save_encoder

import headzoo
from headzoo.folders.model_folder import load_model
from headzoo.tasks import TASKS

BRIEF = {"precision": "fp32", "max_steps": 4, "head_warmup_epochs": 1, "max_train_samples": 60, "report": False}
BRIEF |= {"validation_fraction": 0.1}
CHOOSING = {"metric_for_best_model": "loss"}  # so that the best checkpoint, or the first stage's weights, come back
# By name: the task, its options, and those of `predict`. A word in braces is a path that the fixture fills in.
CASES = {
    "hierarchy": ("hierarchy", CHOOSING | {"learning_rate": 1}, {"min_precision": 0.5}),
    "decoder": ("hierarchy", CHOOSING | {"head": "decoder", "learning_rate": 1}, {"top_k": 2}),
    "frozen decoder": (
        "hierarchy",
        CHOOSING | {"head": "decoder", "freeze_encoder": True, "head_warmup_epochs": None},
        {},
    ),
    "pair": ("pair", {"class_weights": True, "pooling": "attention"}, {"threshold": 0.4}),
    "passages": ("pair", {"passages": True, "max_train_samples": None}, {}),
    "pair on a scale": ("pair", {"train_file": "{similar}", "apart": True}, {}),
    "classify": ("classify", {}, {"min_precision": 0.5}),
    "folds": ("classify", {"validation_fraction": None}, {}),
    "teacher": ("classify", {"teacher": "{classify}"}, {}),
    "word vectors": ("pair", {"model_name_or_path": "{vectors}", "word_gru_size": 8, "pooling": "last"}, {}),
    "rating": ("rating", {"max_seq_length": 16, "read_all": True}, {}),
    "regression on a padded encoder": ("rating", {"loss": "mse", "model_name_or_path": "{padded}"}, {}),
    "adapter": ("rating", {"lora": True, "lora_adapter_only": True}, {}),
    "retrieval": ("retrieval", CHOOSING | {"learning_rate": 1, "window_budget": 2}, {"evidence": True}),
    "ner": ("ner", {}, {"tags": True}),
    "ner_features": ("ner_features", {}, {}),
    "going on": ("hierarchy", {"model_name_or_path": "{hierarchy}", "train_file": "{new label}"}, {}),
}


def scored_file(name, root):
    return str(root / "similar.csv" if name == "pair on a scale" else TASKS[CASES[name][0]].sample_file("test"))


@pytest.fixture(scope="module")
def runs(encoder, tmp_path_factory):
    root = tmp_path_factory.mktemp("device")
    paths = {"vectors": root / "words.txt", "new label": root / "new.csv", "hierarchy": root / "hierarchy"}
    paths |= {"similar": root / "similar.csv", "classify": root / "classify"}
    pairs = sample_frame("pair")
    pairs.assign(label=[row % 21 / 4 for row in range(len(pairs))]).to_csv(paths["similar"], index=False)
    paths["padded"] = save_encoder(root / "mpnet", "mpnet")
    paths["vectors"].write_text("".join(f"{word} {n % 7} {n % 5}\n" for n, word in enumerate(VOCABULARY[5:])))
    sample_frame("rating")[["text"]][:20].assign(l1="Reviews", l2="", l3="").to_csv(paths["new label"], index=False)
    jobs = {}
    for name, (task, own, asked) in CASES.items():
        options = ({"model_name_or_path": encoder} | BRIEF if task in ENCODER_TASKS else {}) | own
        options = {key: value.format(**paths) if isinstance(value, str) else value for key, value in options.items()}
        jobs[name] = (
            task,
            options | {"output_dir": str(root / name), "disable_tqdm": True},
            asked,
            scored_file(name, root),
        )
    script = Path(__file__).with_name("device_runs.py")
    gpus = {"CUDA_VISIBLE_DEVICES": REAL_VARIABLES["CUDA_VISIBLE_DEVICES"]}
    run_process(sys.executable, script, json.dumps(jobs), root / "results.json", cwd=root, **gpus)
    return root, json.loads((root / "results.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_model_trains_saves_reloads_and_answers_as_on_a_cpu(name, runs):
    (root, results), (task, _, asked) = runs, CASES[name]
    result, device = results[name], results["device"]
    assert "error" not in result, result["error"]
    assert device != "cpu" and result["devices"] == [device if task in ENCODER_TASKS else "cpu", device, "cpu"]
    on_cpu = load_model(root / name, "cpu")
    expected = close_to(on_cpu.predict(inputs_of(task), **asked), 2e-3)
    assert result["trained"] == expected and result["loaded"] == expected
    assert result["scores"] == close_to(headzoo.evaluate(on_cpu, scored_file(name, root)), 2e-3)


def test_every_task_is_run_there():
    assert {task for task, _, _ in CASES.values()} == set(TASKS)


def test_attention_takes_more_rows_times_heads_than_one_kernel_does(runs):
    assert runs[1]["attention error"] == pytest.approx(0, abs=1e-5)
