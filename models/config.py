"""The configuration that every task's model shares, and the way to declare an option."""

from collections.abc import Collection
from dataclasses import Field, field, fields
from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from .heads.pooling import POOLINGS

FORMAT_VERSION = 2
MIN_WORD_ROWS = 3  # nothing is fitted for a word that fewer distinct training rows have, since it would show them
PIPELINE_TASK = "headzoo"
TOKEN_DROPOUT_HELP = "Share of a long text's tokens that each training step leaves out; short texts lose fewer."
TOKEN_SPAN_HELP = "Token dropout leaves out runs of this many tokens."


def option(
    default: Any,
    help: str,
    *,
    choices: Collection[str] | None = None,
    within: tuple[float, float] | None = None,
    only: dict[str, tuple[Any, ...]] | None = None,
) -> Any:
    """A dataclass field that is also a command-line flag and a recipe key.

    `choices` and the inclusive bounds `within` hold for a value, or for each of a list. `only` names the values that
    other options must have for this one to apply.
    """
    metadata = {"help": help, "choices": choices, "within": within, "only": only or {}}
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def option_fields(owner: Any) -> list[Field[Any]]:
    return [item for item in fields(owner) if "only" in item.metadata]


def check_options(options: Any) -> None:
    """Raise ValueError if a field of this dataclass is outside its choices or bounds."""
    for item in option_fields(options):
        value, choices, within = getattr(options, item.name), item.metadata["choices"], item.metadata["within"]
        if value is None:
            continue
        values = value if isinstance(value, list) else [value]
        if choices and (not values or any(x not in choices for x in values)):
            raise ValueError(f"{item.name} must be one of {', '.join(choices)}, not {value!r}")
        if within and not all(within[0] <= x <= within[1] for x in values):
            raise ValueError(f"{item.name} must be from {within[0]} to {within[1]}, not {value}")


class InstalledPipelines(dict[str, Any]):
    """`pipeline` takes its task from these keys, and demands `trust_remote_code` if that task is `in` them.

    Where headzoo is installed it is not, so the registered class runs, and none of the repository's code.
    """

    def __contains__(self, task: object) -> bool:
        return __package__ != "headzoo.models" and super().__contains__(task)


class PredictorConfig(PreTrainedConfig):
    format_version: int = FORMAT_VERSION
    columns: dict[str, Any] | None = None  # how the training file was read; `evaluate` and `predict` start from it
    card: dict[str, Any] | None = None  # what the model card says of the training run

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"the model has format version {self.format_version}, and this headzoo reads up to "
                f"{FORMAT_VERSION}: upgrade headzoo"
            )
        check_options(self)
        super().__post_init__(**kwargs)
        self.custom_pipelines = InstalledPipelines(kwargs.get("custom_pipelines") or {PIPELINE_TASK: {}})


class HeadzooConfig(PredictorConfig):
    """An encoder's configuration, as `text_config`, and how to run it."""

    sub_configs_defaults: ClassVar = {"text_config": SubConfigSpec(config_class=AutoConfig, model_type="bert")}

    text_config: Any = None
    encoder_source: dict[str, Any] | None = None  # where the encoder is not among the weights; see `load_detached`
    memory_sizes: list[int] | None = None  # the groups and the directions of the head's `Memory`, once it has one
    max_seq_length: int | None = option(
        None, "Tokens read of each text (default: 256, or the encoder's limit if lower).", within=(3, 1 << 20)
    )
    pooling: str = option(
        "mean", "How token states become one vector, unless the encoder has its own way.", choices=POOLINGS
    )
    text_prefix: str = option("", "Put before each text, such as 'query: ' (default: the encoder's own, if any).")
    precision: str = option(
        "auto", "The encoder's arithmetic; auto is bf16 where the hardware has it.", choices=("auto", "fp32", "bf16")
    )
    padding_free: bool = option(True, "Run the encoder on real tokens only, if its family allows.")
    token_dropout: float = option(0.0, TOKEN_DROPOUT_HELP, within=(0, 0.9))
    token_dropout_span: int = option(1, TOKEN_SPAN_HELP, within=(1, 1024))
    hidden_dropout: float = option(0.0, "Dropout on the encoder's hidden states.", within=(0, 1))
    attention_dropout: float = option(0.0, "Dropout on the encoder's attention weights.", within=(0, 1))
