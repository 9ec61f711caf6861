"""The two taggers of named entities."""

import json
import random

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Perceptron
from tiny import VOCABULARY, features_of, save_encoder
from transformers import AutoModel

import headzoo
from headzoo.cli import main
from headzoo.models.feature_tagger import FeatureTaggerConfig
from headzoo.models.ner import NerModel
from headzoo.models.runtime.entities import Passage
from headzoo.models.runtime.word_features import KeyTable, feature_keys
from headzoo.models.specs.entities import FEATURE_GROUPS
from headzoo.splits.rows import read_labelled
from headzoo.tasks import TASKS
from headzoo.tasks.ner.feature_fitting import feature_matrix
from headzoo.tasks.ner.reader import FeatureColumns

TRAIN, TEST = (TASKS["ner"].sample_file(split) for split in ("train", "test"))
SENTENCE = "Ada Quillfeather moved to Buenos Aires last spring."
FOUND = [("Ada Quillfeather", "PER"), ("Buenos Aires", "LOC")]
FIT = {"num_train_epochs": 12, "learning_rate": 3e-3, "freeze_embeddings": False, "validation_fraction": 0}


def found(prediction):
    return [(entity["word"], entity["entity_group"]) for entity in prediction["entities"]]


@pytest.fixture(scope="module", params=["crf", "softmax", "features"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "features":
        headzoo.train("ner_features", TRAIN, output_dir=folder, validation_fraction=0)
    else:
        encoder = save_encoder(tmp_path_factory.mktemp("encoder"), "bert", initializer_range=0.02)
        options = {"head": request.param, "max_seq_length": 32, "save_strategy": "no", "precision": "fp32"}
        headzoo.train("ner", TRAIN, model_name_or_path=encoder, output_dir=folder, **FIT | options)
    return folder


def test_a_tagger_fits_its_rows_and_tags_raw_text_of_any_length(folder):
    model = AutoModel.from_pretrained(folder)
    assert headzoo.evaluate(model, TRAIN)["f1"] > 0.95
    assert found(model.predict(SENTENCE)) == FOUND
    assert found(model.predict(" ".join([SENTENCE] * 300))) == FOUND * 300
    assert model.predict(["", " \n"]) == [{"entities": []}] * 2
    assert model.predict([[]]) == [{"entities": [], "words": [], "tags": []}]


def test_offsets_point_at_the_word_in_any_text(folder):
    chance, model = random.Random(0), AutoModel.from_pretrained(folder)
    pool = [
        "Lisbon",
        "Ma\u0301laga",
        "Ada",
        "👩\u200d👧",
        "\u200b",
        "İ",
        "ß",
        "北京",
        "\r\n",
        " ",
        " ",
        ".",
        "\x00",
        "\u0301",
    ]
    texts = ["".join(chance.choices(pool, k=40)) for _ in range(30)]
    pairs = [(text, e) for text, row in zip(texts, model.predict(texts), strict=True) for e in row["entities"]]
    assert len(pairs) > 10 and all(
        text[e["start"] : e["end"]] == e["word"] and 0 < e["score"] <= 1 for text, e in pairs
    )


def test_predictions_ignore_batch_mates(folder):
    model, inputs = AutoModel.from_pretrained(folder), [SENTENCE, "Oslo", ["in", "Kyoto"] * 40, "We flew to Peru"]
    for together, value in zip(model.predict(inputs), inputs, strict=True):
        [alone] = model.predict([value])
        assert together["entities"] == [pytest.approx(entity, abs=1e-4) for entity in alone["entities"]]


def test_the_command_takes_lines_and_writes_conll_that_it_reads_back(folder, command, capsys, tmp_path):
    (tmp_path / "lines.txt").write_text(f"{SENTENCE}\n\nNothing here\n")
    status, rows, _ = command("predict", folder, input_file=tmp_path / "lines.txt")
    assert (status, len(rows), found(rows[0])) == (0, 3, FOUND)
    assert main(["predict", str(folder), "--input_file", str(TEST), "--conll"]) == 0
    (tmp_path / "written").write_text(written := capsys.readouterr().out)
    assert [line.partition("\t")[0] for line in written.splitlines()[:-1]] == [
        line.partition(" ")[0] for line in TEST.read_text().splitlines()
    ]
    assert headzoo.evaluate(folder, tmp_path / "written")["f1"] == 1


def test_a_model_of_words_is_scored_on_raw_text_with_spans(folder):
    rows = pd.DataFrame({"text": [SENTENCE], "entities": [[[0, 16, "per"], [26, 38, "LOC"], [44, 50, "TIME"]]]})
    scores = headzoo.evaluate(folder, rows)
    assert (scores["precision"], scores["recall"], scores["f1_2_words"]) == (1, pytest.approx(2 / 3), 1)


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2"])
def test_each_word_has_the_state_of_the_window_where_it_lies_deepest(family, tmp_path):
    encoder = save_encoder(tmp_path, family)
    model = NerModel.from_encoder(encoder, entity_types=["A"], max_seq_length=12, window_overlap=4, precision="fp32")
    words, stock = VOCABULARY[100:127], AutoModel.from_pretrained(encoder)
    opening, *ids, closing = model.tokenizer(" ".join(words))["input_ids"]
    assert len(ids) == len(words)
    windows = {
        start: stock(torch.tensor([[opening, *ids[start : start + 10], closing]]))[0][0] for start in (0, 6, 12, 18)
    }
    best = [max(windows, key=lambda start: min(n - start, start + 9 - n)) for n in range(len(words))]
    expected = torch.stack([windows[start][1 + n - start] for n, start in enumerate(best)])
    torch.testing.assert_close(features_of(model, [words, ["no"]])[0], expected, atol=1e-4, rtol=1e-4)


def test_context_and_words_without_subwords_shift_nothing(encoder):
    model = NerModel.from_encoder(encoder, entity_types=["A"])
    columns = model.preprocess([{"words": ["\u200b", "late,", "", "box"], "before": ["my"], "after": ["no"]}])
    tokens = model.tokenizer.convert_ids_to_tokens(columns["input_ids"][0])
    assert tokens == ["[CLS]", "my", "[UNK]", "late", "[UNK]", "[UNK]", "box", "no", "[SEP]"]
    assert columns["word_numbers"] == [[0, 0, 1, 2, 2, 3, 4, 0, 0]]


def test_raw_text_with_spans_trains_and_context_is_remembered(quick):
    rows = pd.DataFrame(
        {"text": [f"{SENTENCE} {n}" for n in range(20)], "label": [[[0, 16, "PER"], [26, 36, "X"]]] * 20}
    )
    model = headzoo.train("ner", rows, **quick | {"num_train_epochs": 40, "head_learning_rate": 0.03})
    assert found(model.predict(SENTENCE + " 3")) == [("Ada Quillfeather", "PER"), ("Buenos Aires", "X")]
    model = headzoo.train("ner", TRAIN, TEST, context_sentences=1, overwrite_output_dir=True, **quick)
    validation = json.loads((quick["output_dir"] / "metrics.json").read_text())["validation"]
    assert headzoo.evaluate(quick["output_dir"], TEST)["support"] == validation["support"]
    assert model.config.columns["context_sentences"] == 1


@pytest.mark.parametrize("window", [1, 2, 3])
def test_a_word_sees_its_window_and_nothing_of_the_next_sentence(window):
    def keys(*sentences):
        passages = [Passage.of(list(words), FeatureTaggerConfig()) for words in sentences]
        return feature_keys(passages, FEATURE_GROUPS, window, KeyTable.of([]), KeyTable.of([]))

    changed = (keys("abcdefgh", "xy") != keys("abcdefgZ", "xy")).any(1)
    assert np.flatnonzero(changed).tolist() == list(range(7 - window, 8))


@pytest.mark.parametrize("group", ["lemma", "gazetteer"])
def test_a_word_list_carries_over_to_words_that_training_never_saw(group, tmp_path):
    rows = pd.DataFrame({"tokens": [["in", "rio", word, str(n)] for n in range(9) for word in ("alto", "now")]})
    rows["tags"] = [["O", "B-LOC", "I-LOC", "O"], ["O"] * 4] * 9
    listed = {"lemma": "alto\talta\n", "gazetteer": "Rio Alto\tLOC\nrio alta\tLOC\n"}[group]
    (file := tmp_path / "list.txt").write_text(listed)
    options = {f"{group}_file": file, "feature_groups": [group], "validation_fraction": 0}
    headzoo.train("ner_features", rows, output_dir=tmp_path / "out", **options)
    file.unlink()
    model = AutoModel.from_pretrained(tmp_path / "out")
    assert [found(row) for row in model.predict(["in Rio Alta 3", "in rio now 3"])] == [[("Rio Alta", "LOC")], []]
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".json", ".safetensors", ".yaml", ".py", ".md"}


def test_saved_weights_are_scikit_learns(tmp_path):
    task, columns = TASKS["ner_features"], FeatureColumns()
    headzoo.train("ner_features", TRAIN, output_dir=tmp_path, learner="perceptron", validation_fraction=0)
    model, rows = (
        AutoModel.from_pretrained(tmp_path),
        read_labelled(task.reader, task.reader.open(TRAIN, "", columns), columns),
    )
    matrix = feature_matrix(model, [Passage.of(value, model.config) for value in rows["input"]])
    tags = np.concatenate(task.labels.encode(model.config, rows["target"][:]))
    expected = Perceptron(max_iter=30, random_state=42).fit(matrix, tags == 0).decision_function(matrix)
    logits = model(torch.from_numpy(matrix.indices.reshape(len(tags), -1)))
    torch.testing.assert_close(logits[:, 0], torch.nn.functional.logsigmoid(torch.tensor(expected).float()))


def test_a_model_trained_with_pos_says_so_when_given_none(command, tmp_path):
    (file := tmp_path / "pos").write_text("\n".join(f"w{n} NP B-PER\nv{n} VB O\n" for n in range(30)))
    assert command("train", "conll2002_es", train_file=file, output_dir=tmp_path / "out")[0] == 0
    assert "parts of speech" not in command("predict", tmp_path / "out", input_file=file)[2]
    status, [row], err = command("predict", tmp_path / "out", text="w1 v1")
    assert (status, found(row)) == (0, [("w1", "PER")]) and "parts of speech" in err
    assert "unknown option --freeze_encoder" in command("train", "ner_features", "--freeze_encoder")[2]
