"""spaCy: training pairs of a text and its annotations, and what `Doc.to_json()` gives."""

from collections.abc import Sequence
from typing import Any

from headzoo.data.formats.base import ENTITIES, LABEL, TEXT, Export, PlacedRows, Row, Tags, has_key, renamed

LOWEST_SCORE = 0.5  # of a category that applies


def fits(records: Sequence[Any]) -> bool:
    if any(_is_pair(record) or _pairs_inside(record) for record in records):
        return True
    has_annotations = has_key(records, "cats", dict) or has_key(records, "ents", list)
    return has_annotations or has_key(records, "spans", dict) or any(map(_has_token_offsets, records))


def read(export: Export) -> PlacedRows:
    for place, record in export.records():
        if pairs := _pairs_inside(record):
            yield from ((f"annotation {n}", _row(pair or ["", {}], export)) for n, pair in enumerate(pairs, 1))
        else:
            yield place, _row(record, export)


def _is_pair(record: Any) -> bool:
    return isinstance(record, list) and [type(part) for part in record] == [str, dict]


def _pairs_inside(record: Any) -> list[Any]:
    """NER Annotator writes one object, with the pairs under `annotations`."""
    items = record["annotations"] if has_key([record], "annotations", list) else []
    return items if any(map(_is_pair, items)) else []


def _has_token_offsets(record: Any) -> bool:
    return has_key([record], TEXT) and has_key([record], "tokens", list) and has_key(record["tokens"], "start")


def _row(record: Any, export: Export) -> Row:
    row = {**record[1], TEXT: record[0]} if _is_pair(record) else record
    row = renamed(row, {} if export.is_wanted("ents") else {"ents": ENTITIES})
    if _has_token_offsets(row):
        del row["tokens"]  # the spans count the characters of the text
    if isinstance(row.get("spans"), dict):
        grouped = [span for group in row.pop("spans").values() for span in group]
        row[ENTITIES] = row.get(ENTITIES) or grouped
    if isinstance(row.get("cats"), dict):
        names = Tags(name for name, score in row["cats"].items() if float(score) >= LOWEST_SCORE)
        row["cats"] = names if row["cats"] else None
        row.setdefault(LABEL, row["cats"])
    return row
