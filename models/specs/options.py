"""Declaring an option once, as a dataclass field that is also a flag, a recipe key and a keyword."""

import math
from collections.abc import Collection, Mapping
from dataclasses import Field, field, fields
from typing import Any

NO_LIMIT = math.inf
ABOVE_ZERO = 1e-9


def option(
    default: Any,
    help: str,
    *,
    choices: Collection[str] | None = None,
    within: tuple[float, float] | None = None,
    only: Mapping[str, tuple[object, ...]] | None = None,
) -> Any:
    """A field of a dataclass.

    Args:
        default: Its value where none is given.
        help: What `--help` says of it.
        choices: The values that it, or each item of its list, may have.
        within: Inclusive bounds for the same.
        only: The values that other options must have for this one to apply.
    """
    metadata = {"help": help, "choices": choices, "within": within, "only": only or {}}
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def option_fields(owner: Any) -> list[Field[Any]]:
    return [item for item in fields(owner) if "only" in item.metadata]


def option_values(owner: object) -> dict[str, Any]:
    return {item.name: getattr(owner, item.name) for item in option_fields(owner)}


def check_options(options: object) -> None:
    """Raise ValueError if a field of this dataclass is outside its choices or bounds."""
    for item in option_fields(options):
        value, choices, within = getattr(options, item.name), item.metadata["choices"], item.metadata["within"]
        if value is None:
            continue
        values = value if isinstance(value, list) else [value]
        if choices and (not values or any(x not in choices for x in values)):
            raise ValueError(f"{item.name} must be one of {', '.join(choices)}, not {value!r}")
        if within and not all(within[0] <= x <= within[1] and x < NO_LIMIT for x in values):
            raise ValueError(f"{item.name} must be {_range_in_words(*within)}, not {value}")


def _range_in_words(low: float, high: float) -> str:
    if low == ABOVE_ZERO:
        return f"above 0 and at most {high}"
    return f"at least {low}" if high == NO_LIMIT else f"from {low} to {high}"
