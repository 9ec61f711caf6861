"""Every option of a training run, checked by one parser whether it came as a flag, a recipe key or a keyword."""

import json
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, fields
from enum import Enum
from types import NoneType, UnionType
from typing import Any, NoReturn, Union, get_args, get_origin

from transformers import TrainingArguments
from transformers.hf_argparser import string_to_bool

from headzoo.data.columns import Columns
from headzoo.errors import UserError, as_user_error, suggestion
from headzoo.models.config import check_options, option, option_fields
from headzoo.settings.card_metadata import language_code, license_id
from headzoo.settings.trainer_flags import INAPPLICABLE, check_trainer_flags
from headzoo.tasks.base import Task

MANY = 1 << 40
LATEST = "latest"  # the value of --resume_from_checkpoint when it is given none
PUSHED = {"push_to_hub": (True,)}
LORA = {"lora": (True,), "freeze_encoder": (False,)}
WITHOUT_TRAINER = ("seed", "data_seed", "disable_tqdm")  # the TrainingArguments that any task takes


@dataclass
class DataOptions:
    output_dir: str | None = option(None, "Where the model is saved (default: outputs/TASK).")
    overwrite_output_dir: bool = option(False, "Replace a model that is already there.")
    train_file: list[str] | None = option(None, "Labelled rows: files, or a folder (default: the bundled sample).")
    validation_file: list[str] | None = option(
        None, "Rows that choose the best model (default: held out from training)."
    )
    test_file: list[str] | None = option(None, "Rows that are scored once, at the end.")
    dataset_name: str | None = option(None, "A Hub data set, in place of the files.")
    dataset_config_name: str | None = option(None, "Its configuration, if it has several.")
    validation_fraction: float | None = option(
        None,
        "Share of the training rows to hold out (default: 0.1, less of a large file). 0 for none.",
        within=(0, 0.9),
        only={"validation_file": (None,)},
    )
    group_column: str | None = option(
        None, "Rows with the same value here are held out together. '' for none.", only={"validation_file": (None,)}
    )
    train_fraction: float = option(1.0, "Use this random share of the training file.", within=(1e-9, 1))
    max_train_samples: int | None = option(None, "Use at most this many of its rows, at random.", within=(2, MANY))
    equalize_classes: bool = option(False, "Train on as many rows of each class as the rarest has.")
    extra_majority_rows: int = option(
        0, "Add this many rows of the commonest class.", within=(0, MANY), only={"equalize_classes": (True,)}
    )
    report: bool = option(True, "Write report.html, which quotes some rows, beside the model.")
    push_to_hub: bool = option(False, "Upload the model once it is saved.")
    hub_model_id: str | None = option(None, "The repository (default: the output folder's name).", only=PUSHED)
    hub_private_repo: bool = option(True, "Whether a new repository is private.", only=PUSHED)
    hub_revision: str | None = option(None, "The branch (default: main).", only=PUSHED)
    hub_token: str | None = option(None, "In place of HF_TOKEN or a stored login.", only=PUSHED)
    card_license: str | None = option(None, "For the model card, such as apache-2.0.")
    card_language: list[str] | None = option(None, "For the model card, such as en.")


