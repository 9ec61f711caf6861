"""Going on with rows that lack the model's labels. test_real_encoders.py has the scores that this keeps."""

import json

import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from tiny import ENCODER_TASKS, SAVED, TEXTS, VOCABULARY, batch_of, inputs_of, sample_frame, tiny_model, token_rows
from transformers import AutoModel

import headzoo
from headzoo.models.encoders.batching import pad_ids
from headzoo.training.lexicon import fit_lexicon, widen_lexicon
from headzoo.training.remembering import fit_memory

NEW_TEXTS = [f"lisbon quillfeather lisbon {word}" for word in VOCABULARY[200:220]]
NEW_ROWS = {
    "classify": {"text": NEW_TEXTS, "label": "Added"},
    "hierarchy": {"text": NEW_TEXTS, "label": "Added"},
    "retrieval": {"text": NEW_TEXTS, "label": "Added"},
    "pair": {"text_a": NEW_TEXTS, "text_b": "lisbon", "label": "Added"},
    "rating": {"text": NEW_TEXTS, "label": 6},
    "ner": {"tokens": NEW_TEXTS, "tags": "O B-Added O O"},
}


def head_logits(model, batch):
    features = model.forward_features(**batch)
    return model.head(features.vectors, real=features.real).logits


def going_on(task, rows, folder, output_dir, **options):
    options |= {"model_name_or_path": folder, "output_dir": output_dir, "disable_tqdm": True, "report": False}
    return headzoo.train(task, pd.DataFrame(rows), **{"max_steps": 120, "head_learning_rate": 0.05} | options)


@pytest.mark.parametrize("task", [name for name in ENCODER_TASKS if name != "rating"])
def test_the_old_labels_logits_stay_exactly_and_the_new_label_is_learnt(task, folders, tmp_path):
    old = AutoModel.from_pretrained(folders[task])
    going_on(task, NEW_ROWS[task], folders[task], tmp_path)
    model = AutoModel.from_pretrained(tmp_path)
    batch = batch_of(old, inputs_of(task))
    before, after = (head_logits(each, batch) for each in (old, model))
    columns = [model.config.label2id[name] for name in old.config.id2label.values()]
    torch.testing.assert_close(after[..., columns], before, atol=1e-4, rtol=0)
    fresh = "lisbon quillfeather lisbon no"
    assert "Added" in str(model.predict([(fresh, "lisbon") if task == "pair" else fresh]))
    assert getattr(model.config, "temperature", None) == getattr(old.config, "temperature", None)
    assert model.memory.rows.sum() == pytest.approx(old.memory.rows.sum() + 18)


def test_a_scale_keeps_its_ratings(folders, tmp_path):
    texts = list(sample_frame("rating", "test").text)
    before = [row["rating"] for row in AutoModel.from_pretrained(folders["rating"]).predict(texts)]

    def shift(**options):
        model = going_on(
            "rating", NEW_ROWS["rating"], folders["rating"], tmp_path, overwrite_output_dir=True, **options
        )
        return (pd.Series(row["rating"] for row in model.predict(texts)) - before).abs().mean()

    assert shift() < shift(keep_old_labels=False, freeze_encoder=True) / 3


def test_rows_of_one_old_label_move_only_that_label(folders, tmp_path):
    old = AutoModel.from_pretrained(folders["pair"])
    model = going_on("pair", NEW_ROWS["pair"] | {"label": "change"}, folders["pair"], tmp_path)
    moved = (model.head.classifier.weight != old.head.classifier.weight).any(1)
    assert moved.tolist() == [True, False] and model.config.thresholds == pytest.approx(old.config.thresholds)


def test_validation_says_that_it_lacks_the_old_labels(folders, tmp_path):
    going_on("hierarchy", NEW_ROWS["hierarchy"], folders["hierarchy"], tmp_path, learning_rate=1e-5)
    assert json.loads((tmp_path / "metrics.json").read_text())["validation"]["unscored_old_labels"] == 15


def test_with_the_old_rows_the_encoder_trains(folders, sample, tmp_path):
    rows = pd.concat([sample, pd.DataFrame({"text": NEW_TEXTS, "l1": "Added"})])
    going_on("hierarchy", rows, folders["hierarchy"], tmp_path, max_steps=2, head_warmup_epochs=0)
    assert json.loads((tmp_path / "metrics.json").read_text())["kept"] == "fine_tuning"


def test_a_model_of_format_1_is_refused_and_the_advice_works(tmp_path):
    folder = SAVED / "v1/tree"
    with pytest.raises(headzoo.UserError, match=r"forget its labels.*--keep_old_labels false"):
        going_on("hierarchy", NEW_ROWS["hierarchy"], folder, tmp_path)
    brief = {"max_steps": 1, "head_warmup_epochs": 0, "keep_old_labels": False}
    assert ["Added"] in going_on("hierarchy", NEW_ROWS["hierarchy"], folder, tmp_path, **brief).config.paths


def test_drawn_vectors_have_the_mean_and_the_covariance_of_the_real_ones():
    torch.manual_seed(0)
    vectors = torch.randn(1000, 24) @ torch.randn(24, 24) / 5 + 4 * torch.randn(5, 24)[torch.randint(5, (1000,))]
    drawn = fit_memory(list(vectors), 1000).draw(20_000, torch.Generator().manual_seed(0))
    assert (drawn.mean(0) - vectors.mean(0)).abs().max() < 0.15
    assert (drawn.T.cov() - vectors.T.cov()).norm() < 0.05 * vectors.T.cov().norm()


def test_a_widened_lexicon_is_near_the_one_that_all_rows_would_give(encoder, sample):
    texts, labels = list(sample.text), torch.tensor(sample.l1.factorize()[0])
    is_old, classes = labels < labels.max(), int(labels.max()) + 1
    old_texts, new_texts = ([text for text, old in zip(texts, is_old, strict=True) if old == side] for side in (1, 0))
    before, model = (tiny_model(encoder, paths=[[str(n)] for n in range(size)]) for size in (classes - 1, classes))
    before.set_lexicon(old := fit_lexicon(before, old_texts, token_rows(model, old_texts, labels[is_old])))
    wide = widen_lexicon(before, model, new_texts, token_rows(model, new_texts, labels[~is_old]))
    assert torch.equal(wide.weights[: len(old.idf), :-1], old.weights)

    def vectors(some):
        slots, shares = wide.shares(*pad_ids(model.preprocess(some)["input_ids"], 0))
        return torch.zeros(len(some), len(wide.idf)).scatter_add(1, slots, shares)

    others = vectors([*sample_frame("hierarchy", "test").text, *TEXTS])
    exact = torch.tensor(Ridge(fit_intercept=False).fit(vectors(texts), ~is_old).predict(others))
    new_rows_alone = torch.tensor(
        Ridge(fit_intercept=False).fit(vectors(new_texts), [1] * len(new_texts)).predict(others)
    )
    assert (others @ wide.weights[:, -1] - exact).abs().mean() < (new_rows_alone - exact).abs().mean() / 4


def test_labels_that_never_had_a_row_are_not_missed(quick, tmp_path):
    (tree := tmp_path / "tree.txt").write_text("Building\n" + "\n".join(VOCABULARY[300:400]))
    headzoo.train("retrieval", sample_frame("retrieval"), taxonomy_file=tree, **quick)
    brief = {"max_steps": 1, "head_warmup_epochs": 0}
    going_on("retrieval", sample_frame("retrieval"), quick["output_dir"], tmp_path / "further", **brief)
    assert json.loads((tmp_path / "further/metrics.json").read_text())["kept"] == "fine_tuning"
