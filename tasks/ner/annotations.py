"""A row's entities, from tags or from character spans."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from headzoo.data.columns import SEQUENCES, cell_name
from headzoo.models.runtime.entities import joined_spans
from headzoo.models.runtime.names import name_key
from headzoo.models.runtime.tags import OUTSIDE, tag_runs

Entity = dict[str, Any]  # start, end, type
TAG = re.compile(r"[Oo]|([BIESLUMbieslum])[-_]([^\s\"',\]]+)")
SAME_PREFIX = str.maketrans("LUM", "ESI")  # BILOU and BMES
SPAN_KEYS = (
    ("start", "start_offset", "begin"),
    ("end", "end_offset"),
    ("label", "type", "entity_group", "entity", "tag", "labels"),
)


def read_tag(cell: Any) -> str:
    text = cell_name(cell)
    match = TAG.fullmatch(text) or re.fullmatch(r"([BIES])-(.+)", text)  # in a list, a type may hold spaces
    if not match:
        advice = " Numbers need their names, as a data set's ClassLabel gives them." if text.isdecimal() else ""
        raise ValueError(f"{text[:40]!r} is not a tag such as O, B-PER or I-PER.{advice}")
    return f"{match[1].upper().translate(SAME_PREFIX)}-{match[2]}" if match[1] else OUTSIDE


def are_spans(items: Sequence[Any]) -> bool:
    return all(isinstance(item, (Mapping, *SEQUENCES)) for item in items)


def tagged_entities(words: Sequence[str], cells: Sequence[Any]) -> list[Entity]:
    """Their places are in the words joined with spaces."""
    if len(words) != len(cells):
        raise ValueError(f"{len(words)} words, but {len(cells)} tags")
    tags, spans = list(map(read_tag, cells)), joined_spans(words)
    runs = tag_runs(tag[:2] + name_key(tag[2:]) for tag in tags)
    return [{"start": spans[a][0], "end": spans[b - 1][1], "type": tags[a][2:]} for a, b, _ in runs]


def span_entities(text: str, items: Sequence[Any]) -> list[Entity]:
    entities = sorted((_entity(text, item) for item in items), key=lambda entity: tuple(entity.values()))
    entities = list({tuple(entity.values()): entity for entity in entities}.values())
    for a, b in pairwise(entities):
        if b["start"] < a["end"]:
            first, second = (text[each["start"] : each["end"]][:40] for each in (a, b))
            raise ValueError(f"the entities {first!r} and {second!r} overlap, and a word can have only one tag")
    return entities


def _entity(text: str, item: Any) -> Entity:
    quoted = None
    if isinstance(item, Mapping):
        quoted = item.get("word", item.get("text"))
        item = [next((item[key] for key in keys if item.get(key) is not None), None) for keys in SPAN_KEYS]
    cells = [cell_name(v[0] if isinstance(v, SEQUENCES) and len(v) == 1 else v) for v in item]
    if len(cells) != 3 or not (cells[0].isdecimal() and cells[1].isdecimal() and cells[2]):
        raise ValueError(f"an entity needs a start, an end and a label, as in [0, 4, 'PER'], not {str(item)[:60]}")
    start, end = int(cells[0]), int(cells[1])
    covered = text[start:end]
    if end > len(text) or not covered.strip():
        raise ValueError(f"the span {start} to {end} is empty or outside the text, which has {len(text)} characters")
    if isinstance(quoted, str) and quoted.split() != covered.split():
        raise ValueError(
            f"the span {start} to {end} is {covered[:40]!r}, not {quoted[:40]!r}; offsets count characters"
        )
    start += len(covered) - len(covered.lstrip())
    return {"start": start, "end": start + len(covered.strip()), "type": cells[2]}
