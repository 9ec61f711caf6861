"""Tokenizing pairs of running text as passages, so that each boundary is read among its neighbours.

A row's tokens are those of its whole passage, and its `token_type_ids` mark its own two sentences. So every row stands
alone, and the rows of one passage, whose `input_ids` are equal, need the encoder only once.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from .tokenizing import Tokenizer, Tokens, special_counts, tokenize_texts

AROUND, FIRST, SECOND = 0, 1, 2  # the values of `token_type_ids`
ENDING_SHARE = 0.4  # of a sentence that is cut: both its ends lie at a boundary


def tokenize_passages(tokenizer: Tokenizer, pairs: Sequence[Sequence[str]], limit: int, prefix: str) -> Tokens:
    """A passage is the tokenizer's opening, and then sentences, each closed by its separator."""
    opening = special_counts(tokenizer, prefix)[0]
    texts = list(dict.fromkeys(text for pair in pairs for text in pair))
    alone = tokenize_texts(tokenizer, texts, opening + (limit - opening) // 2, ENDING_SHARE, prefix)
    sentences = {text: ids[opening:] for text, ids in zip(texts, alone["input_ids"], strict=True)}
    cut = {texts[number] for number in alone.truncated_rows}

    tokens = Tokens(input_ids=[], token_type_ids=[], attention_mask=[])
    tokens.truncated_rows = [row for row, pair in enumerate(pairs) if not cut.isdisjoint(pair)]
    for passage in _passages(pairs, sentences, limit - opening):
        ids = alone["input_ids"][0][:opening] + [token for text in passage for token in sentences[text]]
        start = opening
        for first, second in pairwise(passage):
            types = [AROUND] * start + [FIRST] * len(sentences[first]) + [SECOND] * len(sentences[second])
            tokens["input_ids"].append(ids)
            tokens["token_type_ids"].append(types + [AROUND] * (len(ids) - len(types)))
            tokens["attention_mask"].append([1] * len(ids))
            start += len(sentences[first])
    return tokens


def _passages(pairs: Sequence[Sequence[str]], sentences: dict[str, list[int]], room: int) -> Iterator[list[str]]:
    """The texts of each. It ends where the next pair does not run on from it, or would not fit."""
    passage: list[str] = []
    size = 0
    for first, second in pairs:
        if passage and (passage[-1] != first or size + len(sentences[second]) > room):
            yield passage
            passage = []
        if not passage:
            passage, size = [first], len(sentences[first])
        passage.append(second)
        size += len(sentences[second])
    if passage:
        yield passage
