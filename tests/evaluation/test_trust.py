"""Calibration, abstention and the report."""

import re
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve
from tiny import PATHS, TEXTS, inputs_of, sample_frame, tiny_model
from transformers import AutoModel

import headzoo
from headzoo.evaluation.report import report_page
from headzoo.evaluation.scorecard import BINS, Scorecard
from headzoo.splits.rows import read_labelled
from headzoo.tasks import TASKS
from headzoo.tasks.fitting import fit_temperature

ATTACK = '<script>alert(1)</script><img src=x onerror="a">'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def judged(model, true, given, scores):
    rows = [{"input": f"text {n}", "target": [path], "row": n} for n, path in enumerate(true)]
    return Scorecard(
        model.config, rows, [{"path": path, "score": score} for path, score in zip(given, scores, strict=True)]
    )


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 6).double()
    right = logits.softmax(1).multinomial(1)[:, 0] == logits.argmax(1)
    found = fit_temperature(lambda heat: ((3 * logits / heat).softmax(1).amax(1).numpy(), right.numpy()))
    assert found == pytest.approx(3, rel=0.06)


def test_calibration_error_equals_scikit_learns_curve(encoder):
    chance = np.random.default_rng(0)
    scores, right = chance.random(300), chance.random(300) < 0.6
    scorecard = judged(tiny_model(encoder), [["a"]] * 300, [["A" if each else "b"] for each in right], scores.tolist())
    shares, means = calibration_curve(right, scores, n_bins=BINS)
    assert scorecard.scores["ece"] == pytest.approx(
        np.average(abs(shares - means), weights=np.histogram(scores, BINS, (0, 1))[0])
    )


@pytest.mark.parametrize("task", ["hierarchy", "retrieval", "ner", "ner_features"])
def test_the_stored_temperature_is_the_best_on_the_validation_rows(task, quick):
    """By brute force, through the saved folder: the log loss of "this answer is right", plus the prior."""
    held = TASKS[task].sample_file("test")
    options = quick | {"precision": "fp32", "num_train_epochs": 3, "head_learning_rate": 0.05}
    if task == "ner":
        options |= {"freeze_encoder": False, "freeze_embeddings": False, "learning_rate": 0.01, "num_train_epochs": 8}
    options = options if TASKS[task].has_encoder else {"output_dir": quick["output_dir"]}
    headzoo.train(task, TASKS[task].sample_file("train"), held, **options)
    model = AutoModel.from_pretrained(quick["output_dir"])
    stored, columns = model.config.temperature, TASKS[task].reader.columns_class()
    rows = read_labelled(TASKS[task].reader, TASKS[task].reader.open(held, "held", columns), columns)

    def cost(temperature):
        model.config.temperature = temperature
        pairs = zip(model.predict(rows["input"][:]), rows["target"][:], strict=True)
        answers = [each for pair in pairs for each in TASKS[task].scorer.verdicts(model.config, *pair) if each.given]
        chances = [each.score if each.right else 1 - each.score for each in answers]
        return -np.log(np.maximum(chances, 1e-6)).sum() + 2 * np.log(temperature) ** 2

    costs = [cost(temperature) for temperature in np.geomspace(0.2, 10, 25)]
    assert cost(stored) < min(min(costs) + 0.02, cost(1.0) - 0.02)


@pytest.mark.parametrize("least", [0.05, 0.3, 0.5, 0.9])
def test_a_tree_answers_with_the_deepest_node_that_is_sure_enough(least, encoder):
    model = tiny_model(encoder)
    for every, answer in zip(
        model.predict(TEXTS, top_k=len(PATHS)), model.predict(TEXTS, min_precision=least), strict=True
    ):
        nodes = {tuple(path[:depth]) for path in PATHS for depth in range(len(path) + 1)}
        totals = {
            node: sum(a["score"] for a in every["top_k"] if tuple(a["path"][: len(node)]) == node) for node in nodes
        }
        deepest = max((node for node in nodes if totals[node] >= least), key=lambda node: (len(node), totals[node]))
        assert (answer["path"], answer["unsure"], answer["best"]["path"]) == (list(deepest), not deepest, every["path"])
        likeliest = max(total for node, total in totals.items() if node)
        assert answer["score"] == pytest.approx(totals[deepest] if deepest else likeliest, abs=1e-5)
        assert (answer["score"] < least) == answer["unsure"]


