"""Opening the user's files, packed or not, with errors that name them."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import chardet
from pyarrow import ArrowException

from headzoo.errors import UserError, first_line

SAMPLE_BYTES = 1 << 17
# Given more to choose from, chardet takes a short Latin-1 file for Chinese or Cyrillic.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
# Nearly any bytes decode as Windows-1252. These mean another script, or damaged UTF-8, and must be refused.
NOT_WESTERN = re.compile(rb"[\xc0-\xff][\x80-\xff]{3}|\xc3[\xa1-\xbf]|\xe2\x80")


def file_type(path: Path) -> str:
    """The suffix in lower case, looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path, mode: str, **options: str | None) -> Iterator[IO[Any]]:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, mode, **options) as file:
            yield file
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20]
        raise UserError(f"{path}: not UTF-8 text, near {near!r}. Save the file as UTF-8.") from error
    except (OSError, EOFError, zlib.error, ArrowException) as error:
        raise UserError(f"{path}: cannot be read: {first_line(error)}") from error


def read_lines(path: Path, newline: str | None = None) -> Iterator[str]:
    with opened(path, "rt", encoding=_encoding(path), newline=newline) as file:
        yield from file


def _encoding(path: Path) -> str:
    """ASCII says nothing about an encoding, so chardet gets the first stretch that has more."""
    with opened(path, "rb") as file:
        sample = next((block for block in iter(partial(file.read, SAMPLE_BYTES), b"") if not block.isascii()), b"")
    found = chardet.detect(sample, include_encodings=ENCODINGS, no_match_encoding=None, compat_names=False)["encoding"]
    return "utf-8" if found is None or (found == "cp1252" and NOT_WESTERN.search(sample)) else found
