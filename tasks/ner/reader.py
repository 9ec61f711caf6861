"""The files and columns that hold words and their entities."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from headzoo.data.columns import Columns, cell_list, cell_text, find_columns, usual_columns
from headzoo.data.files import file_type, read_text
from headzoo.data.spreadsheets import loose_cells
from headzoo.data.tables import TABLE_TYPES, Row, Source, Table, joined, open_lines, visible_files
from headzoo.errors import UserError
from headzoo.models.runtime.entities import neighbours
from headzoo.models.runtime.lengths import check_length
from headzoo.models.runtime.names import name_key
from headzoo.models.specs.options import option
from headzoo.tasks.ner.annotations import are_spans, outer_entities, span_entities, tagged_entities, word_span_entities
from headzoo.tasks.ner.conll import DOCUMENT, is_conll, read_conll, unclear_tags
from headzoo.tasks.ner.tags import TAG_NAMES, WORD_NAMES
from headzoo.tasks.ner.word_tables import with_sentence_rows
from headzoo.tasks.reader import CONTEXT_HELP, USUAL_TEXT_COLUMNS, ColumnsT, Reader

log = logging.getLogger(__name__)
Target = dict[str, Any]  # the input's `text` or `words`, and its `entities`
WORD_COLUMNS = ("tokens", "words")
POS_COLUMNS = ("pos", "pos_tags")
ENTITY_COLUMNS = ("entities", "spans", "ner")  # beside one of these, `label` is the class of the whole text
AROUND = "\0around"  # a key that no file has


class EntityReader(Reader[ColumnsT]):
    usual_label_columns = ("ner_tags", "tags", "ner", "entities", "spans", "labels", "label")
    usual_group_columns = (DOCUMENT,)

    def open(self, source: Source, name: str, columns: ColumnsT) -> Table:
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        if path and path.is_dir() and (files := visible_files(path)) and all(_holds_conll(f, columns) for f in files):
            return joined([EntityReader.open(self, file, name, columns) for file in files])
        if path and _holds_conll(path, columns):
            text, label = (columns.text_columns or WORD_COLUMNS)[0], (columns.label_columns or ["tags"])[0]
            return read_conll(path, columns.encoding, [text, POS_COLUMNS[0], label])
        if path and path.is_file() and file_type(path) not in (*TABLE_TYPES, ".txt"):
            raise UserError(
                f"{path}: not CoNLL columns, with a word on each line and a tag such as O or B-PER, nor a table"
            )
        return with_sentence_rows(super().open(source, name, columns), columns)

    def is_usual(self, column: str) -> bool:
        return super().is_usual(column) or column in (*WORD_NAMES, *TAG_NAMES)

    def text_columns(self, table: Table, columns: ColumnsT) -> list[str]:
        """Words and raw text can stand in for each other, so a model takes whichever a file has."""
        asked, usual = columns.text_columns, (*WORD_COLUMNS, *USUAL_TEXT_COLUMNS)
        if asked and len(asked) > 1:
            raise UserError("--text_columns takes one column for entities")
        if asked and (asked[0] not in usual or usual_columns(table, asked)):
            return find_columns(table, asked, "text_columns")
        words, texts = usual_columns(table, WORD_COLUMNS), usual_columns(table, USUAL_TEXT_COLUMNS)
        has_spans = texts and usual_columns(table, ("entities", "spans")) and not usual_columns(table, ["ner_tags"])
        return words[:1] if words and not has_spans else super().text_columns(table, Columns())  # type: ignore[arg-type]

    def label_columns(self, table: Table, columns: ColumnsT) -> list[str]:
        """The usual names can stand in for each other, so a model takes whichever a file has."""
        asked, usual = columns.label_columns, usual_columns(table, self.usual_label_columns)
        if asked and (asked[0] not in self.usual_label_columns or usual_columns(table, asked)):
            return super().label_columns(table, columns)
        specific = [name for name in usual if name_key(name) not in ("label", "labels")]
        if len(specific) == 1 and name_key(specific[0]) in ENTITY_COLUMNS:
            return specific
        if DOCUMENT in table.columns and not usual:
            raise unclear_tags(table)
        return super().label_columns(table, Columns())  # type: ignore[arg-type]

    def read_input(self, row: Row, columns: ColumnsT) -> dict[str, Any]:
        name = (columns.text_columns or [""])[0]
        if name not in row:
            raise ValueError(f"no key {name!r}")
        cell, labels = row[name], self._label_items(row, columns)
        in_words = name_key(name) in WORD_COLUMNS or not are_spans(labels or [])
        if isinstance(cell, str) and not in_words:
            return {"text": check_length(cell_text(cell)), "words": None}
        items = cell_list(cell)
        if items is None and not in_words:
            return {"text": cell_text(cell), "words": None}
        words = cell_text(cell).split() if items is None else list(map(cell_text, items))
        check_length(" ".join(words))
        return {"text": None, "words": words}

    def _label_items(self, row: Row, columns: ColumnsT) -> list[Any] | None:
        cell = row.get((columns.label_columns or [""])[0])
        items = cell_list(cell)
        return cell_text(cell).split() or None if items is None else items

    def read_target(self, row: Row, columns: ColumnsT) -> Target | None:
        if (items := self._label_items(row, columns)) is None:
            return None
        given = EntityReader.read_input(self, row, columns)
        if given["words"] is None:
            return given | {"entities": span_entities(given["text"], items)}
        if items and are_spans(items):
            return given | {"entities": word_span_entities(given["words"], items)}
        return given | {"entities": tagged_entities(given["words"], items) if items else []}

    def survey(self, inputs: Iterable[Any], targets: Iterable[Target], columns: ColumnsT) -> dict[str, Any]:
        inner = sum(len(target["entities"]) - len(outer_entities(target["entities"])) for target in targets)
        if inner:
            log.warning("%d entities overlap a longer one: they are left out of training, but are scored", inner)
        return {}

    def input_text(self, value: dict[str, Any]) -> str:
        return joined_text(value)

    def open_inputs(self, file: str, columns: ColumnsT) -> Table:
        path = Path(file).expanduser()
        if not path.is_file() or file_type(path) in TABLE_TYPES or _holds_conll(path, columns):
            return self.open(file, file, columns)
        names = [name for name in columns.text_columns or () if name_key(name) not in WORD_COLUMNS]
        header = loose_cells(read_text(path, columns.encoding, 1 << 10, whole=False).partition("\n")[0])
        word_columns = [name for name in header if name in WORD_NAMES and len(header) > 1]
        column = (names or word_columns or USUAL_TEXT_COLUMNS)[0]
        return self.open(open_lines(path, self.layout(columns), column), file, columns)


@dataclass
class NerColumns(Columns):
    context_sentences: int = option(0, CONTEXT_HELP, within=(0, 100))


class NerReader(EntityReader[NerColumns]):
    columns_class = NerColumns

    def open(self, source: Source, name: str, columns: NerColumns) -> Table:
        table = super().open(source, name, columns)
        if not columns.context_sentences:
            return table
        own = NerColumns(self.text_columns(table, columns), columns.label_columns)

        def rows() -> Iterator[tuple[str, Row]]:
            read = table.parse(lambda row: (row, self.read_input(row, own)["words"] or []))
            for _, group in groupby(read, lambda item: item[1][0].get(DOCUMENT)):
                document = list(group)
                sentences = [words for _, (_, words) in document]
                for number, (place, (row, _)) in enumerate(document):
                    yield place, row | {AROUND: neighbours(sentences, number, columns.context_sentences)}

        return Table(table.name, table.columns, rows())

    def read_input(self, row: Row, columns: NerColumns) -> dict[str, Any]:
        return super().read_input(row, columns) | dict(zip(("before", "after"), row.get(AROUND, ()), strict=False))

    def in_sequence(self, inputs: Iterable[Any], columns: NerColumns) -> bool:
        return columns.context_sentences > 0


@dataclass
class FeatureColumns(Columns):
    lemma_file: str | None = option(None, "A lemma, a tab and one of its forms on each line.")
    gazetteer_file: str | None = option(None, "A name on each line, and perhaps a tab and its type.")


class FeatureReader(EntityReader[FeatureColumns]):
    columns_class = FeatureColumns

    def read_input(self, row: Row, columns: FeatureColumns) -> dict[str, Any]:
        given = super().read_input(row, columns)
        cell = next((value for name, value in row.items() if name_key(name) in POS_COLUMNS), None)
        pos = list(map(cell_text, cell_list(cell) or cell_text(cell).split())) if given["words"] else []
        if pos and len(pos) != len(given["words"]):
            raise ValueError(f"{len(given['words'])} words, but {len(pos)} parts of speech")
        return given | {"pos": pos or None}


def joined_text(value: dict[str, Any]) -> str:
    """Of an input or a target."""
    return value["text"] or " ".join(value["words"] or [])


def _holds_conll(path: Path, columns: Columns) -> bool:
    return path.is_file() and file_type(path) not in (".parquet", ".xlsx") and is_conll(path, columns.encoding)
