"""Label Studio. Each control of the labelling interface, such as `<Choices name="topic">`, becomes a column.

Its JSON has a record for each task. JSON-MIN and CSV are flat: they have one for each annotation of a task.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from headzoo.data.formats.base import ENTITIES, LABEL, TEXT, Export, PlacedRows, Row, Tags, has_key, renamed

BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"}
NEW_TASK_KEYS = {"id", "data", "meta", "predictions"}
VALUE_KEYS = {"choices", "taxonomy", "rating", "number"}  # each is all that the result of such a control holds
WRITTEN_RESULTS = re.compile(r'\s*\[?\s*\{\s*"')


class Spans(list[Row]):
    """The cell of a control that marks parts of the text."""


@dataclass
class Task:
    places: list[str]  # of its records
    data: Row
    annotations: list[Row]  # each has a cell for the controls that were used
    is_skipped: bool = False


def fits_tasks(records: Sequence[Any]) -> bool:
    is_annotated = has_key(records, "annotations", list) or has_key(records, "completions", list)
    is_new = all(isinstance(record, dict) and record.keys() <= NEW_TASK_KEYS for record in records)
    return has_key(records, "data", dict) and (is_annotated or is_new)


def fits_flat(records: Sequence[Any]) -> bool:
    if has_key(records, "annotation_id") and has_key(records, "annotator"):
        return True
    return any(_results(cell) for record in records if isinstance(record, dict) for cell in record.values())


def read_tasks(export: Export) -> PlacedRows:
    return _rows(lambda: (_task(place, record) for place, record in export.records()), export)


def read_flat(export: Export) -> PlacedRows:
    controls = _flat_controls(export)

    def tasks() -> Iterator[Task]:
        for places, records in _by_task(export):
            data = {name: None if name in controls else cell for name, cell in records[0].items()}
            annotations = [_flat_annotation(record, controls) for record in records]
            yield Task(places, data, [annotation for annotation in annotations if annotation is not None])

    return _rows(tasks, export)


def _task(place: str, record: Row) -> Task:
    given = record.get("annotations") or record.get("completions") or []
    done = [annotation for annotation in given if not (annotation.get("was_cancelled") or annotation.get("skipped"))]
    trusted = [annotation for annotation in done if annotation.get("ground_truth")] or done
    data = {"id": record.get("id"), **record["data"]}
    return Task([place], data, list(map(_annotation, trusted)), is_skipped=bool(given) and not done)


def _annotation(annotation: Row) -> Row:
    by_control = defaultdict(list)
    for result in annotation["result"]:
        if "from_name" in result:  # a relation has no control
            by_control[result["from_name"]].append(result["value"])
    return {control: _cell(values) for control, values in by_control.items()}


def _cell(values: Sequence[Row]) -> Any:
    """From a control's results. None for one that labels no text, such as a comment or a choice about one span."""
    if spans := Spans(value for value in values if "start" in value and "labels" in value):
        return spans
    match [value for value in values if "start" not in value]:
        case [{"choices": names}, *_]:
            is_nested = any(isinstance(name, list) for name in names)
            return names if is_nested else Tags(map(str, names))
        case [{"taxonomy": cell} | {"rating": cell} | {"number": cell}, *_]:
            return cell
    return None


def _results(cell: Any) -> list[Row]:
    """The results in a cell of a flat file, if it has any."""
    if isinstance(cell, str) and WRITTEN_RESULTS.match(cell):
        try:
            cell = json.loads(cell)
        except (ValueError, RecursionError):
            return []
    items = cell if isinstance(cell, list) else [cell]
    return items if all(map(_is_result, items)) else []


