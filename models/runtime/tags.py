"""Entities as runs of words, and as one tag a word."""

from collections.abc import Iterable, Sequence

Run = tuple[int, int, str]  # (first word, the word after the last, type)
OUTSIDE = "O"
PREFIXES = "BIES"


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
