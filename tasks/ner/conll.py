"""The CoNLL family: one word a line, with its tag in another column, and a blank line after each sentence."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from headzoo.data.files import file_type, read_lines, read_text
from headzoo.data.tables import Row, Table
from headzoo.errors import UserError
from headzoo.tasks.ner.conll_columns import ConllColumns, with_keys
from headzoo.tasks.ner.tags import TAG_NAMES, WORD_NAMES, is_tag, read_tag, tag_reader

log = logging.getLogger(__name__)
CONLL_TYPES = (".conll", ".conllu", ".conllup")
DOCUMENT_START = "-DOCSTART-"
DOCUMENT = "document_number"
TAG_COLUMN = "column_"  # and its number, from 1
COMMENT = re.compile(r"# ?[\w .:-]+ ?=|# (id|newdoc|newpar)\b|#(begin|end) document")
NO_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U numbers a contraction 3-4, and an elided word 3.1
GLANCED_LINES, STUDIED_LINES = 500, 20_000  # the first tell whether a file is CoNLL, and the second its columns


class Line(NamedTuple):
    number: int
    text: str
    cells: list[str]

    @property
    def is_word(self) -> bool:
        return bool(self.cells) and DOCUMENT_START not in self.cells[:2]


@dataclass
class ConllFile:
    """A file, and what its first lines show."""

    path: Path
    encoding: str | None
    header: Line | None
    width: int  # the usual number of cells
    model_line: Line  # the first that has it
    columns: ConllColumns
    has_breaks: bool  # whether blank lines divide its sentences
    looks_tagged: bool

    @classmethod
    def study(cls, path: Path, encoding: str | None, count: int) -> "ConllFile":
        lines = [line for line in islice(_lines(path, encoding), count) if not line.text.startswith("#")]
        words = [line for line in lines if line.is_word] or [Line(0, "", [""])]
        header = words.pop(0) if len(words) > 1 and _is_header(words[0].cells) else None
        has_breaks = any(not line.is_word and words[0].number < line.number < words[-1].number for line in lines)
        width = _usual_width(words)
        fitting = [cells for line in words if len(cells := _fitted(line, width)) == width]
        columns = ConllColumns.of(fitting)
        model_line = next(line for line in words if len(_fitted(line, width)) == width)
        is_regular = 2 * len(fitting) > len(words) and model_line is words[0] and (has_breaks or not header)
        looks_tagged = is_regular and _shows_tags(fitting, columns, has_breaks, "\t" in model_line.text)
        return cls(path, encoding, header, width, model_line, columns, has_breaks, looks_tagged)

    def sentences(self) -> Iterator[tuple[int, list[Line]]]:
        """Each with the number of its document."""
        document = 0
        for is_sentence, group in groupby(self._uncommented_lines(), lambda line: line.is_word):
            if is_sentence:
                yield from ((document, sentence) for sentence in self._split(map(self._checked, group)))
            else:
                document += any(line.cells for line in group)

    def _uncommented_lines(self) -> Iterator[Line]:
        is_opening = True
        for line in _lines(self.path, self.encoding):
            if not (line == self.header or (is_opening and self._is_comment(line))):
                is_opening = not line.is_word
                yield line

    def _is_comment(self, line: Line) -> bool:
        """A sentence may also start with a word such as `#` or `#news`."""
        if not line.text.startswith("#"):
            return False
        if self.columns.word > 0:
            return True
        if COMMENT.match(line.text):
            return not is_tag(line.cells[-1])
        return line.cells[0] == "#" and len(_fitted(line, self.width)) != self.width

    def _checked(self, line: Line) -> Line:
        cells = _fitted(line, self.width)
        if len(cells) != self.width:
            problem = f"{len(cells)} columns, but line {self.model_line.number} has {self.width}"
            raise UserError(f"{self.path}, line {line.number}: {problem}")
        return Line(line.number, line.text, with_keys(cells, self.columns.keys))

    def _split(self, lines: Iterator[Line]) -> Iterator[list[Line]]:
        """Where no blank lines divide the sentences, their ids do, or the numbers of their words."""
        counter, sentence = self.columns.counter, list[Line]()
        for line in lines:
            if counter is not None and NO_WORD.fullmatch(line.cells[counter]):
                continue
            if sentence and not self.has_breaks and self._starts_anew(sentence, line):
                yield sentence
                sentence = []
            sentence.append(line)
        if sentence:
            yield sentence

    def _starts_anew(self, sentence: Sequence[Line], line: Line) -> bool:
        top, counter = sentence[0].cells, self.columns.counter
        restarts = counter is not None and line.cells[counter] == top[counter]
        return restarts or any(line.cells[number] != top[number] for number in self.columns.ids)


def _lines(path: Path, encoding: str | None) -> Iterator[Line]:
    """Only ASCII spaces divide cells: a word may be a no-break space. Where there are tabs, it may hold spaces too."""
    for number, whole in enumerate(read_lines(path, encoding), 1):
        text = whole.strip(" \t\r\n")
        cells = re.split(r" *\t[ \t]*" if "\t" in text else " +", text) if text else []
        yield Line(number, whole.rstrip("\r\n"), cells)


def _is_header(cells: Sequence[str]) -> bool:
    names = [cell.casefold() for cell in cells]
    names_tags = any(name in TAG_NAMES or name.startswith("ne-") for name in names)
    return names_tags and any(name in (*WORD_NAMES, "text") for name in names)


def _usual_width(lines: Sequence[Line]) -> int:
    """A type with spaces adds cells to a line, so those that end in O are asked first."""
    outside = [line for line in lines if line.cells[-1] == "O" and len(line.cells) > 1]
    asked = outside if 4 * len(outside) > len(lines) else lines
    return Counter(len(line.cells) for line in asked).most_common(1)[0][0]


def _fitted(line: Line, width: int) -> list[str]:
    """The line's cells, mended if it has a word that is a space, or a type that holds spaces."""
    cells = line.cells
    if len(cells) > width and "\t" not in line.text and is_tag(tag := " ".join(cells[width - 1 :])):
        return [*cells[: width - 1], tag]
    if len(cells) < width and len(between_tabs := line.text.split("\t")) == width:
        return [cell.strip(" ") or " " for cell in between_tabs]
    if len(cells) == width - 1 and line.text.startswith(" "):
        return [" ", *cells]
    return cells