@dataclass
class RunOptions(DataOptions):
    model_name_or_path: str | None = option(
        None,
        "The encoder, or a trained model to go on from: a Hub id, a folder, or a file of GloVe or word2vec vectors "
        "(default: a small encoder for the language of the rows).",
    )
    keep_old_labels: bool | None = option(
        None,
        "Going on from a trained model, leave its encoder and its old labels' weights as they are (default: if the "
        "rows lack its labels, or are few and add one).",
    )
    allow_unreadable: bool = option(False, "Train even if the tokenizer cannot read much of the text.")
    word_gru_size: int | None = option(None, "On word vectors, the GRU's width (default: 300).", within=(1, 4096))
    max_words: int | None = option(None, "Read this many word vectors (default: 200,000).", within=(1, MANY))
    freeze_encoder: bool = option(False, "Train the head alone, on vectors that are computed once.")
    freeze_embeddings: bool | None = option(
        None,
        "Leave the encoder's token vectors as they are (default: by task).",
        only={"freeze_encoder": (False,), "lora": (False,)},
    )
    freeze_layers: int | None = option(
        None,
        "Leave all up to this layer of the encoder as it is (default: by task).",
        within=(0, MANY),
        only={"freeze_encoder": (False,)},
    )
    lora: bool = option(False, "Train low-rank adapters in place of the encoder.", only={"freeze_encoder": (False,)})
    lora_rank: int = option(16, "Their rank.", within=(1, 4096), only=LORA)
    lora_alpha: int | None = option(
        None, "Their scale times their rank (default: 2 x rank).", within=(1, MANY), only=LORA
    )
    lora_adapter_only: bool = option(False, "Save the adapters and the head, without the encoder.", only=LORA)
    head_learning_rate: float | None = option(
        None, "The head's learning rate; --learning_rate is the encoder's.", within=(0, 10)
    )
    momentum: float | None = option(None, "Of SGD or RMSprop; of Adam and its kin, the first beta.", within=(0, 0.9999))
    head_warmup_epochs: float | None = option(
        None,
        "Epochs of the head alone before the encoder joins in (default: by the task and the rows). 0 for none.",
        within=(0, MANY),
        only={"freeze_encoder": (False,)},
    )
    early_stopping_patience: int | None = option(
        None,
        "Stop after this many validations without a gain (default: 3, given 200 validation rows). 0 for never.",
        within=(0, MANY),
    )


@dataclass
class Settings:
    """A run's options, sorted by who reads them. `model` and `training` hold only what was set."""

    task: Task[Any]
    run: RunOptions
    columns: Columns
    model: dict[str, Any]
    training: dict[str, Any]

    @property
    def seed(self) -> int:
        return self.training.get("seed", TrainingArguments.seed)

    @property
    def data_seed(self) -> int:
        return self.training.get("data_seed", self.seed)


