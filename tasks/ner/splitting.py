"""Learning, from rows that came as words, how to split raw text in the same way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from headzoo.models.runtime.entities import joined_spans
from headzoo.models.runtime.words import sentence_starts, word_spans
from headzoo.tasks.privacy import common_items

MIN_JOINED_SHARE = 0.2  # words are also apart where the raw text had spaces, as around a dash
LONGEST_KEPT = 8
MOST_KEPT = 300


def learn_splitting(rows: Sequence[Sequence[str]]) -> dict[str, Any]:
    """The fields of an `EntitySpec` that say how."""
    counts = Counter(word for words in rows for word in words)
    pieces = {word: [word[a:b] for a, b in word_spans(word)] for word in counts if " " not in word}
    joined: Counter[str] = Counter()
    for word, parts in pieces.items():
        joined.update(dict.fromkeys(_joints(parts), counts[word]))
    apart = Counter(joint for words in rows for joint in _joints(words))
    joints = sorted(joint for joint, count in joined.items() if count >= max(2, MIN_JOINED_SHARE * apart[joint]))

    def is_kept(word: str) -> bool:
        """It starts or ends with a mark, and is commoner than it is without."""
        edged = len(pieces.get(word, ())) > 1 and not (word[0].isalnum() and word[-1].isalnum())
        stem = "".join(part for part in pieces.get(word, ()) if part[0].isalnum())
        return edged and len(word) <= LONGEST_KEPT and counts[word] > max(1, counts[stem])

    common = set(common_items((" ".join(words), words) for words in rows))
    kept = [word for word, _ in counts.most_common() if word in common and is_kept(word)][:MOST_KEPT]
    filled = [[word for word in words if word] for words in rows]
    several = sum(len(sentence_starts(" ".join(words), joined_spans(words))) > 1 for words in filled)
    return {"word_joints": joints, "kept_words": sorted(kept), "by_sentence": 5 * several < len(rows)}


def _joints(words: Sequence[str]) -> Iterator[str]:
    for before, mark, after in zip(words, words[1:], words[2:], strict=False):
        if len(mark) == 1 and not mark.isalnum() and before[-1:].isalnum() and after[:1].isalnum():
            yield "a0"[before[-1].isnumeric()] + mark + "a0"[after[0].isnumeric()]
