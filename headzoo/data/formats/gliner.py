"""GLiNER: a list of words, and entities as `[first word, last word, type]`."""

from collections.abc import Sequence
from typing import Any

from headzoo.data.formats.base import Export, PlacedRows, has_key, renamed

WORDS = "tokenized_text"


def fits(records: Sequence[Any]) -> bool:
    return has_key(records, WORDS, list) and not has_key(records, "tokens")


def read(export: Export) -> PlacedRows:
    names = {} if export.is_wanted(WORDS) else {WORDS: "tokens"}
    for place, record in export.records():
        row = renamed(record, names)
        if isinstance(row.get("ner"), list):
            row["ner"] = list(map(_word_span, row["ner"]))
        yield place, row


def _word_span(item: Any) -> Any:
    if not isinstance(item, list):  # a tag
        return item
    first, last, kind = item
    return {"token_start": first, "token_end": last, "label": kind}
