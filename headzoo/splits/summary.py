"""What was read, said before any training."""

import logging
from collections import defaultdict
from typing import Any

from headzoo.data.storage import evenly_spaced
from headzoo.models.base import HeadzooModel
from headzoo.splits.loading import SPLITS, Splits, text_keys
from headzoo.tasks.base import Task

log = logging.getLogger(__name__)
RARE_BELOW = 5
SHOWN_CLASSES = 5
MEASURED_ROWS = 300


def log_summary(task: Task[Any], splits: Splits) -> None:
    """Rows without a label were counted as each file was read."""
    log.info("Rows: %s", ", ".join(f"{len(getattr(splits, name) or [])} {name}" for name in SPLITS))
    if not len(splits.train):
        return
    log.info("Text from %s, labels from %s", splits.columns.text_columns, splits.columns.label_columns)
    targets = splits.train["target"][:]
    if counts := task.class_counts(targets).most_common():
        log.info("Classes: %d. The commonest: %s", len(counts), _listed(counts))
    if rare := [item for item in reversed(counts) if item[1] < RARE_BELOW]:
        log.info("Rare classes, with under %d training examples: %d, such as %s", RARE_BELOW, len(rare), _listed(rare))

    labels = defaultdict(set)
    for key, stratum in zip(text_keys(task, splits.train), task.strata(targets), strict=True):
        labels[key].add(stratum)
    torn = sum(len(strata) > 1 for strata in labels.values())
    log.info(
        "Duplicates: %d training rows repeat a text; %d texts have differing labels", len(targets) - len(labels), torn
    )
    for name, shared in splits.overlap.items():
        log.warning("Overlap: %d %s rows have the text of a training row, which flatters the scores", shared, name)


def log_cut_off(task: Task[Any], splits: Splits, model: HeadzooModel) -> None:
    if not model.may_truncate:
        return
    inputs = splits.train.select(evenly_spaced(len(splits.train), MEASURED_ROWS))["input"][:]
    whole = model.text_tokenizer(list(map(task.input_text, inputs)), verbose=False)["input_ids"]
    read = model.preprocess(inputs)["input_ids"]
    lost = [max(0, len(a) - len(b)) for a, b in zip(whole, read, strict=True) if len(b) >= model.token_limit]
    shares = 100 * sum(lost) / max(1, sum(map(len, whole))), 100 * sum(map(bool, lost)) / len(inputs)
    log.info("Cut off: about %.0f%% of the tokens, in %.0f%% of the rows", *shares)


def _listed(counts: list[tuple[str, int]]) -> str:
    return ", ".join(f"{name[:60]} ({count})" for name, count in counts[:SHOWN_CLASSES])
