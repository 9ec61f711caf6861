"""The files of labelling tools, as ordinary rows. To add a format, write its `fits` and `read`, and list them here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from headzoo.data.formats import doccano, fasttext, gliner, label_studio, prodigy, spacy
from headzoo.data.formats.base import Export, Format, PlacedRows
from headzoo.errors import UserError

FORMATS = {
    "Label Studio's JSON": Format(label_studio.fits_tasks, label_studio.read_tasks),
    "Prodigy's JSONL": Format(prodigy.fits, prodigy.read),
    "spaCy's JSON": Format(spacy.fits, spacy.read),
    "doccano's JSONL": Format(doccano.fits, doccano.read),
    "GLiNER's JSON": Format(gliner.fits, gliner.read),
    "Label Studio's JSON-MIN or CSV": Format(label_studio.fits_flat, label_studio.read_flat),
    "fastText's lines": Format(fasttext.fits, fasttext.read),
}


def find_format(first_records: Sequence[Any]) -> str | None:
    return next((name for name, known in FORMATS.items() if known.fits(first_records)), None)


def read_export(format_name: str, file_name: str, export: Export) -> PlacedRows:
    """The readers take a record's shape on trust. One that breaks it is named here."""
    last_place = ""

    def watched_records() -> Iterator[tuple[str, Any]]:
        nonlocal last_place
        for place, record in export.records():
            last_place = place
            yield place, record

    try:
        yield from FORMATS[format_name].read(replace(export, records=watched_records))
    except UserError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        cause = f"no key {error}" if isinstance(error, KeyError) else str(error)[:100]
        raise UserError(f"{file_name}, {last_place}: the file is {format_name}, but this is not ({cause})") from error
