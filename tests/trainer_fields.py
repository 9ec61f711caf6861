"""The table of TrainingArguments' fields that headzoo parses flags with. Run this file to write it anew."""

import json
from dataclasses import fields
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Union, get_args, get_origin

from transformers import TrainingArguments

FILE = Path(__file__).parent.parent / "headzoo" / "settings" / "trainer_flags.json"


def traits(item):
    kinds = get_args(item.type) if get_origin(item.type) in (Union, UnionType) else [item.type]
    kinds = [kind for kind in kinds if kind is not NoneType]
    default = getattr(item.default, "value", item.default)
    found = {"kinds": ["str"]} | ({"default": default} if isinstance(default, bool | int | float | str) else {})
    for kind in kinds:
        if get_origin(kind) is list and get_args(kind)[0] in (int, str):
            return found | {"kinds": [get_args(kind)[0].__name__], "is_list": True}
        if isinstance(kind, type) and issubclass(kind, Enum) and item.name != "debug":
            return found | {"choices": [member.value for member in kind]}
    if kinds in ([bool], [int], [float]):
        return found | {"kinds": [kinds[0].__name__]}
    return found | ({"choices": list(item.metadata["choices"])} if "choices" in item.metadata else {})


def table():
    lines = [f'  "{item.name}": {json.dumps(traits(item))}' for item in fields(TrainingArguments) if item.init]
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    FILE.write_text(table())
