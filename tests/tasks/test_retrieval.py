"""Retrieval: windows, label vectors, decoding, new labels and evidence."""

import json
import random

import pandas as pd
import pytest
import torch
from tiny import PATHS, TEXTS, VOCABULARY, batch_of, features_of, save_encoder
from torch.nn.functional import normalize
from transformers import AutoModel

import headzoo
from headzoo.models.encoders import windows
from headzoo.models.heads import names as name_head
from headzoo.models.retrieval import RetrievalModel
from headzoo.models.specs.base import WindowedSpec
from headzoo.tasks import TASKS

SAMPLE = pd.read_csv(TASKS["retrieval"].sample_file("train"))
LONG = [*TEXTS, " ".join(SAMPLE.text[:2])]


def retrieval_model(encoder, paths=PATHS, trained=True, **options):
    torch.manual_seed(1)
    defaults = {"precision": "fp32", "token_dropout": 0.0, "max_seq_length": 32, "head_dropout": 0.0}
    options = defaults | {"offset_dropout": 0.0, "path_counts": [1] * len(paths)} | options
    model = RetrievalModel.from_encoder(encoder, paths=paths, **options)
    with torch.no_grad():
        for parameter in model.head.parameters() if trained else ():
            parameter += 0.05 * torch.randn_like(parameter)
    return model


def chances(model, texts):
    """For each text, each path's probability."""
    return [{tuple(a["path"]): a["score"] for a in row["top_k"]} for row in model.predict(texts, top_k=10_000)]


def assert_same(first, second):
    assert first == [pytest.approx(row, abs=1e-4) for row in second]


@pytest.mark.parametrize("seed", range(30))
def test_windows_cover_every_token_with_the_overlap_asked(seed):
    chance = random.Random(seed)
    size = chance.randint(4, 20)
    overlap, lengths = chance.randint(0, size - 3), [chance.randint(2, 90) for _ in range(3)]
    real = torch.arange(90) < torch.tensor(lengths)[:, None]
    cut = windows.Windows.cut(real, WindowedSpec(max_seq_length=size, window_overlap=overlap, special_counts=[1, 1]))
    for row, length in enumerate(lengths):
        own = [columns[mask].tolist() for columns, mask in zip(cut.columns, cut.real, strict=True)]
        own = [window for window, owner in zip(own, cut.rows, strict=True) if owner == row]
        assert all(window[0] == 0 and window[-1] == length - 1 for window in own)
        assert all(len(window) == size for window in own[:-1]) and len(own[-1]) <= size
        assert own[0][1:-1] + [c for window in own[1:] for c in window[1 + overlap : -1]] == list(range(1, length - 1))
        assert len(own) == 1 or len(own[-1]) > 2 + overlap


@pytest.mark.parametrize(("family", "pooling"), [("bert", "mean"), ("deberta-v2", "context")])
def test_window_vectors_equal_the_stock_encoder_on_the_tokenizers_windows(family, pooling, tmp_path):
    folder = save_encoder(tmp_path, family)
    model, stock = retrieval_model(folder, pooling=pooling, window_budget=3), AutoModel.from_pretrained(folder)
    for text, features in zip(LONG, features_of(model, LONG), strict=True):
        opening, *ids, closing = model.tokenizer(text)["input_ids"]
        parts = [[opening, *ids[start : start + 30], closing] for start in range(0, max(1, len(ids) - 4), 26)]
        states = [stock(torch.tensor([part]))[0][0] for part in parts]
        expected = [s.mean(0) if pooling == "mean" else torch.nn.functional.gelu(s[0]) for s in states]
        torch.testing.assert_close(features, torch.stack(expected), atol=1e-4, rtol=1e-4)


def test_max_windows_reads_the_start_only(encoder):
    [every], [some] = (features_of(retrieval_model(encoder, max_windows=n), LONG[-1:]) for n in (None, 3))
    torch.testing.assert_close(some, every[:3], atol=1e-4, rtol=1e-4)


