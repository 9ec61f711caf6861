"""The speed benchmark runs, and is fair to its peers. No time is asserted."""

import sys
from pathlib import Path

import pytest
import torch
from tiny import SAMPLE_TEXT, run_process, save_encoder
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


def test_the_command_prints_every_table(tmp_path):
    encoder = save_encoder(tmp_path, "bert", max_position_embeddings=512)
    words = ["--tasks", "pair", "--encoder", encoder, "--epochs", 1, "--repeats", 1, "--cells", "short:3"]
    words += ["--trainers", "stock-eager", "same-work", "defaults", "--predictors", "stock-sorted", "pipeline"]
    printed = run_process(sys.executable, "-m", "benchmarks.speed", *words, cwd=Path(__file__).parent.parent)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in printed.splitlines() if line.startswith("|")]
    cells = {row[0]: row for row in rows}
    assert cells["stock-eager"][2] == "1.00" and float(cells["same-work"][2]) > 0
    assert cells["short"][2] == "pipeline" and float(cells["short"][5]) > 0
    assert cells["predict"][2].endswith("%") and "cores" in printed
