"""doccano: the forms of its JSONL whose keys are not the usual ones."""

from collections.abc import Sequence
from typing import Any

from headzoo.data.formats.base import LABEL, TEXT, Export, PlacedRows, Row, Tags, has_key, renamed

LABEL_KEYS = (LABEL, "labels", "cats", "entities")


def fits(records: Sequence[Any]) -> bool:
    if not has_key(records, TEXT):
        return has_key(records, "data", str) and any(has_key(records, key, list) for key in LABEL_KEYS)
    is_oldest_form = has_key(records, "annotations", list) and not has_key(records, LABEL)
    return has_key(records, "cats", list) or (is_oldest_form and all(map(_has_own_annotations, records)))


def read(export: Export) -> PlacedRows:
    for place, record in export.records():
        is_text_named = TEXT in record or any(map(export.is_wanted, record.keys() - LABEL_KEYS))
        row = renamed(record, {} if is_text_named else {"data": TEXT})
        if isinstance(row.get("cats"), list):
            row.setdefault(LABEL, Tags(row["cats"]))
        elif isinstance(row.get("annotations"), list) and not export.is_wanted("annotations"):
            row.setdefault(LABEL, _labels(row["annotations"]))
        yield place, row


def _has_own_annotations(record: Any) -> bool:
    items = record["annotations"] if has_key([record], "annotations", list) else []
    return all(has_key([item], LABEL) for item in items)


def _labels(annotations: list[Row]) -> list[Any]:
    """Spans, or classes. This form has the id of a label in place of its name."""
    if any(key.startswith("start") for annotation in annotations for key in annotation):
        return annotations
    return Tags(dict.fromkeys(str(annotation[LABEL]) for annotation in annotations))
