"""Recipes: flat YAML files whose keys are the flags of `headzoo train`, plus `task`."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from headzoo.errors import UserError, suggestion
from headzoo.hub_configs import BUNDLED
from headzoo.models.config import PredictorConfig, option_fields
from headzoo.settings.options import Settings, train_parser, unmet_condition
from headzoo.tasks import TASKS
from headzoo.tasks.base import Task

# These belong to one run. Saved, they would make the next run overwrite or resume that one, or leak a token.
NOT_SAVED = (
    *("output_dir", "overwrite_output_dir", "resume_from_checkpoint"),
    *("push_to_hub", "hub_model_id", "hub_private_repo", "hub_revision", "hub_token"),
)


def load_recipe(name: str | os.PathLike[str]) -> tuple[Task[Any], dict[str, Any]]:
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
        return task, train_parser(task).parse_values(values)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def resolved_recipe(settings: Settings, config: PredictorConfig, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """What repeats a run: every option that applied, with the defaults `chosen` for its data spelt out."""
    values = asdict(settings.run) | asdict(settings.columns) | (config.columns or {}) | dict(chosen)
    values |= {item.name: getattr(config, item.name) for item in option_fields(config)}
    unused = {
        item.name for item in [*option_fields(config), *option_fields(settings.run)] if unmet_condition(item, values)
    }
    saved = train_parser(settings.task).names - {*unused, *NOT_SAVED}
    kept = {name: value for name, value in values.items() if value is not None and name in saved}
    return {"task": settings.task.name, **kept}


def recipe_text(values: Mapping[str, Any]) -> str:
    return "# headzoo train recipe.yaml --output_dir DIR\n" + yaml.safe_dump(
        values, sort_keys=False, allow_unicode=True
    )
