"""The speed benchmark runs, and is fair to its peers. No time is asserted."""

import sys

import pytest
import torch
from tiny import ROOT, SAMPLE_TEXT, run_process, save_encoder
from transformers import AutoTokenizer

from benchmarks.common import read_splits
from benchmarks.linear import on_tfidf
from benchmarks.peers import BATCH, WideGroups
from benchmarks.suite import comparison
from benchmarks.texts import LONGEST, cut_inputs


def test_the_peer_reads_every_row_once_with_little_padding():
    torch.manual_seed(0)
    lengths = torch.randint(1, 257, (1000,))
    order = list(WideGroups(BATCH, lengths=lengths.tolist()))
    assert sorted(order) == list(range(1000))
    assert sum(len(batch) * batch.max() for batch in lengths[order].split(BATCH)) < 1.05 * lengths.sum()


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize(
    ("length", "low", "high"), [("short", 6, 20), ("mixed", 6, LONGEST), ("long", LONGEST, LONGEST)]
)
def test_inputs_have_their_lengths(length, low, high, parts, encoder):
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    inputs = cut_inputs(tokenizer, [SAMPLE_TEXT], length, 50, parts)
    counts = [len(tokenizer.tokenize(value if parts == 1 else " ".join(value))) for value in inputs]
    assert len(counts) == 50 and low <= min(counts) and max(counts) <= high


@pytest.mark.parametrize(
    ("metric", "ours", "peers", "verdict", "ratio"),
    [
        ("accuracy", 0.95, [0.5, 0.9], "win", 0.5),  # the standard error is 0.03
        ("accuracy", 0.88, [0.5, 0.9], "tie", 1.2),
        ("mse", 0.6, [0.5, 0.9], "loss", 1.2),  # 0.07
    ],
)
def test_the_suite_compares_with_the_best_peer(metric, ours, peers, verdict, ratio):
    common = {"data": "set", "rows": 200, "metric": metric, "system": "peer", "test_rows": 100, "seconds": 1}
    row = comparison(common | {"test": ours}, [common | {"test": score} for score in peers])
    assert (row["verdict"], row["error ratio"]) == (verdict, pytest.approx(ratio))


@pytest.mark.parametrize(
    ("task", "labels", "metric", "best"),
    [
        ("classify", ["a", "b", "c"], "accuracy", 1),
        ("classify", ["a", "a|b", "b"], "micro_f1", 1),
        ("rating", [1, 2, 5], "mse", 0),
    ],
)
def test_the_linear_peer_learns_labels_that_one_word_decides(task, labels, metric, best, tmp_path):
    lines = [f"{('red', 'green', 'blue')[row % 3]} word{row % 10},{labels[row % 3]}\n" for row in range(90)]
    (file := tmp_path / "rows.csv").write_text("text,label\n" + "".join(lines))
    result = on_tfidf(read_splits(task, [f"--train_file={file}", f"--test_file={file}"]))
    assert result.test[metric] == pytest.approx(best, abs=0.1)


def number(cell):
    return float(cell.split()[0].replace(",", "").removesuffix("%"))


def test_the_command_prints_every_table(tmp_path):
    encoder = save_encoder(tmp_path, "bert", max_position_embeddings=512)
    words = ["--tasks", "pair", "--encoder", encoder, "--epochs", 1, "--repeats", 1, "--cells", "short:3"]
    words += ["--trainers", "stock-eager", "same-work", "defaults", "--predictors", "stock-sorted", "pipeline"]
    printed = run_process(sys.executable, "-m", "benchmarks.speed", *words, cwd=ROOT)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in printed.splitlines() if line.startswith("|")]
    cells = {row[0]: row for row in rows}
    # Each ratio follows from the speeds that are printed beside it, which have three digits.
    stock, ours = (number(cells[name][1]) for name in ("stock-eager", "same-work"))
    assert cells["stock-eager"][2] == "1.00" and float(cells["same-work"][2]) == pytest.approx(ours / stock, rel=0.03)
    by_system = {row[2]: row for row in rows if row[0] == "short"}
    stock, ours = (number(by_system[name][3]) for name in ("stock-sorted", "pipeline"))
    assert float(by_system["pipeline"][5]) == pytest.approx(ours / stock, rel=0.03, abs=0.01)
    assert number(cells["predict"][2]) >= 90 and "cores" in printed  # its answers beside those in fp32
    assert float(cells["in fp32"][1]) == pytest.approx(float(cells["defaults"][6]), abs=0.1)
