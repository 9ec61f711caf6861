"""Checking and converting an option's value, whether it came as a word of a command, a recipe key or a keyword."""

import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field
from enum import Enum
from numbers import Real
from types import UnionType
from typing import Any, NoReturn, get_args, get_origin

from headzoo.data.files import check_exists
from headzoo.errors import UserError, suggestion
from headzoo.models.specs.options import option_fields

OptionValue = bool | float | str | os.PathLike[str] | Enum | Sequence[object] | Mapping[str, object] | None
TRUE_WORDS, FALSE_WORDS = ("yes", "true", "t", "y", "1"), ("no", "false", "f", "n", "0")


@dataclass(frozen=True)
class Flag:
    name: str
    kinds: Sequence[str]  # of bool, int, float and str; a value becomes the first. With bool, it needs no value
    is_list: bool = False
    choices: Sequence[str] = ()
    default: Any = None
    help: str = ""
    only: Mapping[str, tuple[object, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, item: Field[Any]) -> "Flag":
        """From a field that was declared with `option`."""
        kinds: Any = get_args(item.type) if isinstance(item.type, UnionType) else [item.type]
        is_list = get_origin(kinds[0]) is list
        names = [kind.__name__ for kind in (get_args(kinds[0]) if is_list else kinds)]
        default = item.default_factory() if callable(item.default_factory) else item.default
        text = item.metadata["help"] + ("" if default is None else f" Default: {default}.")
        return cls(item.name, names, is_list, item.metadata["choices"] or (), default, text, item.metadata["only"])

    def convert(self, value: Any) -> Any:
        """One value, or one item of a list."""
        value, kind = value.value if isinstance(value, Enum) else value, self.kinds[0]
        if value is False and "no" in self.choices:  # YAML reads a bare `no` as false
            return "no"
        try:
            converted = CONVERTERS[kind](value)
        except (ValueError, TypeError, OverflowError):
            raise ArgumentTypeError(f"invalid {kind} value: {value!r}") from None
        if self.choices and converted not in self.choices:
            raise ArgumentTypeError(f"invalid choice: {value!r} (choose from {', '.join(self.choices)})")
        return converted

    def unmet_condition(self, values: Mapping[str, Any]) -> str | None:
        """The other option, if any, whose value makes this one inapplicable."""
        return next((name for name, allowed in self.only.items() if values[name] not in allowed), None)


def _to_bool(value: Any) -> bool:
    word = value.lower() if isinstance(value, str) else value
    if word not in (*TRUE_WORDS, *FALSE_WORDS, True, False):
        raise ValueError
    return word in (*TRUE_WORDS, True)


def _to_int(value: Any) -> int:
    if isinstance(value, bool) or (isinstance(value, Real) and value % 1):
        raise ValueError
    return int(value)


def _to_text(value: Any) -> Any:
    """Some of the Trainer's options take a dict as well as its JSON."""
    return value if isinstance(value, dict) else str(value)


CONVERTERS: Mapping[str, Any] = {"bool": _to_bool, "int": _to_int, "float": float, "str": _to_text}


def flags_of(*owners: Any) -> dict[str, Flag]:
    """The options of these dataclasses, by name."""
    return {item.name: Flag.of(item) for owner in owners for item in option_fields(owner)}


def convert_values(flags: Mapping[str, Flag], values: Mapping[str, OptionValue]) -> dict[str, Any]:
    """Keywords or a recipe's keys -> what the same flags would give. None stays, and means the default."""
    converted: dict[str, Any] = {}
    for name, value in values.items():
        if (flag := flags.get(str(name).replace("-", "_"))) is None:
            raise UserError(f"unknown option {name}.{suggestion(str(name), flags)}")
        if isinstance(value, list | tuple) and not flag.is_list:
            raise UserError(f"{name} takes one value, not a list")
        try:
            if value is not None and flag.is_list:
                converted[flag.name] = list(map(flag.convert, value if isinstance(value, list | tuple) else [value]))
            else:
                converted[flag.name] = None if value is None else flag.convert(value)
        except ArgumentTypeError as error:
            raise UserError(f"argument --{flag.name}: {error}") from error
    return converted


class Parser(ArgumentParser):
    """Raises UserError, and names the nearest flag to a mistyped one."""

    def __init__(self, prog: str, description: str | None = None) -> None:
        super().__init__(prog, description=description, allow_abbrev=False, argument_default=SUPPRESS)
        self.flag_names: list[str] = []

    def error(self, message: str) -> NoReturn:
        raise UserError(message)

    def add_flag(self, name: str, group: Any = None, **settings: Any) -> None:
        self.flag_names.append(f"--{name}")
        (group or self).add_argument(*dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]), **settings)

    def add_flags(self, title: str, flags: Iterable[Flag]) -> None:
        """A flag without help is not listed."""
        group = self.add_argument_group(title)
        for flag in flags:
            shown = "{" + ",".join(flag.choices) + "}" if 0 < len(flag.choices) < 8 else flag.kinds[0].upper()
            settings = {"type": flag.convert, "metavar": shown, "help": flag.help.replace("%", "%%") or SUPPRESS}
            if flag.is_list:  # a repeated flag must not lose a file
                settings |= {"nargs": "*", "action": "extend" if flag.name.endswith("_file") else "store"}
            elif "bool" in flag.kinds:
                settings |= {"nargs": "?", "const": "true"}
            self.add_flag(flag.name, group, **settings)

    def parse_words(self, words: Sequence[str]) -> dict[str, Any]:
        """The options that `words` set, and no defaults. The files that they name to read must exist."""
        parsed, unknown = self.parse_known_args(words)
        if unknown:
            word = unknown[0].partition("=")[0]
            raise UserError(f"unknown option {word}.{suggestion(word, self.flag_names)}")
        for name, value in vars(parsed).items():
            if name.endswith("_file") and not name.endswith("output_file"):
                for file in {*(value if isinstance(value, list) else [value])} - {"-"}:
                    check_exists(file)
        return vars(parsed)
