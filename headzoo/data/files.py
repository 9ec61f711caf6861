"""Opening the user's files, packed or not, with errors that name them."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import chardet
from pyarrow import ArrowException

from headzoo.errors import UserError, first_line, suggestion

MAX_LINE = 1 << 24
ANY_UNPACKED_BYTES, MAX_PACKING_RATIO = 1 << 28, 200  # text packs about 4 to 1
SAMPLE_BYTES = 1 << 16
# Given more to choose from, chardet takes a short Latin-1 file for Chinese or Cyrillic.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
# Nearly any bytes decode as Windows-1252. These mean another script, or damaged UTF-8, and must be refused.
NOT_WESTERN = re.compile(rb"[\xc0-\xff][\x80-\xff]{3}|\xc3[\xa1-\xbf]|\xe2\x80")


def file_type(path: Path) -> str:
    """The suffix in lower case, looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_unpacked(path: Path, size: int) -> None:
    if size > max(ANY_UNPACKED_BYTES, MAX_PACKING_RATIO * path.stat().st_size):
        raise UserError(f"{path}: it unpacks to over {MAX_PACKING_RATIO} times its size, which no real data does")


class _Unpacking(gzip.GzipFile):
    def read(self, size: int | None = -1) -> bytes:
        check_unpacked(Path(self.name), self.tell())
        return super().read(size)

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """For reading bytes."""
    try:
        with _Unpacking(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20]
        raise UserError(f"{path}: not UTF-8 text, near {near!r}. Save the file as UTF-8.") from error
    except (OSError, EOFError, zlib.error, ArrowException) as error:
        raise UserError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or first_line(error)}") from error


def read_lines(path: Path, encoding: str | None, newline: str | None = None) -> Iterator[str]:
    with opened(path) as file:
        text = io.TextIOWrapper(file, encoding or _encoding(path), newline=newline)
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise UserError(f"{path}, line {number}: the line is longer than {MAX_LINE:,} characters")
            yield line


def read_text(path: Path, encoding: str | None, limit: int, newline: str | None = None, *, whole: bool = True) -> str:
    """All of a file that has at most `limit` characters or, if not `whole`, the start of any file."""
    with opened(path) as file:
        text = io.TextIOWrapper(file, encoding or _encoding(path), newline=newline).read(limit + 1)
    if whole and len(text) > limit:
        raise UserError(f"{path}: it is read whole, so it may have at most {limit:,} characters")
    return text


def has_utf8_mark(path: Path) -> bool:
    with opened(path) as file:
        return file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8


def _encoding(path: Path) -> str:
    status = path.stat()
    return _detect(path, (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=16)
def _detect(path: Path, version: object) -> str:
    """ASCII says nothing about an encoding, so chardet gets the first stretch that has more."""
    with opened(path) as file:
        sample = next((block for block in iter(partial(file.read, SAMPLE_BYTES), b"") if not block.isascii()), b"")
        sample += file.read(SAMPLE_BYTES)
    found = chardet.detect(sample, include_encodings=ENCODINGS, no_match_encoding=None, compat_names=False)["encoding"]
    return "utf-8-sig" if found is None or (found == "cp1252" and NOT_WESTERN.search(sample)) else found


def check_exists(name: str) -> None:
    if not (path := Path(name).expanduser()).exists():
        nearby = (str(other) for other in path.parent.glob("*"))
        raise UserError(f"{path}: no such file.{suggestion(str(path), nearby)}")
