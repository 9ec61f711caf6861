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
