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

from pyarrow import ArrowException

from headzoo.data.encodings import check_encoding, choose_encoding
from headzoo.errors import UserError, first_line, suggestion

MAX_LINE = 1 << 24
ANY_UNPACKED_BYTES, MAX_PACKING_RATIO = 1 << 28, 200  # text packs about 4 to 1
BLOCK_BYTES, SAMPLE_BYTES = 1 << 16, 1 << 12
BEYOND_ASCII = re.compile(rb"[\0-\x7f]{0,30}(?:[\x80-\xff]+[\0-\x7f]{0,30})+")  # with the words around it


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
    except (OSError, EOFError, zlib.error, ArrowException) as error:
        raise UserError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or first_line(error)}") from error


@contextmanager
def _decoded(path: Path, asked: str | None, newline: str | None) -> Iterator[io.TextIOWrapper]:
    with opened(path) as file:
        status = path.stat()
        encoding = _encoding(path, asked, (status.st_mtime_ns, status.st_size))
        try:
            yield io.TextIOWrapper(file, encoding, newline=newline)
        except UnicodeError as error:
            name = encoding.upper().removesuffix("-SIG")
            advice = "Give its encoding with --encoding, or save it as UTF-8."
            raise UserError(f"{path}: not {name} text{_where(error)}. {advice}") from error


def _where(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return f", near {error.object[max(0, error.start - 20) : error.end + 20]!r}"


def read_lines(path: Path, encoding: str | None, newline: str | None = None) -> Iterator[str]:
    with _decoded(path, encoding, newline) as text:
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise UserError(f"{path}, line {number}: the line is longer than {MAX_LINE:,} characters")
            yield line


def read_text(path: Path, encoding: str | None, limit: int, newline: str | None = None, *, whole: bool = True) -> str:
    """All of a file that has at most `limit` characters or, if not `whole`, the start of any file."""
    with _decoded(path, encoding, newline) as file:
        text = file.read(limit + 1)
    if whole and len(text) > limit:
        raise UserError(f"{path}: it is read whole, so it may have at most {limit:,} characters")
    return text


def has_utf8_mark(path: Path) -> bool:
    with opened(path) as file:
        return file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8


@lru_cache(maxsize=256)
def _encoding(path: Path, asked: str | None, version: object) -> str:
    """ASCII says nothing about an encoding, so the sample is the first passages that have more."""
    if asked is not None:
        check_encoding(asked)
    with opened(path) as file:
        stretch = next((block for block in iter(partial(file.read, BLOCK_BYTES), b"") if not block.isascii()), b"")
        stretch += file.read(BLOCK_BYTES)
    passages = [stretch] if b"\0" in stretch else dict.fromkeys(BEYOND_ASCII.findall(stretch))  # UTF-16 stays whole
    return choose_encoding(str(path), b"".join(passages)[:SAMPLE_BYTES], asked)


def check_exists(name: str) -> None:
    if not (path := Path(name).expanduser()).exists():
        nearby = (str(other) for other in path.parent.glob("*"))
        raise UserError(f"{path}: no such file.{suggestion(str(path), nearby)}")