def test_an_untrained_model_walks_down_by_inner_products_with_names_and_descriptions(encoder):
    paths, descriptions = [["card", "late"], ["card", "box"], ["my_parcel"]], ["", "it was sent", ""]
    model = retrieval_model(encoder, paths, trained=False, descriptions=descriptions, top_down=True)
    text, card, parcel, late, box = normalize(model.embed(["no", "card", "my parcel", "late", "box: it was sent"]))
    top = (name_head.NAME_SCALE * torch.stack([card, parcel]) @ text).softmax(0)
    stop = torch.tensor([name_head.STOP_SCALE * name_head.FIRST_STOP_BIAS])
    below = top[0] * torch.cat([name_head.NAME_SCALE * torch.stack([late, box]) @ text, stop]).softmax(0)
    expected = dict(zip([*map(tuple, paths), ("card",)], [below[0], below[1], top[1], below[2]], strict=True))
    assert_same(chances(model, ["no"]), [{path: value.item() for path, value in expected.items()}])


def test_an_untrained_model_matches_each_path_with_a_mix_of_its_names(encoder):
    model = retrieval_model(encoder, [["card", "late"], ["box"]], trained=False)
    text, card, late, box = normalize(model.embed(["no", "card", "late", "box"]))
    logits = name_head.NAME_SCALE * torch.stack([box, card, 0.4 * late + 0.6 * (card + late) / 2]) @ text
    logits[1] += name_head.STOP_SCALE * name_head.FIRST_STOP_BIAS
    expected = dict(zip([("box",), ("card",), ("card", "late")], logits.softmax(0).tolist(), strict=True))
    assert_same(chances(model, ["no"]), [expected])


@pytest.mark.parametrize("pooling", name_head.WINDOW_POOLINGS)
def test_predictions_ignore_batch_mates_and_survive_saving(pooling, encoder, tmp_path):
    model = retrieval_model(encoder, window_pooling=pooling)
    alone = [chances(model, [text])[0] for text in LONG]
    assert all(sum(row.values()) == pytest.approx(1) for row in alone)
    model.save_pretrained(tmp_path)
    assert_same(chances(AutoModel.from_pretrained(tmp_path), LONG), alone)


def test_the_window_budget_bounds_what_is_held_and_leaves_gradients_exact(encoder):
    gradients, held = [], []
    for budget in (1000, 2):
        model, sizes = retrieval_model(encoder, window_budget=budget, lstm_size=1).train(), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t, s=sizes: s.append(t.numel()) or t, lambda t: t):
            loss = model(**batch_of(model, LONG * 2), labels=torch.arange(12) % 9).loss
        loss.backward()
        gradients.append({name: parameter.grad for name, parameter in model.named_parameters()})
        held.append(sum(sizes))
    assert all(gradient is not None for gradient in gradients[0].values())
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
    assert held[1] < held[0] / 4


def test_names_are_encoded_once_and_again_after_any_change_of_the_weights(encoder, tmp_path, monkeypatch):
    model, calls = retrieval_model(encoder), []
    encode = model.name_vectors._refreshed
    monkeypatch.setattr(model.name_vectors, "_refreshed", lambda *given: calls.append(1) or encode(*given))
    with torch.inference_mode():
        model.predict("no")
    model.predict(TEXTS)
    assert len(calls) == 1

    def step():
        model.train()(**batch_of(model, TEXTS), labels=torch.arange(5)).loss.backward()
        torch.optim.AdamW(model.parameters(), 0.01, fused=True).step()

    weight = model.encoder.encoder.layer[0].output.dense.weight
    for change in (
        step,
        lambda: weight.data.mul_(2),
        lambda: model.load_state_dict(retrieval_model(encoder).state_dict()),
    ):
        change()
        model.save_pretrained(tmp_path)
        assert_same(chances(model, TEXTS), chances(AutoModel.from_pretrained(tmp_path), TEXTS))


