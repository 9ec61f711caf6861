"""Inputs of set lengths, cut from real texts, so that every system reads the same tokens and none is cut off."""

import random
from collections.abc import Callable, Sequence
from typing import Any

LONGEST = 240
# Tokens in one input.
LENGTHS: dict[str, Callable[[random.Random], int]] = {
    "short": lambda chance: chance.randint(6, 20),
    "mixed": lambda chance: min(max(round(chance.lognormvariate(4.2, 0.8)), 6), LONGEST),
    "long": lambda chance: LONGEST,
}
STREAM_CHARACTERS = 500_000


def cut_inputs(tokenizer: Any, texts: Sequence[str], length: str, rows: int, parts: int) -> list[Any]:
    """Each input is a text or, with two `parts`, a pair. The only row of a set has the median length."""
    stream = " ".join(" ".join(texts).split())[:STREAM_CHARACTERS]
    spans = tokenizer(stream, add_special_tokens=False, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    if len(spans) <= LONGEST:
        raise ValueError(f"the test rows must have over {LONGEST} tokens between them")
    chance, inputs = random.Random(0), []
    sizes = [LENGTHS[length](chance) for _ in range(max(rows, 100))]
    for size in sorted(sizes)[50:51] if rows == 1 else sizes[:rows]:
        first = chance.randrange(len(spans) - size)
        cuts = [spans[first + size * part // parts][0] for part in range(parts + 1)]
        pieces = [stream[cuts[part] : cuts[part + 1]].strip() for part in range(parts)]
        inputs.append(pieces if parts > 1 else pieces[0])
    return inputs
