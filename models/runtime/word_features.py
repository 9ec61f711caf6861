"""The features of the feature tagger. Each is a 64-bit hash, so a saved model holds numbers and no words."""

import logging
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from ..specs.entities import FEATURE_GROUPS, WINDOWED_GROUPS, FeatureTaggerSpec
from .entities import EntityPredictor, Passage
from .predictor import Backend
from .tags import allowed_moves
from .tokenizing import Tokens

log = logging.getLogger("headzoo")
AFFIX_LENGTHS = (1, 2, 3, 4)
LAST_INDEX = 50
LONGEST_NAME = 12  # in words, for the gazetteer
MIX = np.int64(0x5851F42D4C957F2D)  # odd, so that multiplying by it loses nothing. Saved weights depend on it.


def digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), "little", signed=True)


def word_key(word: str) -> int:
    return digest(unicodedata.normalize("NFC", word).lower())


def name_keys(keys: np.ndarray) -> Iterator[np.ndarray]:
    """For runs of 1, 2, ... words, the key of the run that starts at each word."""
    run = keys
    for length in range(1, min(LONGEST_NAME, len(keys)) + 1):
        yield run
        run = run[:-1] * MIX + keys[length:]


@dataclass
class KeyTable:
    """A mapping between hashes, as sorted keys and their values."""

    keys: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, pairs: Iterable[tuple[int, int]]) -> "KeyTable":
        """Of several values for a key, the first counts."""
        keys, values = np.array(list(pairs), np.int64).reshape(-1, 2).T
        unique, first = np.unique(keys, return_index=True)
        return cls(unique, values[first])

    def get(self, keys: np.ndarray, default: np.ndarray | int) -> np.ndarray:
        if not len(self.keys):
            return np.broadcast_to(default, keys.shape)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[places], default)


class FeaturePredictor(EntityPredictor[FeatureTaggerSpec]):
    def __init__(self, spec: FeatureTaggerSpec, tables: Mapping[str, KeyTable], backend: Backend) -> None:
        super().__init__(spec, None, backend, allowed_moves(spec.output_names()))
        self.tables, self._has_warned = tables, False

    def keys(self, passages: Sequence[Passage]) -> list[np.ndarray]:
        """For each passage, (words, features of a word)."""
        spec, tables = self.spec, self.tables
        keys = feature_keys(passages, spec.feature_groups, spec.window, tables["lemmas"], tables["gazetteer"])
        return np.split(keys, list(accumulate(len(each.spans) for each in passages[:-1])))

    def tokenize(self, inputs: Sequence[Any]) -> Tokens:
        passages = [Passage.of(value, self.spec) for value in inputs]
        if "pos" in self.spec.feature_groups and not self._has_warned and any(each.pos is None for each in passages):
            log.warning("This model was trained with parts of speech (POS), and is given none: expect more mistakes")
            self._has_warned = True
        return Tokens(keys=self.keys(passages))


@lru_cache(maxsize=1 << 16)
def _own_values(word: str) -> tuple[int, ...]:
    word = unicodedata.normalize("NFC", word)
    kinds = ("X" if c.isupper() else "x" if c.isalpha() else "0" if c.isdigit() else c for c in word)
    shape = "".join(kind for kind, _ in groupby(kinds))
    affixes = [*(word[:n] for n in AFFIX_LENGTHS), *(word[-n:].lower() for n in AFFIX_LENGTHS)]
    return (word_key(word), digest(shape), word[:1].isupper(), word.isupper(), *map(digest, affixes))


def feature_keys(
    passages: Sequence[Passage], groups: Collection[str], window: int, lemmas: KeyTable, gazetteer: KeyTable
) -> np.ndarray:
    """(all words, features of a word)"""
    lengths = np.array([len(passage.spans) for passage in passages])
    index = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    left = np.repeat(lengths, lengths) - index  # words from this one to the end of its passage
    own = np.array([_own_values(word) for passage in passages for word in passage.words], np.int64)
    word, shape, capitalised, all_capitals, *affixes = own.reshape(len(index), 4 + 2 * len(AFFIX_LENGTHS)).T

    def at(values: np.ndarray, offset: int) -> np.ndarray:
        return np.where((-index <= offset) & (offset < left), np.roll(values, -offset), -1)

    def windowed(name: str) -> np.ndarray:
        if name == "pos":
            tags = (tag for passage in passages for tag in passage.pos or [""] * len(passage.spans))
            return np.fromiter((_own_values(tag)[0] for tag in tags), np.int64)
        if name == "gazetteer":
            return _listed_names(word, left, gazetteer)
        return lemmas.get(word, word) if name == "lemma" else {"word": word, "shape": shape}[name]

    columns = {
        "prefixes": affixes[: len(AFFIX_LENGTHS)],
        "suffixes": affixes[len(AFFIX_LENGTHS) :],
        "capitalised": [capitalised],
        "all_capitals": [all_capitals],
        "first": [index == 0],
        "index": [index.clip(max=LAST_INDEX)],
        "pairs": [
            *(
                at(first, a) * MIX + at(second, a + 1)
                for a in (-1, 0)
                for first in (word, shape)
                for second in (word, shape)
            ),
            (at(shape, -1) * MIX + shape) * MIX + at(shape, 1),
        ],
    }
    for name in set(WINDOWED_GROUPS).intersection(groups):
        values = windowed(name)
        columns[name] = [at(values, offset) for offset in range(-window, window + 1)]
    chosen = (
        (f"{name} {n}", part) for name in FEATURE_GROUPS if name in groups for n, part in enumerate(columns[name])
    )
    return np.stack([part * MIX + np.int64(digest(slot)) for slot, part in chosen], axis=1)


def _listed_names(words: np.ndarray, left: np.ndarray, gazetteer: KeyTable) -> np.ndarray:
    """For each word, the type of the longest listed name that it is in, and whether it starts or ends that name."""
    found = np.zeros_like(words)
    for length, keys in enumerate(name_keys(words), 1):
        types = gazetteer.get(keys, 0)
        starts = np.flatnonzero((types != 0) & (left[: len(keys)] >= length))
        for step in range(length):
            found[starts + step] = types[starts] + (step == 0) + 2 * (step == length - 1)
    return found