def _shows_tags(lines: Sequence[list[str]], columns: ConllColumns, has_breaks: bool, has_tabs: bool) -> bool:
    """Lines of raw text or of a table may have an O here and there, and must not be taken for CoNLL."""
    for number in columns.tags:
        cells = [with_keys(line, columns.keys)[number] for line in lines]
        is_last = number >= len(lines[0]) - 1
        if is_tag(cells[0]) and tag_reader(cells) is read_tag and (is_last or has_tabs or len(set(cells)) > 1):
            return True
        if has_breaks and (is_last or has_tabs or len(lines[0]) == 2 or columns.counter is not None):
            return True
    return False


def is_conll(path: Path, encoding: str | None) -> bool:
    """By its name, or because its first lines have a column of tags."""
    if file_type(path) in CONLL_TYPES:
        return True
    if file_type(path) in (".json", ".jsonl") and read_text(path, encoding, 100, whole=False).lstrip()[:1] in "[{":
        return False  # an array may be one line, and longer than a line may be
    return ConllFile.study(path, encoding, GLANCED_LINES).looks_tagged


def read_conll(path: Path, encoding: str | None, names: Sequence[str]) -> Table:
    """A row for each sentence. `names` are for the columns of the words, their parts of speech, and the tags.

    The tags are the outer ones, unless their name is in a header or is such as `column_3`. If the outer ones cannot be
    told, the table has all columns of tags, under such names.
    """
    words, pos, tags = names
    file = ConllFile.study(path, encoding, STUDIED_LINES)
    columns = file.columns
    tag_columns = {f"{TAG_COLUMN}{number + 1}": number for number in columns.tags}
    header = enumerate(file.header.cells if file.header else [])
    by_name = tag_columns | {name.casefold(): number for number, name in header if number in columns.tags}
    if tags.casefold() in by_name:
        tag_columns = {tags: by_name[tags.casefold()]}
    elif columns.outer is not None:
        tag_columns = {"tags" if tags.startswith(TAG_COLUMN) else tags: columns.outer}
        if len(columns.tags) > 1:
            log.info("%s: of %d columns of tags, reading column %d", path, len(columns.tags), columns.outer + 1)

    def tag(line: Line, number: int) -> str:
        try:
            return columns.tags[number](line.cells[number])
        except ValueError as error:
            raise UserError(f"{path}, line {line.number}: {error}") from error

    def rows() -> Iterator[tuple[str, Row]]:
        for document, lines in file.sentences():
            given = [line.cells[columns.word] for line in lines]
            row: Row = {words: [columns.affix.sub("", word, count=1) for word in given] if columns.affix else given}
            if columns.pos is not None:
                row[pos] = [line.cells[columns.pos] for line in lines]
            row |= {name: [tag(line, number) for line in lines] for name, number in tag_columns.items()}
            yield f"line {lines[0].number}", row | {DOCUMENT: f"{path.name} {document}"}

    return Table(str(path), [words, *([] if columns.pos is None else [pos]), *tag_columns, DOCUMENT], rows())


def unclear_tags(table: Table) -> UserError:
    """For a table from `read_conll` that has no column of tags under a usual name."""
    flags = [f"--label_columns {name}" for name in table.columns if name.startswith(TAG_COLUMN)]
    if not flags:
        return UserError(f"{table.name}: no column holds tags such as O or B-PER")
    return UserError(f"{table.name}: {len(flags)} columns could hold the entities. Add {' or '.join(flags)}.")


def conll_block(words: Sequence[str], tags: Sequence[str]) -> str:
    """Without the blank line that ends it."""
    cells = (re.sub(r"[ \t\r\n]+", " ", word).strip(" ") or "_" for word in words)
    return "".join(f"{cell}\t{tag}\n" for cell, tag in zip(cells, tags, strict=True))
