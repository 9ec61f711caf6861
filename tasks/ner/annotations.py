"""A row's entities, from tags or from spans."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from headzoo.data.columns import SEQUENCES, cell_name
from headzoo.models.runtime.entities import joined_spans
from headzoo.models.runtime.names import name_key
from headzoo.models.runtime.tags import tag_runs
from headzoo.models.runtime.words import word_spans
from headzoo.tasks.ner.tags import read_tag

Entity = dict[str, Any]  # start, end, type
TYPE_KEYS = ("label", "type", "entity_group", "entity", "tag", "labels")
SPAN_KEYS = (("start", "start_offset", "begin"), ("end", "end_offset"), TYPE_KEYS)
WORD_SPAN_KEYS = (("token_start",), ("token_end",), TYPE_KEYS)
LAST_SINGLE_UNIT = "\uffff"  # in UTF-16, a later character, such as an emoji, takes two units


class Span(NamedTuple):
    """As a file gives it."""

    start: int
    end: int
    kind: str
    quoted: str | None  # the text that it is said to cover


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
    """From spans of characters. They may overlap."""
    spans = [span for item in items for span in _spans(item, SPAN_KEYS)]
    if spans and max(text, default="") > LAST_SINGLE_UNIT:
        spans = _in_characters(text, spans)
    return _distinct([_entity(text, span) for span in spans])


def word_span_entities(words: Sequence[str], items: Sequence[Any]) -> list[Entity]:
    """From spans that give the numbers of their first and last words."""
    if not all(isinstance(item, Mapping) and "token_start" in item for item in items):
        raise ValueError(
            "spans beside words may count characters or words. For characters, choose a column of raw text with"
            " --text_columns. For [first word, last word, type], name the keys 'tokenized_text' and 'ner'."
        )
    places, entities = joined_spans(words), []
    for first, last, kind, _ in (span for item in items for span in _spans(item, WORD_SPAN_KEYS)):
        if not first <= last < len(words):
            raise ValueError(f"a span from word {first} to word {last}, but the words are 0 to {len(words) - 1}")
        entities.append({"start": places[first][0], "end": places[last][1], "type": kind})
    return _distinct(entities)


def outer_entities(entities: Sequence[Entity]) -> list[Entity]:
    """In order, without those that overlap a longer one."""
    taken: set[int] = set()
    outer = []
    for entity in sorted(entities, key=lambda entity: entity["start"] - entity["end"]):
        if entity["start"] not in taken and entity["end"] - 1 not in taken:
            taken.update(range(entity["start"], entity["end"]))
            outer.append(entity)
    return sorted(outer, key=lambda entity: entity["start"])


def _distinct(entities: Sequence[Entity]) -> list[Entity]:
    by_key = {(entity["start"], entity["end"], name_key(entity["type"])): entity for entity in entities}
    return [by_key[key] for key in sorted(by_key)]


def _spans(item: Any, keys: Sequence[Sequence[str]]) -> Iterator[Span]:
    """One for each type that the item gives."""
    cells, quoted = item, None
    if isinstance(item, Mapping):
        quoted = item.get("word", item.get("text"))
        cells = [next((item[key] for key in names if item.get(key) is not None), None) for names in keys]
    start, end, kinds = cells if len(cells) == 3 else (None, None, None)
    offsets = [cell_name(start), cell_name(end)]
    names = list(map(cell_name, kinds if isinstance(kinds, SEQUENCES) else [kinds]))
    if not (all(map(str.isdecimal, offsets)) and names and all(names)):
        raise ValueError(f"an entity needs a start, an end and a label, as in [0, 4, 'PER'], not {str(item)[:60]}")
    for name in names:
        yield Span(int(offsets[0]), int(offsets[1]), name, quoted if isinstance(quoted, str) else None)


def _in_characters(text: str, spans: list[Span]) -> list[Span]:
    """Tools that run in a browser count UTF-16 units. Such offsets are converted, if they then fit better."""
    units = accumulate((1 + (character > LAST_SINGLE_UNIT) for character in text), initial=0)
    places = {unit: place for place, unit in enumerate(units)}
    if not all(span.start in places and span.end in places for span in spans):
        return spans
    converted = [span._replace(start=places[span.start], end=places[span.end]) for span in spans]
    words = word_spans(text)
    starts, ends = {start for start, _ in words}, {end for _, end in words}

    def fit(reading: list[Span]) -> tuple[bool, int, int]:
        """Whether all spans are valid; how many are whole words but for spaces around them; how many exactly."""
        try:
            entities = [_entity(text, span) for span in reading]
        except ValueError:
            return False, 0, 0
        nearly = sum(entity["start"] in starts and entity["end"] in ends for entity in entities)
        return True, nearly, sum(span.start in starts and span.end in ends for span in reading)

    return max(spans, converted, key=fit)


def _entity(text: str, span: Span) -> Entity:
    start, end, kind, quoted = span
    covered = text[start:end]
    if end > len(text) or not covered.strip():
        raise ValueError(f"the span {start} to {end} is empty or outside the text, which has {len(text)} characters")
    # Label Studio quotes a line break as a backslash and an n.
    if quoted is not None and covered.split() not in (quoted.split(), quoted.replace("\\n", " ").split()):
        raise ValueError(
            f"the span {start} to {end} is {covered[:40]!r}, not {quoted[:40]!r}; offsets count characters"
        )
    start += len(covered) - len(covered.lstrip())
    return {"start": start, "end": start + len(covered.strip()), "type": kind}
