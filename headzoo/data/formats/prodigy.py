"""Prodigy: each task has an `answer`, and `spans`, a list of the options to `accept`, or one `label` to judge."""

from collections.abc import Sequence
from typing import Any

from headzoo.data.formats.base import LABEL, Export, PlacedRows, Row, Tags, has_key

LEFT_OUT = {"reject": "rejected", "ignore": "ignored"}
ANSWERS = ("accept", *LEFT_OUT)


def fits(records: Sequence[Any]) -> bool:
    answers = [record["answer"] for record in records if has_key([record], "answer", str)]
    return has_key(records, "_input_hash") or (bool(answers) and all(answer in ANSWERS for answer in answers))


def read(export: Export) -> PlacedRows:
    takes_several = any(map(_takes_several, (task for _, task in export.records())))
    is_yes_or_no = _is_one_question(export)
    for place, task in export.records():
        row, answer = _row(task, takes_several), task.get("answer")
        if is_yes_or_no and answer in ("accept", "reject"):
            row[LABEL] = Tags([task[LABEL]] if answer == "accept" else [])
        elif answer in LEFT_OUT:
            row |= dict.fromkeys(row.keys() & {LABEL, "accept", "spans"})
            place = f"{place} is {LEFT_OUT[answer]}"
        yield place, row


def _row(task: Row, takes_several: bool) -> Row:
    row = dict(task)
    if "text" in row:
        row.pop("tokens", None)  # the spans count the characters of the text
    if isinstance(task.get("spans"), list):
        row["spans"] = [span for span in task["spans"] if not _is_left_out(span)]
    elif task.get("answer") == "accept" and not task.get("spans"):
        row["spans"] = []
    if isinstance(task.get("accept"), list):
        chosen = Tags(map(str, task["accept"]))
        row[LABEL] = row["accept"] = chosen if chosen or takes_several else None
    return row


def _is_left_out(span: Any) -> bool:
    return isinstance(span, dict) and span.get("answer") in LEFT_OUT


def _takes_several(task: Row) -> bool:
    """If so, to choose no option is to say that none applies."""
    if has_key([task], "config", dict) and task["config"].get("choice_style") == "multiple":
        return True
    return isinstance(task.get("accept"), list) and len(task["accept"]) > 1


def _is_one_question(export: Export) -> bool:
    """Whether all tasks ask about the same label. Rejecting it is then the other class."""
    labels = set()
    for _, task in export.records():
        labels.add(task.get(LABEL) if has_key([task], LABEL, str) else None)
        if None in labels or len(labels) > 1 or task.get("spans") or task.get("accept"):
            return False
    return True
