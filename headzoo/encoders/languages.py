"""Choosing an encoder that reads the language of the rows."""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from typing import Any

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from headzoo.defaults import ENGLISH_ENCODER, MULTILINGUAL_ENCODER
from headzoo.splits.loading import Splits
from headzoo.tasks.base import Task

log = logging.getLogger(__name__)
SAMPLED_ROWS, PIECE_CHARACTERS = 500, 400
# A few English words often look a little more like another language. They seldom look ten times more like it.
MIN_ODDS = 10
MIN_FOREIGN_SHARE = 0.1


def default_encoder(task: Task[Any], splits: Splits, label_names: Sequence[str]) -> str:
    """Goes by the training rows or, where there are none, by the names of the labels."""
    chance = random.Random(0)
    rows = sorted(chance.sample(range(len(splits.train)), min(len(splits.train), SAMPLED_ROWS)))
    texts = [task.input_text(value) for value in splits.train.select(rows)["input"][:]] if rows else []
    pieces = [_piece(text, chance) for text in texts if text.strip()] or [" ".join(label_names[:SAMPLED_ROWS])]
    foreign = foreign_languages(pieces)
    share = foreign.total() / len(pieces)
    if share < MIN_FOREIGN_SHARE:
        log.info("The texts are in English: using the encoder %s", ENGLISH_ENCODER)
        return ENGLISH_ENCODER
    [(commonest, _)] = foreign.most_common(1)
    log.info(
        "%.0f%% of the texts are clearly not in English (most often %r): using the encoder %s",
        *(100 * share, commonest, MULTILINGUAL_ENCODER),
    )
    return MULTILINGUAL_ENCODER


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
