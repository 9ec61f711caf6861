"""How much of the rows is in a language other than English."""

import random
from collections import Counter
from collections.abc import Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from headzoo.data.storage import Rows
from headzoo.tasks.base import Task

SAMPLED_ROWS, PIECE_CHARACTERS = 500, 400
# A few English words often look a little more like another language. They seldom look ten times more like it.
MIN_ODDS = 10


def language_shares(task: Task, train: Rows, label_names: Sequence[str]) -> dict[str, float]:
    """By language other than English. It goes by the training rows or, where there are none, by the labels' names."""
    chance = random.Random(0)
    rows = sorted(chance.sample(range(len(train)), min(len(train), SAMPLED_ROWS)))
    texts = [task.reader.input_text(value) for value in train.select(rows)["input"][:]] if rows else []
    pieces = [_piece(text, chance) for text in texts if text.strip()] or [" ".join(label_names[:SAMPLED_ROWS])]
    return {language: count / len(pieces) for language, count in foreign_languages(pieces).items()}


def foreign_languages(texts: Sequence[str]) -> Counter[str]:
    """How many of the texts are clearly in each language other than English."""
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    found: Counter[str] = Counter()
    for text in texts:
        ranked = identifier.rank(text)
        language, probability = ranked[0]
        if language != "zxx" and probability > MIN_ODDS * dict(ranked)["en"]:  # zxx is the code for no language
            found[language] += 1
    return found


def _piece(text: str, chance: random.Random) -> str:
    """Part of one line, from anywhere: a text may change its language, and the two texts of a pair may differ."""
    lines = text.splitlines()
    [line] = chance.choices(lines, weights=list(map(len, lines)))
    start = chance.randint(0, max(0, len(line) - PIECE_CHARACTERS))
    return line[start : start + PIECE_CHARACTERS]