def _is_result(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    return ("start" in item and "labels" in item) or (len(item) == 1 and item.keys() <= VALUE_KEYS)


def _by_task(export: Export) -> Iterator[tuple[list[str], list[Row]]]:
    """The places and the records of each task."""

    def task_key(item: tuple[str, Row]) -> Any:
        place, record = item
        is_annotation = "id" in record and _is_submitted(record)
        return (record["id"], record.get(TEXT)) if is_annotation else place

    for _, group in groupby(export.records(), task_key):
        places, records = zip(*group, strict=True)
        yield list(places), list(records)


def _flat_controls(export: Export) -> set[str]:
    """A single choice is written as plain text, so it shows only by differing within a task, or by being alone."""
    controls, fields = set(), set()
    for _, records in _by_task(export):
        for record in records:
            fields |= record.keys() - BOOKKEEPING
            controls |= {name for name, cell in record.items() if _results(cell) or cell != records[0].get(name, "")}
    controls = (controls | {LABEL}) & fields
    return fields - {TEXT} if TEXT in fields and len(fields) == 2 else controls


def _is_submitted(record: Row) -> bool:
    return record.get("annotation_id", record.get("annotator")) not in (None, "")


def _flat_annotation(record: Row, controls: set[str]) -> Row | None:
    filled = {name: cell for name, cell in record.items() if name in controls and cell not in (None, "")}
    cells = {name: _cell(results) if (results := _results(cell)) else cell for name, cell in filled.items()}
    return cells if cells or _is_submitted(record) else None


def _rows(tasks: Callable[[], Iterator[Task]], export: Export) -> PlacedRows:
    blanks = _blank_cells(annotation for task in tasks() for annotation in task.annotations)
    span_controls = [control for control, blank in blanks.items() if isinstance(blank, Spans)]
    names = _text_name(tasks(), export) | _label_names(blanks, span_controls, export)
    for task in tasks():
        cells = {name: _agreed([each.get(name) for each in task.annotations], blanks[name]) for name in blanks}
        if len(span_controls) > 1:
            cells[ENTITIES] = _all_spans([cells[control] for control in span_controls])
        place, *later_places = task.places
        if task.is_skipped:
            place += " is cancelled"
        elif any(cells[name] is None and each.get(name) for each in task.annotations for name in blanks):
            place += " has annotations that disagree"
        yield place, renamed(task.data | cells, names)
        for place in later_places:
            yield f"{place} is the same task again", renamed(task.data | dict.fromkeys(cells), names)


def _blank_cells(annotations: Iterable[Row]) -> Row:
    """For each control, what an annotation means by not using it: no entities, none of the choices, or no label."""
    blanks: Row = {}
    for annotation in annotations:
        for control, cell in annotation.items():
            if isinstance(cell, Spans) or (isinstance(cell, Tags) and len(cell) > 1):
                blanks[control] = type(cell)()
            elif cell is not None:
                blanks.setdefault(control, None)
    return blanks


def _label_names(blanks: Row, span_controls: list[str], export: Export) -> dict[str, str]:
    """The only control for spans, and the only other one, get names that need no flag."""
    other_controls = [control for control in blanks if control not in span_controls]
    names = {}
    for usual, controls in ((ENTITIES, span_controls), (LABEL, other_controls)):
        is_in_the_way = controls == [LABEL] and len(blanks) > 1
        if len(controls) == 1 and (is_in_the_way or not export.is_wanted(controls[0])):
            names[controls[0]] = usual
    return names


def _all_spans(cells: Sequence[Spans | None]) -> list[Row] | None:
    """Of several controls, such as one for people and one for places."""
    return None if None in cells else [span for cell in cells for span in cell or ()]


def _text_name(tasks: Iterable[Task], export: Export) -> dict[str, str]:
    """If the tasks have one field of text, that is the text, whatever its name."""
    fields = {name for task in tasks for name, cell in task.data.items() if isinstance(cell, str)} - BOOKKEEPING
    return {name: TEXT for name in fields if len(fields) == 1 and not export.is_wanted(name)}


def _agreed(cells: Sequence[Any], blank: Any) -> Any:
    """The cell that more than half of the annotations have, if there is one."""
    if isinstance(blank, Tags):
        cells = [Tags([cell]) if isinstance(cell, str) else cell for cell in cells]
    given = [blank if cell is None else cell for cell in cells if cell is not None or blank is not None]
    votes = Counter(map(_meaning, given))
    return next((cell for cell in given if 2 * votes[_meaning(cell)] > len(given)), None)


def _meaning(cell: Any) -> Any:
    """The same for two cells that differ only in order."""
    if isinstance(cell, Spans):
        return frozenset(repr((span["start"], span["end"], span["labels"])) for span in cell)
    return frozenset(map(repr, cell)) if isinstance(cell, list) else repr(cell)
