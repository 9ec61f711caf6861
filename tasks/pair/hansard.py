"""ParlParse XML, as published for Hansard, read as pairs of adjacent sentences: SAME speaker, or CHANGE."""

import logging
import re
from collections.abc import Iterator
from html.entities import entitydefs
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

from headzoo.data.files import file_type, opened
from headzoo.data.tables import Row, Table, visible_files
from headzoo.errors import UserError
from headzoo.models.runtime.sentences import sentence_spans

log = logging.getLogger(__name__)
COLUMNS = ["day", "sentence1", "sentence2", "label"]
DATE = re.compile(r"\d{4}-\d\d-\d\d")


def read_hansard(path: Path) -> Table:
    """One file, or every XML file under a folder. No pair spans two files."""
    files = [file for file in visible_files(path) if file_type(file) == ".xml"] if path.is_dir() else [path]

    def rows() -> Iterator[tuple[str, Row]]:
        for file in files:
            root = _parse(file)
            speeches = list(root.iter("speech"))
            if file != path and root.get("latest") == "no":
                log.warning("%s: left out, since it is marked as replaced by a later version", file)
                continue
            if not speeches:
                if file == path:
                    raise UserError(f"{file}: no <speech> elements; is it ParlParse XML?")
                log.warning("%s: no <speech> elements", file)
                continue
            date = DATE.search(f"{speeches[0].get('id')} {file.name}")
            for number, (before, after) in enumerate(pairwise(_sentences(file, speeches)), 1):
                cells = (
                    date[0] if date else file.name,
                    before[1],
                    after[1],
                    "CHANGE" if before[0] != after[0] else "SAME",
                )
                yield f"{file.name}, pair {number}", dict(zip(COLUMNS, cells, strict=True))

    return Table(str(path), COLUMNS, rows())


def _parse(file: Path) -> ElementTree.Element:
    """This parser never fetches an external entity or DTD, and limits how far internal entities expand."""
    parser = ElementTree.XMLParser()
    parser.entity.update(entitydefs)  # for files that leave &pound; and the like to an external DTD
    try:
        with opened(file) as stream:
            return ElementTree.parse(stream, parser).getroot()
    except (ElementTree.ParseError, LookupError) as error:
        raise UserError(f"{file}: not valid XML: {error}") from error


def _sentences(file: Path, speeches: list[ElementTree.Element]) -> Iterator[tuple[str, str]]:
    """(speaker, sentence), from paragraphs only: headings, tables and division lists are not speech."""
    for number, speech in enumerate(speeches, 1):
        ids = (speech.get(name, "").strip() for name in ("person_id", "speakerid", "speakername"))
        speaker = "" if speech.get("nospeaker") == "true" else next((i for i in ids if i not in ("", "unknown")), None)
        if speaker is None and not {"person_id", "speakerid"} & speech.attrib.keys():
            raise UserError(f"{file}, speech {number}: it has no person_id, speakerid, speakername or nospeaker")
        for paragraph in speech.findall("p") or [speech]:
            for line_break in paragraph.iter("br"):
                line_break.text = " "
            text = " ".join("".join(paragraph.itertext()).split())
            yield from (("unknown" if speaker is None else speaker, text[a:b]) for a, b in sentence_spans(text))
