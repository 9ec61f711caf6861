"""When two names are one label, and how that label is spelt."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b

LabelPath = tuple[str, ...]


def plain_form(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def text_key(text: str) -> bytes:
    """The same for texts that differ only in case, spacing or Unicode form."""
    return blake2b(plain_form(text).encode(), digest_size=8).digest()


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """Names that differ only in case, spacing, Unicode form or a last full stop are one label. So are 1 and 1.0."""
    key = plain_form(name)
    return without_point_zero(key.removesuffix(".") or key)


def without_point_zero(name: str) -> str:
    """A column of whole numbers with gaps is saved as 1.0. No program writes 1 as 1.00 unasked, so that is a code."""
    return name.removesuffix(".0") if re.fullmatch(r"-?(0|[1-9][0-9]*)\.0", name) else name


def path_key(path: Iterable[str]) -> LabelPath:
    return tuple(map(name_key, path))


def with_ancestors(paths: Iterable[Sequence[str]]) -> Iterator[LabelPath]:
    return (tuple(path[:level]) for path in paths for level in range(1, len(path) + 1))


def distinct_paths(paths: Iterable[Sequence[str]], preferred: Iterable[Sequence[str]] = ()) -> list[list[str]]:
    """Sorted, with each node spelt as in `preferred`, or else in its commonest spelling."""
    spellings: dict[LabelPath, Counter[str]] = defaultdict(Counter)
    keys = set()
    for path, count in Counter(map(tuple, paths)).items():
        keys.add(key := path_key(path))
        for level, name in enumerate(path, 1):
            spellings[key[:level]][name] += count
    best = {node: max(sorted(counts), key=counts.__getitem__) for node, counts in spellings.items()}
    best |= {path_key(node): node[-1] for node in sorted(set(with_ancestors(preferred)))}
    return [[best[node] for node in with_ancestors([key])] for key in sorted(keys, key=_natural_order)]


def _natural_order(path: LabelPath) -> list[tuple[str, str]]:
    """10 comes after 2."""
    return [(re.sub(r"\d+", lambda number: number[0].zfill(20), name), name) for name in path]
