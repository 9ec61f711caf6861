"""Which column of a CoNLL file holds what, as its first lines show."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from headzoo.models.runtime.tags import OUTSIDE
from headzoo.tasks.ner.tags import EMPTY_CELLS, ReadTag, is_tag, tag_reader

Column = Sequence[str]
NUMBER = re.compile(r"\d+\.?|[A-Za-z_]*\d+([_.:-][A-Za-z]*\d+)+")  # of a word, such as 3, 3-4 or s1_3
LANGUAGE_PREFIX = re.compile(r"^[a-z][a-z-]{1,11}:(?=.)")
POSITION_DIGITS = re.compile(r"(?<=.)\d+$")
ENTITY_KEYS = ("ne", "ner", "name")  # in CoNLL-U's last column
NOUN_CHUNKS = {"NP", "NC", "NX"}
CONLLU_WIDTH, CONLLU_POS = 10, 3
COVERED_SHARE = 0.95  # of a nested column's entities, which must lie in those of the outer one
MOST_TAGGED_SHARE = 0.8  # a column that tags more of the words may well hold phrases


@dataclass
class ConllColumns:
    """Columns by their numbers, from 0. Each of the `keys` in a line's last cell counts as one more after it."""

    keys: list[str]
    ids: list[int]  # those before the words that name a sentence or its document
    counter: int | None  # the one before the words that numbers them
    word: int
    pos: int | None
    tags: dict[int, ReadTag]  # all that hold tags of any kind
    outer: int | None  # the one with the outer entities, if that is clear
    affix: re.Pattern[str] | None  # what the words have, and is no part of them

    @classmethod
    def of(cls, lines: Sequence[list[str]]) -> "ConllColumns":
        """From lines that have the same number of cells."""
        keys = _keys([cells[-1] for cells in lines]) if len(lines[0]) > 2 else []
        columns = list(zip(*(with_keys(cells, keys) for cells in lines), strict=True))
        readers: dict[int, ReadTag] = {
            number: cache(read) for number, column in enumerate(columns) if (read := tag_reader(column))
        }
        word = _word_column(columns, readers)
        readers.pop(word, None)
        before = [number for number in range(word) if number not in readers]
        ids = [number for number in before if _repeats(columns[number])]
        counter = next((n for n in before if n not in ids and _is_mostly(str.isdecimal, columns[n])), None)
        pos = CONLLU_POS if len(lines[0]) >= CONLLU_WIDTH and word == 1 else word + 1
        has_pos = pos < len(columns) and pos not in readers and not set(columns[pos]) <= {*EMPTY_CELLS, "-X-"}
        outer = _outer_column({number: _types(columns[number], read) for number, read in readers.items()})
        return cls(keys, ids, counter, word, pos if has_pos else None, readers, outer, _affix(columns[word]))


def with_keys(cells: list[str], keys: Sequence[str]) -> list[str]:
    if not keys:
        return cells
    values = _key_values(cells[-1])
    return [*cells, *(values.get(key, OUTSIDE) for key in keys)]


def _key_values(cell: str) -> dict[str, str]:
    """Of a cell such as `SpaceAfter=No|NE=B-PER`."""
    return dict(part.split("=", 1) for part in cell.split("|") if "=" in part)


def _keys(cells: Column) -> list[str]:
    """Those that have tags as their values."""
    pairs = [pair for cell in cells for pair in _key_values(cell).items()]
    counts, tagged = Counter(key for key, _ in pairs), Counter(key for key, value in pairs if is_tag(value))
    return [key for key, count in counts.items() if key.lower() in ENTITY_KEYS or 2 * tagged[key] > count]


def _word_column(columns: Sequence[Column], readers: dict[int, ReadTag]) -> int:
    """The first that holds neither tags, nor numbers, nor an id."""
    if len(columns) - 1 in readers and 0 in readers:
        return 0
    untagged = [number for number in range(len(columns)) if number not in readers] or [0]
    wordy = (n for n in untagged if not (_repeats(columns[n]) or _is_mostly(NUMBER.fullmatch, columns[n])))
    return next(wordy, untagged[0])


def _repeats(column: Column) -> bool:
    """Whether most cells are the same as the one above, as words never are."""
    return 2 * sum(above == cell for above, cell in pairwise(column)) > len(column)


def _is_mostly(fits: Callable[[str], object], column: Column) -> bool:
    return 3 * sum(bool(fits(cell)) for cell in column) > 2 * len(column)


def _types(column: Column, read: ReadTag) -> list[str]:
    """Each word's type, or an empty string. A faulty cell is reported later, with its line."""

    def kind(cell: str) -> str:
        try:
            return read(cell)[2:].upper()
        except ValueError:
            return ""

    kinds = {cell: kind(cell) for cell in set(column)}
    return [kinds[cell] for cell in column]


def _outer_column(types: dict[int, list[str]]) -> int | None:
    """Chunks and empty columns are passed over. Of the rest, one must cover the entities of all the others."""
    last = max(types, default=None)
    entities = {number: kinds for number, kinds in types.items() if number == last or NOUN_CHUNKS.isdisjoint(kinds)}
    tagged = {number: {line for line, kind in enumerate(kinds) if kind} for number, kinds in entities.items()}
    widest = max(tagged, key=lambda number: len(tagged[number]), default=None)
    if widest is None:
        return None
    others = [tagged[number] for number in tagged if tagged[number] and types[number] != types[widest]]
    if others and widest != last and len(tagged[widest]) > MOST_TAGGED_SHARE * len(types[widest]):
        return None
    nested = (len(lines & tagged[widest]) >= COVERED_SHARE * len(lines) and lines != tagged[widest] for lines in others)
    return widest if all(nested) else None


def _affix(words: Column) -> re.Pattern[str] | None:
    """WikiANN writes `en:Paris`. Weibo writes each character with its position in a word."""
    if _is_mostly(LANGUAGE_PREFIX.search, words):
        return LANGUAGE_PREFIX
    if _is_mostly(POSITION_DIGITS.search, words) and not all(map(str.isascii, words)):
        return POSITION_DIGITS
    return None
