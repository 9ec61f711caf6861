"""Tokenizing, and choosing which tokens of a long input to read."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

Tokens = dict[str, list[Any]]  # unpadded columns, named after the arguments of `forward`


def composed(texts: Iterable[str]) -> list[str]:
    """Some tokenizers read a letter and its separate accent, as macOS stores them, as two things."""
    return [unicodedata.normalize("NFC", text) for text in texts]


def tokenize_texts(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str], limit: int, ending_share: float) -> Tokens:
    """A long text loses its middle: `ending_share` of the tokens that are read come from its end."""
    if not ending_share:
        return dict(tokenizer(composed(texts), truncation=True, max_length=limit))
    ending = min(max(1, round(limit * ending_share)), limit - 1)  # both special tokens stay
    return {
        name: [row if len(row) <= limit else row[: limit - ending] + row[-ending:] for row in rows]
        for name, rows in tokenizer(composed(texts), verbose=False).items()
    }


def tokenize_pairs(
    tokenizer: PreTrainedTokenizerBase, pairs: Sequence[Sequence[str]], limit: int, near_join: bool
) -> Tokens:
    """The longer text is cut first. Each keeps its start or, with `near_join`, the first keeps its end."""
    firsts, seconds = map(composed, zip(*pairs, strict=True))
    encoded = tokenizer(firsts, seconds, return_token_type_ids=True, verbose=False)
    columns = dict(encoded)
    for row, ids in enumerate(columns["input_ids"]):
        if len(ids) <= limit:
            continue
        owners = encoded.sequence_ids(row)
        first, second, special = ([i for i, owner in enumerate(owners) if owner == k] for k in (0, 1, None))
        room = max(0, limit - len(special))
        size = min(len(first), max(room // 2, room - len(second)))
        kept = sorted(special + (first[len(first) - size :] if near_join else first[:size]) + second[: room - size])
        for values in columns.values():
            values[row] = [values[row][i] for i in kept]
    return columns
