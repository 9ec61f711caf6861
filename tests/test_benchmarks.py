"""The speed benchmark runs, and is fair to its peers. No time is asserted."""

import sys

import pytest
import torch
from tiny import ROOT, SAMPLE_TEXT, run_process, save_encoder
from transformers import AutoTokenizer

from benchmarks.peers import BATCH, WideGroups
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
