"""How much is handled at once: the longest text, and chunks, batches and windows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

MAX_CHARACTERS = 2_000_000
CHUNK_ROWS = 1024
CHUNK_CHARACTERS = 1 << 23  # rows times the longest, as if padded
IGNORED_LABEL = -100  # pads labels, and stands for one that the model lacks
InputT = TypeVar("InputT")


def check_length(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the text has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}: split it")
    return text


def in_chunks(
    inputs: Iterable[InputT], most_rows: int | None = None, size_of: Callable[[InputT], int] | None = None
) -> Iterator[list[InputT]]:
    """As many inputs at a time as can be tokenized and sorted by length together."""
    chunk: list[InputT] = []
    longest = 0
    for value in inputs:
        size = size_of(value) if size_of else len(str(value))
        if chunk and max(longest, size) * (len(chunk) + 1) > CHUNK_CHARACTERS:
            yield chunk
            chunk, longest = [], 0
        chunk.append(value)
        longest = max(longest, size)
        if len(chunk) in (CHUNK_ROWS, most_rows):
            yield chunk
            chunk, longest = [], 0
    if chunk:
        yield chunk


def batches_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Row numbers in batches of like length, each within a budget of padded tokens or of a single row."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, budget // max(1, lengths[order[start]]))
        yield order[start : start + size]
        start += size


def equal_runs(rows: Iterable[Sequence[int]]) -> list[list[int]]:
    """Row numbers, in runs whose tokens are equal."""
    return [[number for number, _ in run] for _, run in groupby(enumerate(rows), key=lambda each: tuple(each[1]))]


def window_starts(length: int, size: int, overlap: int) -> range:
    """The fewest windows that cover every token; at least one."""
    return range(0, max(1, length - overlap), size - overlap)
