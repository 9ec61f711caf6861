"""Splitting raw text into words and sentences, by rules that are learnt from a model's training rows."""

from collections.abc import Sequence
from functools import lru_cache

import regex

from .sentences import Span

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"  # each character is a word
LETTER = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]"
RUN = rf"{LETTER}[{LETTER}\p{{M}}\u00ad\u200c\u200d]*"
SIDES = {"a": r"[\p{L}\p{M}]", "0": r"\p{N}"}
SENTENCE_END = regex.compile(r"[.!?…。\uff01\uff1f]+")
BLANK_LINE = regex.compile(r"\n\s*\n")
LONGEST_ABBREVIATION = 3


def word_spans(text: str, joints: Sequence[str] = (), kept: Sequence[str] = ()) -> list[Span]:
    """A word is a run of letters and digits, or any other visible character with its marks, such as an emoji.

    A joint, such as `a-a` or `0,0`, is a character that joins runs when it has letters (a) or digits (0) beside it.
    The `kept` words, such as `Sr.` or `'s`, are never split, nor joined to another.
    """
    return [match.span() for match in _pattern(tuple(joints), tuple(kept)).finditer(text)]


@lru_cache(maxsize=8)
def _pattern(joints: tuple[str, ...], kept: tuple[str, ...]) -> regex.Pattern[str]:
    listed = "|".join(map(regex.escape, sorted(kept, key=len, reverse=True))) or "(?!)"
    whole = rf"(?:{listed})(?!(?<={LETTER}){LETTER}|\p{{M}})"
    inside = (
        "|".join(f"(?<={SIDES[a]}){regex.escape(mark)}(?={SIDES[b]})" for a, mark, b in map(tuple, joints)) or "(?!)"
    )
    plain = rf"{RUN}(?:(?!{whole})(?:{inside}){RUN})*"
    return regex.compile(rf"{whole}|{plain}|(?![\s\p{{Cc}}\p{{Cf}}])\X", regex.V1)


def sentence_starts(text: str, spans: Sequence[Span]) -> list[int]:
    """The numbers of the words that start a sentence. In doubt there is no break, since one would cut a name in two."""
    words, starts = [text[start:end] for start, end in spans], [0]
    for number in range(1, len(words)):
        before, gap = words[max(0, number - 2)], text[spans[number - 1][1] : spans[number][0]]
        abbreviated = len(before) <= LONGEST_ABBREVIATION and before[0].isupper()
        opens = words[number][0].isalpha() and not words[number][0].islower()
        if BLANK_LINE.search(gap) or (SENTENCE_END.fullmatch(words[number - 1]) and opens and not abbreviated):
            starts.append(number)
    return starts
