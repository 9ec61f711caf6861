"""Opening the user's files, packed or not, with errors that name them."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pyarrow import ArrowException

from headzoo.errors import UserError, first_line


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
    with opened(path, "rt", encoding="utf-8-sig", newline=newline) as file:
        yield from file
