"""What was read, said before any training."""

import logging
from collections import defaultdict

from headzoo.splits.loading import SPLITS, Splits, text_keys
from headzoo.tasks.base import Task

log = logging.getLogger(__name__)
RARE_BELOW = 5
SHOWN_CLASSES = 5
SHOWN_CHARACTERS = 100


def log_summary(task: Task, splits: Splits) -> None:
    """Rows without a label were counted as each file was read."""
    log.info("Rows: %s", ", ".join(f"{len(getattr(splits, name) or [])} {name}" for name in SPLITS))
    if not len(splits.train):
        return
    log.info("Text from %s, labels from %s", splits.columns.text_columns, splits.columns.label_columns)
    for number in sorted({0, len(splits.train) - 1}):  # the two ends, since a file is often sorted by its labels
        row = splits.train[number]
        text, label = task.reader.input_text(row["input"]), task.reader.target_text(row["target"])
        log.info('A row as read: "%s" -> %s', _one_line(text), _one_line(label))
    targets = splits.train["target"][:]
    if counts := task.labels.class_counts(targets).most_common():
        log.info("Classes: %d. The commonest: %s", len(counts), _listed(counts))
    if rare := [item for item in reversed(counts) if item[1] < RARE_BELOW]:
        log.info("Rare classes, with under %d training examples: %d, such as %s", RARE_BELOW, len(rare), _listed(rare))

    labels = defaultdict(set)
    for key, stratum in zip(text_keys(task, splits.train), task.labels.strata(targets), strict=True):
        labels[key].add(stratum)
    torn = sum(len(strata) > 1 for strata in labels.values())
    log.info(
        "Duplicates: %d training rows repeat a text; %d texts have differing labels", len(targets) - len(labels), torn
    )
    for name, shared in splits.overlap.items():
        log.warning("Overlap: %d %s rows have the text of a training row, which flatters the scores", shared, name)


def _one_line(text: str) -> str:
    """Line breaks, and whatever else a terminal would obey or hide, are written as escapes."""
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[:SHOWN_CHARACTERS])
    return shown + "..." * (len(text) > SHOWN_CHARACTERS)


def _listed(counts: list[tuple[str, int]]) -> str:
    return ", ".join(f"{_one_line(name[:60])} ({count})" for name, count in counts[:SHOWN_CLASSES])
