"""Recipes: flat YAML files whose keys are the flags of `headzoo train`, plus `task`."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from headzoo.errors import UserError, suggestion
from headzoo.hub_configs import BUNDLED
from headzoo.models.specs.base import ModelSpec
from headzoo.models.specs.options import option_values
from headzoo.settings.flags import convert_values
from headzoo.settings.run_settings import Settings, train_flags
from headzoo.tasks import TASKS
from headzoo.tasks.base import Task

# These belong to one run. Saved, they would make the next run overwrite or resume that one, or leak a token.
NOT_SAVED = (
    *("output_dir", "overwrite_output_dir", "resume_from_checkpoint"),
    *("push_to_hub", "hub_model_id", "hub_private_repo", "hub_revision", "hub_token"),
)


def load_recipe(name: str | os.PathLike[str]) -> tuple[Task, dict[str, Any]]:
    """The task and the parsed options of a bundled recipe, by name, or of a YAML file."""
    path = BUNDLED.get(str(name), Path(name))
    if path.suffix.lower() not in (".yaml", ".yml"):
        known = ", ".join(BUNDLED)
        raise UserError(f"unknown task or recipe {name}.{suggestion(str(name), BUNDLED)} Give {known} or a .yaml file.")
    try:
        values = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict) or str(values.get("task")) not in TASKS:
        raise UserError(f"{path}: a recipe needs a line `task: NAME`, with one of: {', '.join(TASKS)}")
    task = TASKS[values.pop("task")]
    try:
        return task, convert_values(train_flags(task), values)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def recipe_of(settings: Settings, spec: ModelSpec) -> dict[str, Any]:
    """What repeats a run: every option that applied. `spec` is the model's, whose encoder settled its lengths."""
    values = asdict(settings.run) | asdict(settings.columns) | (spec.columns or {})
    values |= {**settings.training, "seed": settings.seed} | option_values(spec)
    flags = {name: flag for name, flag in train_flags(settings.task).items() if name not in NOT_SAVED}
    applied = [name for name in values if name in flags and not flags[name].unmet_condition(values)]
    return {"task": settings.task.name} | {name: values[name] for name in applied if values[name] is not None}


def recipe_text(values: Mapping[str, Any]) -> str:
    return "# headzoo train recipe.yaml --output_dir DIR\n" + yaml.safe_dump(
        values, sort_keys=False, allow_unicode=True
    )
