"""Entities as runs of words and as one tag a word, and the likeliest valid sequence of tags."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from .lengths import batches_by_length

Run = tuple[int, int, str]  # (first word, the word after the last, type)
ScoredRun = tuple[int, int, str, float]  # a `Run`, and the probability of its tags
OUTSIDE = "O"
PREFIXES = "BIES"
NEVER, TINY = -1e9, 1e-246
BATCH_WORDS = 8192


def tag_names(types: Sequence[str]) -> list[str]:
    """The tags of a model, in the order of its logits."""
    return [OUTSIDE, *(f"{prefix}-{kind}" for kind in types for prefix in PREFIXES)]


def tag_runs(tags: Iterable[str]) -> list[Run]:
    """Reads IOB1, IOB2 and BIOES as conlleval does: an I- or E- that continues nothing starts an entity."""
    runs: list[Run] = []
    going_on = None
    for number, tag in enumerate(tags):
        prefix, kind = tag[0], tag[2:]
        if prefix in "IE" and kind == going_on:
            runs[-1] = (runs[-1][0], number + 1, kind)
        elif tag != OUTSIDE:
            runs.append((number, number + 1, kind))
        going_on = kind if prefix in "BI" else None
    return runs


def run_tags(runs: Iterable[Run], words: int, bioes: bool = False) -> list[str]:
    """IOB2, or BIOES."""
    tags = [OUTSIDE] * words
    for first, stop, kind in runs:
        prefixes = "B" + "I" * (stop - first - 1)
        if bioes:
            prefixes = prefixes[:-1] + "E" if stop - first > 1 else "S"
        tags[first:stop] = [f"{prefix}-{kind}" for prefix in prefixes]
    return tags


def allowed_moves(tags: Sequence[str]) -> np.ndarray:
    """(from, to): 0 where one BIOES tag may follow another, and else NEVER."""

    def follows(before: str, tag: str) -> bool:
        return tag[0] in "IE" and tag[2:] == before[2:] if before[0] in "BI" else tag[0] not in "IE"

    return np.array([[0.0 if follows(before, tag) else NEVER for tag in tags] for before in tags])


def best_runs(log_chances: Sequence[np.ndarray], moves: np.ndarray, tags: Sequence[str]) -> list[list[ScoredRun]]:
    """The entities of each row's best sequence under a CRF. A row is (words, tags), and `moves` is (from, to).

    A row is read as if O came before it and filled all places after it, so neither end needs scores of its own.
    """
    found: dict[int, list[ScoredRun]] = {}
    for rows in batches_by_length(list(map(len, log_chances)), BATCH_WORDS):
        emissions = np.full((len(log_chances[rows[0]]) + 2, len(rows), len(tags)), NEVER)  # (places, rows, tags)
        emissions[:, :, 0] = 0
        for column, row in enumerate(rows):
            emissions[1 : 1 + len(log_chances[row]), column] = log_chances[row]
        found.update(zip(rows, _scored_runs(emissions, moves, tags), strict=True))
    return [found[row] for row in range(len(log_chances))]


def _scored_runs(emissions: np.ndarray, moves: np.ndarray, tags: Sequence[str]) -> Iterator[list[ScoredRun]]:
    best = _viterbi(emissions, moves)

    def at_best(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, best[..., None], 2)[..., 0]

    forward, backward = _sweep(emissions, moves), _sweep(emissions[::-1], moves.T)[::-1] - emissions
    steps = at_best(emissions)
    steps[1:] += moves[best[:-1], best[1:]]
    # A run's log probability is what `opening` has at its first word plus what `closing` has at its last.
    opening = at_best(forward) - steps.cumsum(0) - forward[-1, :, 0]
    closing = at_best(backward) + steps.cumsum(0)
    for row, opens, closes in zip(*(part[1:].T.tolist() for part in (best, opening, closing)), strict=True):
        runs = tag_runs(tags[number] for number in row)
        yield [(first, stop, kind, math.exp(min(0, opens[first] + closes[stop - 1]))) for first, stop, kind in runs]


def _sweep(emissions: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """For each place and tag, the log of the summed scores of all sequences that get there."""
    weights, totals = np.exp(moves), emissions.copy()
    for before, total in pairwise(totals):
        top = before.max(1, keepdims=True)
        total += np.log(np.exp(before - top) @ weights + TINY) + top
    return totals


def _viterbi(emissions: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The best sequences, (places, rows)."""
    totals = emissions.copy()
    for before, total in pairwise(totals):
        total += (before[:, :, None] + moves).max(1)
    best = np.zeros(emissions.shape[:2], int)
    for place in reversed(range(len(best) - 1)):
        best[place] = (totals[place] + moves.T[best[place + 1]]).argmax(1)
    return best