@pytest.mark.parametrize("task", TASKS)
def test_abstaining_trades_coverage_and_changes_no_other_score(task, folders, command):
    file = TASKS[task].sample_file("test")
    plain, low, high = (
        command("evaluate", folders[task], test_file=file, **({"min_precision": p} if p else {}))[1][0]
        for p in (0, 1e-6, 0.999)
    )
    assert plain.items() <= high.items() and low["coverage"] == 1 > high["coverage"]
    rows = AutoModel.from_pretrained(folders[task]).predict(inputs_of(task), min_precision=0.5)
    answers = [answer for row in rows for answer in row.get("entities", [row])]
    assert answers and all(each["unsure"] == (each["score"] < 0.5 or each.get("path") == []) for each in answers)


def test_abstention_scores_by_hand(encoder):
    best = {"best": {"path": ["a", "x"], "score": 0.5}, "score": 0.95}
    given = [best | {"path": path, "unsure": not path} for path in (["a"], ["a", "x"], [], ["a"])]
    rows = [{"input": "", "target": [path], "row": 0} for path in (["a", "y"], ["a", "x"], ["b"], ["b"])]
    predictor = SimpleNamespace(spec=tiny_model(encoder).config, iter_predictions=lambda *_, **__: given)
    scores = Scorecard.of(predictor, rows, min_precision=0.9).scores
    assert [scores[name] for name in ("coverage", "sure_precision", "mean_depth", "path_accuracy")] == [
        3 / 4,
        2 / 3,
        4 / 3,
        1 / 4,
    ]


@pytest.mark.parametrize("task", TASKS)
def test_each_run_leaves_a_whole_page_in_which_user_text_stays_text(task, folders, command, tmp_path):
    page = Page((folders[task] / "report.html").read_text(encoding="utf-8"))
    assert all(source.startswith("data:image/svg") for source in page.sources) and "By class" in page.text
    assert (len(page.sources) > 1) == TASKS[task].has_encoder and ("mark" in page.tags) == task.startswith("ner")

    rows = sample_frame(task)[:4]
    for column in {"text", "sentence1", "l1", "label"} & set(rows):
        rows.loc[1:, column] = ATTACK  # one row keeps a label that the model knows
    if "tokens" in rows:
        rows["tokens"] = [[ATTACK] * len(words) for words in rows.tokens]
    headzoo.evaluate(folders[task], rows, report=tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert ATTACK in page.text and "script" not in page.tags and "x" not in page.sources
    (tmp_path / "page.html").write_text("mine")
    assert (
        "not a report"
        in command("evaluate", folders[task], test_file=TASKS[task].sample_file("test"), report=tmp_path / "page.html")[
            2
        ]
    )


def test_the_page_counts_rightly_and_stays_small_at_1000_labels(encoder):
    true = [[f"top{n % 10}", f"leaf{n % 1000}"] for n in range(3000)]
    given = [["top0", "leaf0"] if n % 1000 == 1 else path for n, path in enumerate(true)]
    html = report_page({"test": judged(tiny_model(encoder), true, given, [0.5 + n / 1e4 for n in range(3000)])}, {})
    text = re.sub(r"\s+", " ", Page(html).text)
    assert "top1 297 of 300" in text and "top1 > leaf1top0 > leaf03" in text and len(html) < 500_000
    assert text.partition("Likely label errors")[2].partition("score ")[2].startswith("2002text 2001")
