"""The fields that models share. A task's config class is its spec joined with transformers' `PreTrainedConfig`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from .options import NO_LIMIT, check_options, option, option_values

FORMAT_VERSION = 2
MIN_WORD_ROWS = 3  # nothing is fitted for a word that fewer distinct training rows have, since it would show them
CAVEATS = (
    "overlap_rows",
    "unknown_label_rows",
    "unscored_old_labels",
    "out_of_fold_rows",
)  # shown wherever the scores are
DEFAULT_SEQ_LENGTH = 256
POOLINGS = ("mean", "cls", "last", "max", "attention", "context")
CUTTING_OPTIONS = {"max_seq_length", "ending_share"}
TOKEN_DROPOUT_HELP = "Share of a long text's tokens that each training step leaves out; short texts lose fewer."
TOKEN_SPAN_HELP = "Token dropout leaves out runs of this many tokens."
ENDING_SHARE_HELP = "Of the tokens that are read of a text that is cut, the share taken from its end."
LEXICON_HELP = "Blend in a linear model on the text's tokens."
ClassT = TypeVar("ClassT")


@dataclass_transform(kw_only_default=True)
def spec_class(cls: type[ClassT]) -> type[ClassT]:
    """A dataclass that leaves printing and comparing to the config class that inherits from it."""
    return dataclass(kw_only=True, repr=False, eq=False)(cls)


@spec_class
class ModelSpec:
    model_type: ClassVar[str]
    # For the card:
    summary: ClassVar[str]
    hub_task: ClassVar[str] = "text-classification"
    example: ClassVar[object] = "Put your text here."

    format_version: int = FORMAT_VERSION
    columns: dict[str, Any] | None = None  # how the training file was read; `evaluate` and `predict` start from it
    card: dict[str, Any] | None = None  # what the model card says of the training run
    # Calibration, for every task: scores come from `logits / temperature + shifts`.
    temperature: float = 1.0
    shifts: list[float] | None = None

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """A checked spec, from a config.json or any other mapping that has some of its fields."""
        spec = cls(**{item.name: values[item.name] for item in fields(cls) if item.name in values})
        spec.check()
        return spec

    @classmethod
    def completed(cls, given: Mapping[str, Any], old: Self | None = None) -> dict[str, Any]:
        """The fields `given` to a new model, with those that follow from them or from an `old` one to go on from."""
        return ({} if old is None else option_values(old)) | dict(given)

    def check(self) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"the model has format version {self.format_version}, and this headzoo reads up to "
                f"{FORMAT_VERSION}: upgrade headzoo"
            )
        check_options(self)

    def label_names(self) -> list[str]:
        raise NotImplementedError

    def output_names(self) -> list[str]:
        """The values of `config.id2label`."""
        return self.label_names()

    @property
    def independent_labels(self) -> bool:
        """Whether each label has a probability of its own. If not, they add up to one."""
        return False

    @property
    def read_limit(self) -> int | None:
        """The most tokens that are read of an input, or None for all. A longer one's prediction has `truncated`."""
        return None


@spec_class
class EncoderSpec(ModelSpec):
    """How to run an encoder, and which fitted parts its head has."""

    texts_per_input: ClassVar[int] = 1

    encoder_source: dict[str, Any] | None = None  # where the encoder is not among the weights; see `load_stored_apart`
    memory_sizes: list[int] | None = None  # the groups and the directions of the head's `Memory`, once it has one
    memory_rows: float | None = None  # the training rows that this stands for
    lexicon_size: int | None = None  # tokens that have weights, once a lexicon is fitted
    ending_share: float = 0.0
    max_seq_length: int | None = option(
        None, "Tokens read of each text (default: 256, or the encoder's limit if lower).", within=(3, NO_LIMIT)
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

    @property
    def rows_share_tokens(self) -> bool:
        """Whether adjacent rows have the same `input_ids`, and so belong in one batch."""
        return False

    def fit_to_encoder(self, most_tokens: int, special_counts: list[int]) -> None:
        """Settle a new model's lengths, given what its encoder can read and what its tokenizer adds to a text."""
        self.max_seq_length = self.max_seq_length or min(DEFAULT_SEQ_LENGTH, most_tokens)
        if self.max_seq_length > most_tokens:
            raise ValueError(f"it reads at most {most_tokens} tokens, and max_seq_length is {self.max_seq_length}")

    @property
    def token_limit(self) -> int:
        """The most tokens that the encoder reads at once."""
        return self.max_seq_length or DEFAULT_SEQ_LENGTH

    @property
    def read_limit(self) -> int | None:
        return self.token_limit

    @property
    def wants_lexicon(self) -> bool:
        return False


@spec_class
class WindowedSpec(EncoderSpec):
    """For the models that read every token of a text, however long, a window at a time."""

    special_counts: list[int] | None = None  # tokens that come before and after the text in each window
    max_seq_length: int | None = option(
        None, "Tokens in a window (default: 256, or the encoder's limit if lower).", within=(4, NO_LIMIT)
    )
    window_overlap: int | None = option(
        None, "Tokens that adjacent windows share (default: an eighth of a window).", within=(0, NO_LIMIT)
    )
    window_budget: int = option(
        32, "Full windows that the encoder holds in memory at once, also in training.", within=(1, NO_LIMIT)
    )

    def fit_to_encoder(self, most_tokens: int, special_counts: list[int]) -> None:
        super().fit_to_encoder(most_tokens, special_counts)
        self.special_counts = special_counts
        if self.window_overlap is None:
            self.window_overlap = self.token_limit // 8
        if self.window_overlap >= self.window_room:
            raise ValueError(f"window_overlap must be below the {self.window_room} tokens of text in a window")

    @property
    def window_room(self) -> int:
        return self.token_limit - sum(self.special_counts or ())

    @property
    def read_limit(self) -> int | None:
        return None


@spec_class
class WholeTextSpec(WindowedSpec):
    """For the models that give a text of any length one vector: the mean of its windows' vectors."""

    max_seq_length: int | None = option(
        None,
        "Read only this many tokens of a text; with --read_all, this many at a time (default: all, 256 at a time).",
        within=(3, NO_LIMIT),
    )
    read_all: bool | None = option(
        None, "Read a long text in windows (default: unless --max_seq_length or --ending_share is given)."
    )
    ending_share: float = option(0.0, ENDING_SHARE_HELP, within=(0, 1))
    window_overlap: int | None = 0  # not an option here: a mean gains nothing from reading a token twice

    @classmethod
    def completed(cls, given: Mapping[str, Any], old: Self | None = None) -> dict[str, Any]:
        read_all = not given.keys() & CUTTING_OPTIONS
        if read_all and old is not None:
            # Format 1 cut every text, and only a length of the user's own was a choice.
            read_all = old.token_limit == DEFAULT_SEQ_LENGTH if old.read_all is None else old.read_all
        return super().completed({"read_all": read_all, **given}, old)

    @property
    def read_limit(self) -> int | None:
        return None if self.read_all else self.token_limit
