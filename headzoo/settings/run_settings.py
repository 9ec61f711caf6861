"""Every option of a training run, checked, and sorted by who reads it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from headzoo.data.columns import Columns
from headzoo.errors import UserError, as_user_error
from headzoo.models.specs.options import check_options
from headzoo.settings.card_metadata import language_code, license_id
from headzoo.settings.flags import Flag, Parser, flags_of
from headzoo.settings.options import DataOptions, RunOptions
from headzoo.settings.trainer_flags import DEFAULT_SEED, TRAINER_FLAGS, check_trainer_flags, trainer_help
from headzoo.tasks.base import Task

WITHOUT_TRAINER = ("seed", "data_seed", "disable_tqdm")  # the TrainingArguments that any task takes


@dataclass(frozen=True)
class Settings:
    """`model` and `training` hold only what was set."""

    task: Task
    run: RunOptions
    columns: Columns
    model: Mapping[str, Any]
    training: Mapping[str, Any]

    @property
    def seed(self) -> int:
        return self.training.get("seed", DEFAULT_SEED)

    @property
    def data_seed(self) -> int:
        return self.training.get("data_seed", self.seed)


def _flag_groups(task: Task) -> dict[str, dict[str, Flag]]:
    groups = {
        "run": flags_of(RunOptions if task.has_encoder else DataOptions),
        "columns": flags_of(task.reader.columns_class),
        "model": flags_of(task.spec_class),
    }
    own = {name for flags in groups.values() for name in flags}
    names = TRAINER_FLAGS if task.has_encoder else WITHOUT_TRAINER
    return groups | {"training": {name: TRAINER_FLAGS[name] for name in names if name not in own}}


def train_flags(task: Task) -> dict[str, Flag]:
    return {name: flag for flags in _flag_groups(task).values() for name, flag in flags.items()}


def train_parser(task: Task, with_help: bool = False) -> Parser:
    """`with_help` lists the Trainer's flags in `--help`, which takes seconds."""
    parser = Parser(f"headzoo train {task.name}", "The training options are transformers' TrainingArguments.")
    texts = trainer_help() if with_help else {}
    for title, flags in _flag_groups(task).items():
        helped = (replace(flag, help=flag.help or texts.get(name, "")) for name, flag in flags.items())
        parser.add_flags(f"{title} options", helped)
    return parser


def make_settings(task: Task, recipe: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    """Both mappings hold converted values. A recipe's key that an override makes inapplicable is dropped."""
    flags = train_flags(task)
    defaults = {name: flag.default for name, flag in flags.items()}
    values = {name: value for name, value in {**recipe, **overrides}.items() if value is not None}
    for name in list(values):
        if other := flags[name].unmet_condition(defaults | values):
            if name in overrides or other not in overrides:
                raise UserError(f"--{name} does not apply with --{other} {(defaults | values)[other]}")
            del values[name]

    run, columns, model, training = (
        {name: values[name] for name in group if name in values} for group in _flag_groups(task).values()
    )
    check_trainer_flags(training, task.name, run.get("freeze_encoder", False))
    if run.get("card_license"):
        run["card_license"] = license_id(run["card_license"])
    if run.get("card_language"):
        run["card_language"] = list(map(language_code, run["card_language"]))
    if "bf16" in training:
        if model.get("precision") == ("fp32" if training["bf16"] else "bf16"):
            raise UserError("--bf16 contradicts --precision")
        if not training["bf16"]:
            model["precision"] = "fp32"
    if (
        run.get("freeze_encoder") and "learning_rate" in training
    ):  # the head is all that learns, so the rate is meant for it
        rate = training.pop("learning_rate")
        if "head_learning_rate" in overrides and "learning_rate" in overrides:
            raise UserError("--learning_rate does not apply: the encoder is frozen and the head has its own rate")
        if "head_learning_rate" not in run or "learning_rate" in overrides:
            run["head_learning_rate"] = rate
    with as_user_error():
        settings = Settings(task, RunOptions(**run), task.reader.columns_class(**columns), model, training)
        check_options(settings.run)
        check_options(settings.columns)
        task.spec_class.of(model)
    return settings


def with_rows(settings: Settings, task: Task, columns: Columns) -> Settings:
    """`task` and `columns` are as the rows have settled them, which can make an option of the model inapplicable."""
    flags = train_flags(task)
    values = {name: flag.default for name, flag in flags.items()} | asdict(columns) | dict(settings.model)
    for name in settings.model:
        if name in flags and (other := flags[name].unmet_condition(values)):
            raise UserError(f"--{name} does not apply to these rows, which call for --{other} {values[other]}")
    return replace(settings, task=task, columns=columns)


def stored_columns(task: Task, stored: Mapping[str, Any] | None, changes: Mapping[str, Any]) -> Columns:
    """How to read a table for a trained model: as its config remembers, but for the converted `changes`."""
    changed = {name: value for name, value in changes.items() if value is not None}
    with as_user_error():
        check_options(columns := task.reader.columns_class(**{**(stored or {}), **changed}))
    return columns
