"""Tables of words: one word a row with the id of its sentence, and lists of tags that need respelling."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from headzoo.data.columns import SEQUENCES, Columns, cell_list, cell_text, usual_columns
from headzoo.data.tables import Row, Table
from headzoo.errors import UserError
from headzoo.tasks.ner.tags import TAG_NAMES, WORD_NAMES, ReadTag, is_tag, read_tag, tag_reader

Placed = tuple[str, Row]
POS_NAMES = ("pos", "pos_tags", "pos_tag", "upos")
SENTENCE_ID = re.compile(r"(?i)sent(ence)?[ _.-]*(id|idx|index|no|nr|num|number|#)?\.?")
DOCUMENT_ID = re.compile(r"(?i)doc(ument)?[ _.-]*(id|idx|index|no|nr|num|number|#)?\.?")
OTHER_ID = re.compile(r"(?i)(?!tag|label|ner|pos|entity).*(id|idx|index|#)")


@dataclass
class WordColumns:
    word: str
    tag: str | None
    pos: str | None
    ids: list[str]  # a new value in any of them starts a sentence


def with_sentence_rows(table: Table, asked: Columns) -> Table:
    """The table with a row for each sentence, and with tags that `read_tag` takes."""
    first = table.first_rows()
    word = _column(table, asked.text_columns, (*WORD_NAMES, "text"))
    tag = _column(table, asked.label_columns, TAG_NAMES)
    if word and (columns := _word_columns(table, first, word, tag)):
        return _joined_words(table, first, columns, asked)
    return _respelt(table, first, tag) if tag else table


def _column(table: Table, asked: Sequence[str] | None, usual: Sequence[str]) -> str | None:
    names = [*(name.strip().casefold() for name in asked or ()), *usual]
    return next((column for name in names for column in usual_columns(table, [name])), None)


def _word_columns(table: Table, first: Sequence[Placed], word: str, tag: str | None) -> WordColumns | None:
    """None unless each of the `first` rows is a word."""
    rows = [row for _, row in first]
    words, tags = (_plain_cells(rows, name) for name in (word, tag))
    if len(rows) < 2 or words is None or tags is None or 2 * sum(" " in cell for cell in words) >= len(words):
        return None
    ids = [name for name in table.columns if name not in (word, tag) and SENTENCE_ID.fullmatch(name)]
    if ids:
        ids += filter(DOCUMENT_ID.fullmatch, table.columns)
    else:
        ids = [name for name in table.columns if _is_other_id(rows, name) and name not in (word, tag)]
    has_tags = tag_reader(tags) is not None
    if not (has_tags or (ids and word.casefold() in WORD_NAMES and not any(" " in cell for cell in tags))):
        return None
    return WordColumns(word, tag, _column(table, None, POS_NAMES), ids)


def _plain_cells(rows: Sequence[Row], column: str | None) -> list[str] | None:
    """None if any is a list."""
    cells = [row.get(column or "") for row in rows]
    with suppress(ValueError):
        if not any(isinstance(cell, SEQUENCES) or cell_list(cell) is not None for cell in cells):
            return [cell_text(cell).strip() for cell in cells]
    return None


def _is_other_id(rows: Sequence[Row], column: str) -> bool:
    """The id of a word differs from row to row, and that of its text does not."""
    cells = _plain_cells(rows, column) if OTHER_ID.fullmatch(column) or DOCUMENT_ID.fullmatch(column) else None
    return bool(cells) and 2 * sum(cell in (before, "") for before, cell in pairwise(cells or ())) >= len(rows)


def _joined_words(table: Table, first: Sequence[Placed], columns: WordColumns, asked: Columns) -> Table:
    if not columns.ids and not any(_skips_rows(before, place) for (before, _), (place, _) in pairwise(first)):
        raise UserError(
            f"{table.name}: each row is one word, and nothing shows where a sentence ends."
            " Add a column named sentence_id, or leave an empty row after each sentence."
        )
    read = tag_reader(_plain_cells([row for _, row in first], columns.tag) or []) or read_tag
    new_names = {
        columns.word: columns.word if _column(table, asked.text_columns, ()) else "tokens",
        columns.tag: columns.tag if _column(table, asked.label_columns, ()) else "tags",
        columns.pos: "pos",
    }
    names = {old: new for old, new in new_names.items() if old and new}

    def cells(row: Row) -> Row:
        tag = cell_text(row.get(columns.tag or "")).strip()
        return row | {columns.tag: read(tag) if tag else None} if columns.tag else row

    def rows() -> Iterator[Placed]:
        for sentence in _sentences(table.parse(cells), columns.ids):
            place, top = sentence[0]
            lists: Row = {new: [row.get(old) for _, row in sentence] for old, new in names.items()}
            if columns.tag and (untagged := [at for at, row in sentence if row[columns.tag] is None]):
                if len(untagged) < len(sentence):
                    raise UserError(f"{table.name}, {untagged[0]}: the word has no tag. Outside an entity, write O.")
                lists[names[columns.tag]] = None
            yield place, {name: cell for name, cell in top.items() if name not in names} | lists

    return Table(table.name, list(dict.fromkeys(names.get(name, name) for name in table.columns)), rows())


def _sentences(rows: Iterator[Placed], ids: Sequence[str]) -> Iterator[list[Placed]]:
    """An id may stand on a sentence's first row alone. With no ids, an empty row ends a sentence."""
    sentence: list[Placed] = []
    current: dict[str, str] = {}
    for place, row in rows:
        given = {name: str(row[name]).strip() for name in ids if row.get(name) not in (None, "")}
        if sentence and (current | given != current if ids else _skips_rows(sentence[-1][0], place)):
            yield sentence
            sentence = []
        current |= given
        sentence.append((place, row))
    if sentence:
        yield sentence


def _skips_rows(before: str, place: str) -> bool:
    """A table leaves out its empty rows, so they show only in the places, such as "line 7", of those around them."""
    numbers = [int(number) for text in (before, place) for number in re.findall(r"\d+", text)[:1]]
    return len(numbers) == 2 and numbers[1] != numbers[0] + 1


def _respelt(table: Table, first: Sequence[Placed], column: str) -> Table:
    """Tags such as PER, with no prefix, can be told only from many rows."""
    cells = [item for _, row in first for item in _items(row.get(column))]
    is_text = all(isinstance(item, str) for item in cells)
    read: ReadTag | None = tag_reader(cells) if is_text and not all(map(is_tag, cells)) else None
    if read is None or read is read_tag:
        return table

    def respelt(row: Row) -> Row:
        return row | {column: list(map(read, items))} if (items := _items(row.get(column))) else row

    return Table(table.name, table.columns, table.parse(respelt))


def _items(cell: Any) -> list[Any]:
    """Nothing for a faulty cell, which is reported when its row is read."""
    with suppress(ValueError):
        items = cell_list(cell)
        return cell_text(cell).split() if items is None else items
    return []