class Parser(ArgumentParser):
    """Raises UserError, and names the nearest flag to a mistyped one."""

    def __init__(self, prog: str, description: str | None = None) -> None:
        super().__init__(prog, description=description, allow_abbrev=False, argument_default=SUPPRESS)

    def error(self, message: str) -> NoReturn:
        raise UserError(message)

    @property
    def names(self) -> set[str]:
        return {action.dest for action in self._actions}

    def add_flag(self, name: str, group: Any = None, **settings: Any) -> None:
        (group or self).add_argument(*dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]), **settings)

    def add_fields(self, title: str, items: Sequence[Field[Any]]) -> None:
        group = self.add_argument_group(title)
        for item in items:
            shown = "" if item.default is None or "only" not in item.metadata else f" Default: {default_of(item)}."
            text = " ".join(item.metadata.get("help", "").split()).replace("%%", "%").replace("%", "%%") + shown
            self.add_flag(
                item.name, group, help=SUPPRESS if item.name in INAPPLICABLE else text, **_argument_type(item)
            )

    def parse_words(self, words: Sequence[str]) -> dict[str, Any]:
        """The options that `words` set, and no defaults."""
        parsed, unknown = self.parse_known_args(words)
        if unknown:
            word = unknown[0].partition("=")[0]
            raise UserError(f"unknown option {word}.{suggestion(word, self._option_string_actions)}")
        return vars(parsed)

    def parse_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Check and convert values as if they had been typed as flags. None means the default."""
        parsed: dict[str, Any] = {}
        for name, value in values.items():
            action = self._option_string_actions.get(f"--{name}")
            if action is None or action.dest == "help":
                raise UserError(f"unknown option {name}.{suggestion(str(name), self.names)}")
            if value is None:
                parsed[action.dest] = None
            elif isinstance(value, list | tuple):
                if action.nargs != "*":
                    raise UserError(f"{name} takes one value, not a list")
                parsed[action.dest] = [self.parse_words([f"--{name}={item}"])[action.dest][0] for item in value]
            else:
                if value is False and "no" in (action.choices or ()):  # YAML reads a bare `no` as false
                    value = "no"
                word = json.dumps(value) if isinstance(value, dict) else getattr(value, "value", value)
                parsed |= self.parse_words([f"--{name}={word}"])
        return parsed


def default_of(item: Field[Any]) -> Any:
    return item.default_factory() if callable(item.default_factory) else item.default


def _argument_type(item: Field[Any]) -> dict[str, Any]:
    union = get_origin(item.type) in (Union, UnionType)
    kinds = [kind for kind in (get_args(item.type) if union else [item.type]) if kind is not NoneType]
    for kind in kinds:
        if get_origin(kind) is list and get_args(kind)[0] in (int, str):
            action = "extend" if item.name.endswith("_file") else "store"  # a repeated flag must not lose a file
            return {"nargs": "*", "type": get_args(kind)[0], "metavar": "X", "action": action}
        if isinstance(kind, type) and issubclass(kind, Enum) and "debug" not in item.name:
            return {"choices": [member.value for member in kind], "metavar": "NAME"}
    if item.name == "resume_from_checkpoint":
        return {"nargs": "?", "const": LATEST, "metavar": "DIR"}
    if kinds == [bool]:
        return {"nargs": "?", "const": True, "type": string_to_bool, "metavar": "BOOL"}
    if kinds in ([int], [float]):
        return {"type": kinds[0], "metavar": "N"}
    choices = item.metadata.get("choices")
    return {"choices": choices} if choices else {"metavar": "X"}


def _option_groups(task: Task[Any]) -> dict[str, list[Field[Any]]]:
    groups = {
        "run": option_fields(RunOptions if task.has_encoder else DataOptions),
        "columns": option_fields(task.columns_class),
        "model": option_fields(task.model_class.config_class),
    }
    own = {item.name for items in groups.values() for item in items}
    training = [item for item in fields(TrainingArguments) if item.init and item.name not in own]
    return groups | {"training": [item for item in training if task.has_encoder or item.name in WITHOUT_TRAINER]}


def train_parser(task: Task[Any]) -> Parser:
    parser = Parser(f"headzoo train {task.name}", "The training options are transformers' TrainingArguments.")
    for title, items in _option_groups(task).items():
        parser.add_fields(f"{title} options", items)
    return parser


def unmet_condition(item: Field[Any], values: Mapping[str, Any]) -> str | None:
    """The other option, if any, whose value makes this one inapplicable."""
    return next((name for name, allowed in item.metadata.get("only", {}).items() if values[name] not in allowed), None)


def make_settings(task: Task[Any], recipe: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    """Both mappings hold parsed values. A recipe's key that an override makes inapplicable is dropped."""
    groups = _option_groups(task)
    items = {item.name: item for group in groups.values() for item in group}
    defaults = {name: default_of(item) for name, item in items.items()}
    values = {name: value for name, value in {**recipe, **overrides}.items() if value is not None}
    for name in list(values):
        if other := unmet_condition(items[name], defaults | values):
            if name in overrides or other not in overrides:
                raise UserError(f"--{name} does not apply with --{other} {(defaults | values)[other]}")
            del values[name]

    chosen = {title: {i.name: values[i.name] for i in group if i.name in values} for title, group in groups.items()}
    run = RunOptions(**chosen["run"])
    model, training = chosen["model"], chosen["training"]
    check_trainer_flags(training, task.name, run.freeze_encoder)
    run.card_license = run.card_license and license_id(run.card_license)
    run.card_language = run.card_language and [language_code(name) for name in run.card_language]
    if "bf16" in training:
        if model.get("precision") == ("fp32" if training["bf16"] else "bf16"):
            raise UserError("--bf16 contradicts --precision")
        if not training["bf16"]:
            model["precision"] = "fp32"
    if run.freeze_encoder and "learning_rate" in training:  # the head is all that learns, so the rate is meant for it
        rate = training.pop("learning_rate")
        if "head_learning_rate" in overrides and "learning_rate" in overrides:
            raise UserError("--learning_rate does not apply: the encoder is frozen and the head has its own rate")
        if run.head_learning_rate is None or "learning_rate" in overrides:
            run.head_learning_rate = rate
    with as_user_error():
        check_options(run)
        check_options(columns := task.columns_class(**chosen["columns"]))
        task.model_class.config_class(**model)
    return Settings(task, run, columns, model, training)