def test_a_training_step_encodes_few_of_many_labels(encoder, monkeypatch):
    paths = [[first, second] for first in VOCABULARY[20:50] for second in VOCABULARY[50:80]]
    model, rows = retrieval_model(encoder, paths, labels_per_step=16).train(), []
    batch = batch_of(model, ["my card"]) | {"labels": torch.tensor([3])}
    model(**batch).loss.backward()
    encode = model.pooled_vectors
    monkeypatch.setattr(model, "pooled_vectors", lambda ids, real: rows.append(len(ids)) or encode(ids, real))
    model(**batch).loss.backward()
    assert sum(rows) == 16 + 1


def test_label_order_changes_nothing(encoder):
    assert retrieval_model(encoder).predict(LONG, top_k=3) == retrieval_model(encoder, PATHS[::-1]).predict(
        LONG, top_k=3
    )


@pytest.fixture(scope="module")
def needle_finder(tmp_path_factory):
    """Trained on texts of up to four windows, whose label is decided by one phrase."""
    rows = pd.DataFrame([haystack(seed, seed % 5, seed // 5 % 5) for seed in range(240)])
    # Without these, one label could be learnt as the absence of the other, and have no evidence.
    empty = rows.text[:100].str.replace("boiler radiators cold|oak branch willow", "", regex=True)
    rows = pd.concat([rows, pd.DataFrame({"text": empty, "label": "Security"})])
    options = {"max_seq_length": 32, "lexicon": False, "num_train_epochs": 10, "learning_rate": 3e-3, "report": False}
    options |= {"token_dropout": 0, "precision": "fp32", "seed": 1}  # dropping tokens could drop the phrase
    encoder = save_encoder(tmp_path_factory.mktemp("encoder"), "bert", initializer_range=0.02)
    folder = tmp_path_factory.mktemp("needle")
    return headzoo.train(
        "retrieval", rows, model_name_or_path=encoder, output_dir=folder, head_warmup_epochs=0, **options
    )


def haystack(seed, before, after=1):
    chance = random.Random(seed)
    label, needle = chance.choice([("Building > Heating", "boiler radiators cold"), ("Grounds", "oak branch willow")])
    first, last = (" ".join(chance.choices(VOCABULARY[300:330], k=10 * count)) for count in (before, after))
    return {"text": f"{first} {needle} {last}", "label": label}


def test_one_phrase_is_found_far_later_than_any_in_training(needle_finder):
    rows = pd.DataFrame([haystack(1000 + seed, 150, seed) for seed in range(20)])
    assert headzoo.evaluate(needle_finder, rows)["path_accuracy"] >= 0.95


def test_evidence_points_at_that_phrase(needle_finder):
    texts = [haystack(2000 + seed, 20, 20)["text"] for seed in range(5)]
    for text, prediction in zip(texts, needle_finder.predict(texts, evidence=True), strict=True):
        span = prediction["evidence"]
        assert text[span["start"] : span["end"]] == span["text"] and len(span["text"].split()) <= 32
        assert {"boiler", "radiators", "cold", "oak", "branch", "willow"} & set(span["text"].split())
    assert needle_finder.predict("", evidence=True)["evidence"] == {"start": 0, "end": 0, "text": ""}


def test_evidence_for_an_unsure_row_is_for_its_best_path(folders):
    model, text = AutoModel.from_pretrained(folders["retrieval"]), haystack(2000, 20, 20)["text"]
    unsure = model.predict(text, evidence=True, min_precision=1.0)
    assert unsure["path"] == [] and unsure["evidence"] == model.predict(text, evidence=True)["evidence"]


def test_a_stop_at_an_inner_node_is_learnt(quick):
    rows = SAMPLE.groupby("label").head(2)
    model = headzoo.train(
        "retrieval",
        rows,
        lexicon=False,
        **quick | {"num_train_epochs": 80, "save_strategy": "no"},
        validation_fraction=0,
        head_learning_rate=0.02,
    )
    assert [" > ".join(row["path"]) for row in model.predict(rows.text)] == list(rows.label)


def test_new_labels_need_no_training_and_are_saved(command, quick, tmp_path):
    assert command("train", "retrieval", **quick)[0] == 0
    model, texts = AutoModel.from_pretrained(quick["output_dir"], precision="fp32"), list(SAMPLE.text[:3])
    before = chances(model, texts)
    (tmp_path / "more.txt").write_text("grounds\n\tBins\tfull bins\nBilling\n\tInvoices\n")
    words = {"taxonomy_file": tmp_path / "more.txt", "output_dir": tmp_path / "more"}
    assert command("extend", quick["output_dir"], **words)[:2] == (0, [{"added": 3, "labels": 13}])
    assert "already holds" in command("extend", quick["output_dir"], **words)[2]
    model.add_labels([["Billing", "Invoices"], ["Grounds", "Bins"]], {("Grounds", "Bins"): "full bins"})
    after = chances(AutoModel.from_pretrained(tmp_path / "more", precision="fp32"), texts)
    assert_same(after, chances(model, texts))
    for old, new in zip(before, after, strict=True):
        assert new["Grounds", "Bins"] > 0
        locks, alarms = ("Security", "Locks"), ("Security", "Alarms")
        assert new[locks] / new[alarms] == pytest.approx(old[locks] / old[alarms], rel=1e-3)


def test_a_model_is_built_from_names_alone(command, quick, tmp_path):
    (tmp_path / "tree.txt").write_text("Building\n  boiler\n  tap\nGrounds\n")
    status, [scores], err = command("train", "retrieval", taxonomy_file=tmp_path / "tree.txt", **quick)
    assert (status, scores["kept"]) == (0, "names") and "bundled" not in err
    assert command("predict", quick["output_dir"], text="Grounds")[1][0]["path"] == ["Grounds"]
    assert str(tmp_path) not in (quick["output_dir"] / "config.json").read_text()


@pytest.mark.parametrize("task", ["retrieval", "hierarchy"])
def test_a_taxonomy_adds_labels_that_no_row_has(task, quick, tmp_path):
    (file := tmp_path / "tree.json").write_text(json.dumps({"Grounds": ["Trees", "Bins"]}))
    model = headzoo.train(task, SAMPLE, taxonomy_file=file, **quick)
    assert chances(model, ["bins"])[0]["Grounds", "Bins"] > 0
    file.write_text(json.dumps({"All": {"Grounds": ["Trees"]}}))
    with pytest.raises(headzoo.UserError, match="no label is in"):
        headzoo.train(task, SAMPLE, taxonomy_file=file, overwrite_output_dir=True, **quick)


def test_the_original_recipe_trains_on_a_tiny_deberta(quick, tmp_path):
    options = {"model_name_or_path": save_encoder(tmp_path / "e", "deberta-v2"), "freeze_encoder": False}
    model = headzoo.train("zh_legal", SAMPLE[:20], max_seq_length=128, head_warmup_epochs=0, **quick | options)
    assert not model.head.offsets.any() and not model.poolers[0].weight.equal(torch.eye(32))
    assert_same(chances(AutoModel.from_pretrained(quick["output_dir"]), LONG), chances(model, LONG))


def test_a_text_past_the_limit_is_refused_with_its_row(quick, encoder):
    rows = pd.DataFrame({"text": ["a", "a " * 1_000_001], "label": ["A", "B"]})
    with pytest.raises(headzoo.UserError, match="row 2: the text has 2,000,002 characters"):
        headzoo.train("retrieval", rows, **quick)
    with pytest.raises(ValueError, match="the limit is 2,000,000"):
        retrieval_model(encoder).predict(rows.text)
