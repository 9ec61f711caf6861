"""The error for a user's mistake, and helpers for wording it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input or options. The command prints the message alone and exits with status 2."""


@contextmanager
def as_user_error() -> Iterator[None]:
    """Models and options refuse a value with a ValueError, since they know nothing of the command."""
    try:
        yield
    except ValueError as error:
        raise UserError(str(error)) from error


def suggestion(word: str, candidates: Iterable[str]) -> str:
    nearest = get_close_matches(word, list(candidates), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def write_errors(place: object, *kinds: type[Exception]) -> Iterator[None]:
    """One line for a full disk and the like. `kinds` are how the libraries that write inside report one."""
    failures: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except UserError:
        raise
    except failures as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        if "inline_container" in cause or "iostream error" in cause:  # how torch.save says it, by version
            cause = "only a part of it was written. Is the disk full?"
        raise UserError(f"cannot write {place}: {cause}") from error
