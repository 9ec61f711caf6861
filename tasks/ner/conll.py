"""CoNLL columns: one word a line, its tag last, and a blank line after each sentence."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

from headzoo.data.files import file_type, read_lines, read_text
from headzoo.data.tables import Row, Table
from headzoo.errors import UserError
from headzoo.tasks.ner.annotations import TAG, read_tag

DOCUMENT_START = "-DOCSTART-"
DOCUMENT = "document_number"
COMMENT = re.compile(r"# ?[\w .]+ ?=|# id\b")
SHOWN_LINES = 5


def _lines(path: Path, encoding: str | None) -> Iterator[tuple[int, list[str]]]:
    """Only ASCII spaces divide cells: a word may be a no-break space. Where there are tabs, it may hold spaces too."""
    opening = True
    for number, line in enumerate(read_lines(path, encoding), 1):
        line = line.strip(" \t\r\n")
        cells = re.split(r" *\t[ \t]*" if "\t" in line else " +", line) if line else []
        if not (opening and COMMENT.match(line) and not TAG.fullmatch(cells[-1])):
            opening = not cells
            yield number, cells


def is_conll(path: Path, encoding: str | None) -> bool:
    """By its name, or because its first lines end in tags."""
    if file_type(path) == ".conll":
        return True
    if file_type(path) in (".json", ".jsonl") and read_text(path, encoding, 100, whole=False).lstrip()[:1] in "[{":
        return False  # an array may be one line, and longer than a line may be
    rows = list(islice((cells for _, cells in _lines(path, encoding) if cells), SHOWN_LINES))
    tagged = [cells[0] == DOCUMENT_START or (len(cells) > 1 and TAG.fullmatch(cells[-1])) for cells in rows]
    return bool(rows and tagged[0] and 2 * sum(map(bool, tagged)) > len(rows))


def read_conll(path: Path, encoding: str | None, names: Sequence[str]) -> Table:
    """A row for each sentence. `names` are for the columns of the words, their parts of speech, and the tags."""
    words, pos, tags = names
    lines = ((number, cells) for number, cells in _lines(path, encoding) if cells and cells[0] != DOCUMENT_START)
    first_line, first = next(lines, (0, [""]))
    tagged = len(first) > 1 and TAG.fullmatch(first[-1])
    places = {words: 0} | ({pos: 1} if len(first) > 1 + bool(tagged) else {}) | ({tags: -1} if tagged else {})

    def check(number: int, cells: list[str]) -> list[str]:
        try:
            if len(cells) != len(first):
                raise ValueError(f"{len(cells)} columns, but line {first_line} has {len(first)}")
            return [*cells[:-1], read_tag(cells[-1])] if tagged else cells
        except ValueError as error:
            raise UserError(f"{path}, line {number}: {error}") from error

    def rows() -> Iterator[tuple[str, Row]]:
        document = 0
        for is_sentence, group in groupby(
            _lines(path, encoding), lambda line: line[1][:1] not in ([], [DOCUMENT_START])
        ):
            block = list(group)
            if is_sentence:
                checked = [check(*line) for line in block]
                row: Row = {name: [cells[place] for cells in checked] for name, place in places.items()}
                yield f"line {block[0][0]}", row | {DOCUMENT: f"{path.name} {document}"}
            else:
                document += any(cells for _, cells in block)

    return Table(str(path), [*places, DOCUMENT], rows())


def conll_block(words: Sequence[str], tags: Sequence[str]) -> str:
    """Without the blank line that ends it."""
    cells = (re.sub(r"[ \t\r\n]+", " ", word).strip(" ") or "_" for word in words)
    return "".join(f"{cell}\t{tag}\n" for cell, tag in zip(cells, tags, strict=True))
