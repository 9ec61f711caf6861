"""Pushing with the real client to a loopback Hub, the card, and loading with and without headzoo."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from loopback_hub import TOKEN
from tiny import SAVED, close_to, inputs_of, run_process, save_encoder
from transformers import AutoModel, pipeline

import headzoo
from headzoo.models.saving.card import model_card
from headzoo.tasks import TASKS

WITHOUT_HEADZOO = """
import json, sys
for name in "headzoo datasets evaluate peft accelerate pandas pyarrow sklearn scipy sentencex".split():
    sys.modules[name] = None
from transformers import AutoModel, pipeline
for number, (name, inputs, snippet) in enumerate(json.loads(sys.argv[1])):
    model = AutoModel.from_pretrained(name, trust_remote_code=True)
    model.save_pretrained(f"again{number}")
    answers = [pipeline(model=each, trust_remote_code=True)(inputs) for each in (name, f"again{number}")]
    print(json.dumps([model.predict(inputs), *answers]))
    exec(snippet, {"print": lambda rows: print(len(rows))})
"""


@pytest.mark.parametrize("task", TASKS)
def test_a_pushed_model_is_private_holds_nothing_local_and_loads_back(task, folders, hub, command, tmp_path):
    folder = shutil.copytree(folders[task], tmp_path / "model")
    (folder / "rows.csv").write_text("secret")
    (folder / "training_args.bin").write_text("pickle")
    status, [printed], _ = command("push", folder, hub_model_id=task)
    files = hub.files[f"me/{task}"]
    assert (status, hub.visibility) == (0, {f"me/{task}": "private"}) and f"me/{task}/commit/" in printed["url"]
    assert {Path(name).suffix for name in files} == {".json", ".safetensors", ".py", ".md"}
    assert "metrics.json" not in files
    local = (str(tmp_path.parent), str(Path(headzoo.__file__).parent.parent))
    assert not any(path.encode() in content for content in files.values() for path in local)

    expected = AutoModel.from_pretrained(folder).predict(inputs_of(task))
    assert AutoModel.from_pretrained(f"me/{task}").predict(inputs_of(task)) == expected
    assert pipeline(model=f"me/{task}")(inputs_of(task)) == expected
    card = ModelCard(files["README.md"].decode()).data
    scores = {result.metric_type: result.metric_value for result in card.eval_results}
    metric = TASKS[task].scorer.main_metric
    assert scores[metric] == json.loads((folder / "metrics.json").read_text())["validation"][metric]


def test_every_task_and_its_cards_snippet_run_with_only_torch_and_transformers(folders, hub, tmp_path):
    (vectors := tmp_path / "vectors.txt").write_text("my 1 0\ncard 0 1\nlate 1 1\n")
    gru = headzoo.train("pair", model_name_or_path=vectors, word_gru_size=4, max_steps=1, output_dir=tmp_path / "gru")
    models = [*((task, AutoModel.from_pretrained(folder)) for task, folder in folders.items()), ("pair", gru)]
    jobs = []
    for number, (task, model) in enumerate(models):
        model.push_to_hub(name := f"me/model{number}")
        snippet = re.search(r"```python\n(.*?)```", hub.files[name]["README.md"].decode(), re.DOTALL)[1]
        jobs.append([name, inputs_of(task), snippet])
    lines = run_process(sys.executable, "-c", WITHOUT_HEADZOO, json.dumps(jobs), cwd=tmp_path).splitlines()
    expected = [line for task, model in models for line in ([model.predict(inputs_of(task))] * 3, 1)]
    assert list(map(json.loads, lines)) == close_to(expected)


def test_with_headzoo_installed_no_code_of_the_folder_runs(folders, command, tmp_path):
    folder = shutil.copytree(folders["hierarchy"], tmp_path / "model")
    for file in folder.glob("*.py"):
        file.write_text("raise SystemExit('it ran')")
    [expected] = command("predict", folder, text="my card", top_k=2)[1]
    assert pipeline(model=str(folder), top_k=2)("my card") == expected
    assert list(pipeline("headzoo", AutoModel.from_pretrained(folder))(iter(["my card"]), top_k=2)) == [expected]


@pytest.mark.parametrize("imports", ["import headzoo, transformers", "import transformers.pipelines, headzoo"])
def test_the_order_of_imports_does_not_matter(imports, folders, tmp_path):
    script = f"{imports}; print(list(transformers.pipeline(model={str(folders['rating'])!r})('good')))"
    assert run_process(sys.executable, "-c", script, cwd=tmp_path) == "['rating', 'label', 'score']\n"


def test_training_pushes_and_the_card_names_its_base_model(hub, command, quick, encoder):
    hub.files["me/tiny"] = {file.name: file.read_bytes() for file in Path(encoder).iterdir()}
    hub.files["me/out"] = {"model.onnx": b"of an earlier model", "notes.txt": b""}
    flags = quick | {"model_name_or_path": "me/tiny", "card_license": "mit", "hub_token": TOKEN}
    assert command("train", "rating", "--push_to_hub", hub_private_repo=False, **flags)[0] == 0
    card = ModelCard(hub.files["me/out"]["README.md"].decode()).data
    assert (card.base_model, card.license, hub.visibility["me/out"]) == ("me/tiny", "mit", "public")
    assert "model.onnx" not in hub.files["me/out"] and "notes.txt" in hub.files["me/out"]
    assert not any(TOKEN.encode() in file.read_bytes() for file in quick["output_dir"].iterdir())


@pytest.mark.parametrize(("token", "message"), [("", "needs a Hub token"), ("hf_wrong", "rejects the token")])
def test_a_missing_token_fails_before_training(token, message, hub, command, quick, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", token)
    status, _, err = command("train", "rating", "--push_to_hub", **quick)
    assert status == 2 and message in err and not quick["output_dir"].exists()


def test_a_failed_upload_leaves_the_model_and_a_command_that_works(hub, command, quick):
    hub.refuses_commits = True
    status, _, err = command("train", "rating", "--push_to_hub", hub_model_id="org/stars", **quick)
    assert status == 2 and AutoModel.from_pretrained(quick["output_dir"]).predict("good")["label"]
    hub.refuses_commits = False
    with (quick["output_dir"] / "README.md").open("a") as card:
        card.write("My own note.")
    assert command(*shlex.split(err.rpartition("Retry: headzoo ")[2]))[0] == 0
    assert hub.files["org/stars"]["README.md"].endswith(b"My own note.")


def test_a_folder_saved_without_code_is_pushed_with_it(hub, command):
    assert command("push", SAVED / "v1/tree", "me/old")[0] == 0
    assert "modeling_headzoo_hierarchy.py" in hub.files["me/old"]


def test_labels_stay_text_in_the_card(folders):
    model = AutoModel.from_pretrained(folders["pair"])
    model.config.classes = ["<img src=x onerror=alert(1)>", "[a](http://b) | `c`\n# d"]
    labels = model_card(model.config).partition("## Labels")[2].partition("## Scores")[0].strip()
    assert len(labels.splitlines()) == 2 and not set(labels) & set("<>[]`|:")


def test_saving_replaces_no_file_of_the_users(quick):
    quick["output_dir"].mkdir()
    for name in ("README.md", "config.py"):
        (quick["output_dir"] / name).write_text("mine")
    headzoo.train("rating", **quick)
    assert [(quick["output_dir"] / name).read_text() for name in ("README.md", "config.py")] == ["mine"] * 2


def test_an_adapter_goes_to_the_hub_only_if_its_base_is_there(hub, command, quick, tmp_path):
    local = save_encoder(tmp_path / "base", "bert")
    hub.files["me/base"] = {file.name: file.read_bytes() for file in Path(local).iterdir()}
    options = quick | {"freeze_encoder": False, "lora": True, "lora_adapter_only": True, "precision": "fp32"}
    model = headzoo.train("rating", push_to_hub=True, **options | {"model_name_or_path": "me/base"})
    assert AutoModel.from_pretrained("me/out").predict("good") == close_to(model.predict("good"))
    headzoo.train("rating", overwrite_output_dir=True, **options | {"model_name_or_path": local})
    assert "an adapter on the local folder" in command("push", quick["output_dir"])[2]
