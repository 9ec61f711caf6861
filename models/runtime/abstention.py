"""How many answers the user asks for, and how sure they must be."""

from typing import Any


def check_top_k(top_k: int | None) -> None:
    if top_k is not None and top_k < 1:
        raise ValueError(f"top_k must be at least 1, not {top_k}")


def check_precision(min_precision: float | None) -> None:
    if min_precision is not None and not 0 < min_precision <= 1:
        raise ValueError(f"min_precision must be above 0 and at most 1, not {min_precision}")


def flagged(answers: list[dict[str, Any]], min_precision: float | None) -> list[dict[str, Any]]:
    """Scores are calibrated, so answers that score at least this are right at least this often."""
    check_precision(min_precision)
    return answers if min_precision is None else [each | {"unsure": each["score"] < min_precision} for each in answers]
