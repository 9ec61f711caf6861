"""Tokenizing, and choosing which tokens of a long input to read."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from .sentences import Span
from .words import word_spans

Tokenizer: TypeAlias = Any  # one of transformers', which this folder does not import


class Tokens(dict[str, list[Any]]):
    """Unpadded columns, named after the arguments of `forward`."""

    truncated_rows: Collection[int] = ()

    @property
    def row_count(self) -> int:
        return len(next(iter(self.values())))

    def select(self, rows: Collection[int]) -> "Tokens":
        return Tokens({name: [values[row] for row in rows] for name, values in self.items()})


def composed(texts: Iterable[str], prefix: str = "") -> list[str]:
    """Some tokenizers read a letter and its separate accent, as macOS stores them, as two things."""
    return [unicodedata.normalize("NFC", prefix + text) for text in texts]


def token_count(tokenizer: Tokenizer, text: str) -> int:
    return len(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


def special_counts(tokenizer: Tokenizer, prefix: str = "") -> list[int]:
    """How many tokens come before a text, those of the prefix included, and how many after it."""
    special = tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
    return [special.index(0) + token_count(tokenizer, prefix.rstrip()), special[::-1].index(0)]


def token_spans(tokenizer: Tokenizer, text: str) -> tuple[list[int], list[Span]]:
    """The text's tokens, and where each lies. Where the tokenizer cannot tell, a token gets its whole word's place."""
    if tokenizer.is_fast:
        tokens = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        return tokens["input_ids"], tokens["offset_mapping"]
    ids: list[int] = []
    spans: list[Span] = []
    for start, end in word_spans(text):
        own = tokenizer(text[start:end], add_special_tokens=False, verbose=False)["input_ids"]
        ids += own
        spans += [(start, end)] * len(own)
    return ids, spans


def tokenize_texts(
    tokenizer: Tokenizer, texts: Sequence[str], limit: int | None, ending_share: float, prefix: str
) -> Tokens:
    """A text past the limit loses its end or, if `ending_share` of the tokens are to come from there, its middle."""
    columns = Tokens(tokenizer(composed(texts, prefix), verbose=False))
    if limit is None:
        return columns
    columns.truncated_rows = [row for row, ids in enumerate(columns["input_ids"]) if len(ids) > limit]
    if not columns.truncated_rows:
        return columns
    before, after = special_counts(tokenizer, prefix)
    if not ending_share and tokenizer.truncation_side == "left":
        ending_share = 1
    ending = min(max(after, round(limit * ending_share)), limit - before)  # the special tokens stay
    for values in columns.values():
        for row in columns.truncated_rows:
            del values[row][limit - ending : len(values[row]) - ending]
    return columns


def tokenize_pairs(
    tokenizer: Tokenizer, pairs: Sequence[Sequence[str]], limit: int, near_join: bool, prefix: str = ""
) -> Tokens:
    """The longer text is cut first. Each keeps its start or, with `near_join`, the first keeps its end."""
    firsts = composed((first for first, _ in pairs), prefix)
    seconds = composed(second for _, second in pairs)
    options: dict[str, Any] = {"return_token_type_ids": True, "return_special_tokens_mask": True, "verbose": False}
    columns = Tokens(tokenizer(firsts, seconds, **options))
    special_masks = columns.pop("special_tokens_mask")
    columns.truncated_rows = [row for row, ids in enumerate(columns["input_ids"]) if len(ids) > limit]
    prefix_size = token_count(tokenizer, prefix.rstrip()) if prefix else 0
    for row in columns.truncated_rows:
        places = [place for place, is_special in enumerate(special_masks[row]) if not is_special]
        join = token_count(tokenizer, firsts[row])
        first, second = places[prefix_size:join], places[join:]
        room = max(0, limit - (len(special_masks[row]) - len(first) - len(second)))
        size = min(len(first), max(room // 2, room - len(second)))
        dropped = {*(first[: len(first) - size] if near_join else first[size:]), *second[room - size :]}
        for values in columns.values():
            values[row] = [value for place, value in enumerate(values[row]) if place not in dropped]
    return columns


def tokenize_words(tokenizer: Tokenizer, rows: Sequence[Sequence[str]]) -> tuple[Tokens, list[Any]]:
    """The tokens of rows of words; and for each token of each row, its word's number, or None for a special one."""
    options: dict[str, Any] = {"is_split_into_words": True, "return_token_type_ids": False, "verbose": False}
    if tokenizer.is_fast:
        encoded = tokenizer(list(rows), **options)
        return Tokens(encoded), [encoded.word_ids(row) for row in range(len(rows))]
    frame = tokenizer("a")["input_ids"]
    before, after = special_counts(tokenizer)
    columns, owners = Tokens(input_ids=[], attention_mask=[]), []
    for words in rows:
        pieces = [tokenizer(word, add_special_tokens=False, verbose=False)["input_ids"] for word in words]
        ids = [*frame[:before], *(token for own in pieces for token in own), *frame[len(frame) - after :]]
        columns["input_ids"].append(ids)
        columns["attention_mask"].append([1] * len(ids))
        owners.append([None] * before + [number for number, own in enumerate(pieces) for _ in own] + [None] * after)
    return columns, owners
