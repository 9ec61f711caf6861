"""When two names are one label, and how that label is spelt."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from headzoo.columns import cell_text
from headzoo.models.taxonomy import LabelPath


def cell_name(value: Any) -> str:
    return unicodedata.normalize("NFC", cell_text(value)).strip()


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """Names that differ only in case, spacing or Unicode form are one label."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def path_key(path: Iterable[str]) -> LabelPath:
    return tuple(map(name_key, path))


def distinct_paths(paths: Iterable[Sequence[str]]) -> list[list[str]]:
    """Sorted, with each node in its commonest spelling."""
    spellings: dict[LabelPath, Counter[str]] = defaultdict(Counter)
    keys = set()
    for path, count in Counter(map(tuple, paths)).items():
        keys.add(key := path_key(path))
        for level, name in enumerate(path, 1):
            spellings[key[:level]][name] += count
    best = {node: max(sorted(counts), key=counts.__getitem__) for node, counts in spellings.items()}
    return [[best[key[:level]] for level in range(1, len(key) + 1)] for key in sorted(keys)]
