"""Reading a saved model's config.json, without torch."""

import json
import os
from pathlib import Path

from headzoo.data.files import file_type
from headzoo.errors import UserError, first_line
from headzoo.models.specs.base import ModelSpec
from headzoo.settings.run_settings import Settings
from headzoo.tasks import BY_MODEL_TYPE

VECTOR_TYPES = (".txt", ".vec", ".bin")


class ForeignModelError(UserError):
    """What was named is not, or cannot be seen to be, a model that headzoo trained."""


def stored_spec(name_or_path: str | os.PathLike[str]) -> ModelSpec:
    """Of a folder or a Hub id."""
    problem, file = f"cannot load the model {name_or_path}", Path(name_or_path, "config.json")
    if file.parent.is_dir() and not file.exists():
        raise ForeignModelError(f"{name_or_path} is not a model folder: it has no config.json")
    try:
        if not file.exists():
            from huggingface_hub import hf_hub_download  # slow to import

            file = Path(hf_hub_download(str(name_or_path), file.name))
        values = json.loads(file.read_bytes())
        model_type = values.get("model_type")
    except Exception as error:  # the errors of the network client share no other base
        raise ForeignModelError(f"{problem}: {first_line(error)}") from error
    if model_type not in BY_MODEL_TYPE:
        raise ForeignModelError(f"{problem}: it is a {model_type} model, not one trained by headzoo")
    try:
        return BY_MODEL_TYPE[model_type].spec_class.of(values)
    except (ValueError, TypeError) as error:
        raise UserError(f"{problem}: {error}") from error


def spec_to_go_on_from(settings: Settings) -> ModelSpec | None:
    """That of the trained model which is named as the encoder, if it has the same task."""
    name = settings.run.model_name_or_path
    if name is None or is_vector_file(name):
        return None
    try:
        return spec if isinstance(spec := stored_spec(name), settings.task.spec_class) else None
    except ForeignModelError:
        return None


def is_vector_file(name: str) -> bool:
    file = Path(name).expanduser()
    return not file.is_dir() and (file.is_file() or file_type(file) in VECTOR_TYPES)
