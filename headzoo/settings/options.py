"""The options of the commands that belong to no one task."""

import re
from dataclasses import dataclass

from headzoo.errors import UserError, as_user_error
from headzoo.models.specs.options import ABOVE_ZERO, NO_LIMIT, check_options, option
from headzoo.process import process_count

DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?) ?")
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600}
PUSHED = {"push_to_hub": (True,)}
LORA = {"lora": (True,), "freeze_encoder": (False,)}


@dataclass(frozen=True)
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
    train_fraction: float = option(1.0, "Use this random share of the training file.", within=(ABOVE_ZERO, 1))
    max_train_samples: int | None = option(None, "Use at most this many of its rows, at random.", within=(2, NO_LIMIT))
    equalize_classes: bool = option(False, "Train on as many rows of each class as the rarest has.")
    extra_majority_rows: int = option(
        0, "Add this many rows of the commonest class.", within=(0, NO_LIMIT), only={"equalize_classes": (True,)}
    )
    report: bool = option(True, "Write report.html, which quotes some rows, beside the model.")
    push_to_hub: bool = option(False, "Upload the model once it is saved.")
    hub_model_id: str | None = option(None, "The repository (default: the output folder's name).", only=PUSHED)
    hub_private_repo: bool = option(True, "Whether a new repository is private.", only=PUSHED)
    hub_revision: str | None = option(None, "The branch (default: main).", only=PUSHED)
    hub_token: str | None = option(None, "In place of HF_TOKEN or a stored login.", only=PUSHED)
    card_license: str | None = option(None, "For the model card, such as apache-2.0.")
    card_language: list[str] | None = option(None, "For the model card, such as en.")


@dataclass(frozen=True)
class RunOptions(DataOptions):
    model_name_or_path: str | None = option(
        None,
        "The encoder, or a trained model to go on from: a Hub id, a folder, or a file of GloVe or word2vec vectors "
        "(default: the largest that suits the rows and the time).",
    )
    encoder_size: str | None = option(
        None,
        "In place of choosing by the time. A smaller encoder predicts faster.",
        choices=("small", "medium", "base"),
        only={"model_name_or_path": (None,)},
    )
    time_limit: str | None = option(
        None,
        "Such as 90s, 10m or 2h, for the whole run. Downloads do not count.",
        only={"resume_from_checkpoint": (False,)},
    )
    teacher: str | None = option(
        None, "A larger model for a small one to learn from: a trained one, or an encoder to train first."
    )
    unlabelled_file: list[str] | None = option(
        None, "Texts for the teacher to label. With no --teacher, the usual model is trained to be it."
    )
    resume_from_checkpoint: str | bool = option(False, "Go on with a run that was cut off, or from this checkpoint.")
    keep_old_labels: bool | None = option(
        None,
        "Going on from a trained model, leave its encoder and its old labels' weights as they are (default: if the "
        "rows lack its labels, or are few and add one).",
    )
    allow_unreadable: bool = option(False, "Train even if the tokenizer cannot read much of the text.")
    word_gru_size: int | None = option(None, "On word vectors, the GRU's width (default: 300).", within=(1, 4096))
    max_words: int | None = option(None, "Read this many word vectors (default: 200,000).", within=(1, NO_LIMIT))
    freeze_encoder: bool = option(False, "Train the head alone, on vectors that are computed once.")
    freeze_embeddings: bool | None = option(
        None,
        "Leave the encoder's token vectors as they are (default: by task).",
        only={"freeze_encoder": (False,), "lora": (False,)},
    )
    freeze_layers: int | None = option(
        None,
        "Leave all up to this layer of the encoder as it is (default: by task).",
        within=(0, NO_LIMIT),
        only={"freeze_encoder": (False,)},
    )
    lora: bool = option(False, "Train low-rank adapters in place of the encoder.", only={"freeze_encoder": (False,)})
    lora_rank: int = option(16, "Their rank.", within=(1, 4096), only=LORA)
    lora_alpha: int | None = option(
        None, "Their scale times their rank (default: 2 x rank).", within=(1, NO_LIMIT), only=LORA
    )
    lora_adapter_only: bool = option(False, "Save the adapters and the head, without the encoder.", only=LORA)
    head_learning_rate: float | None = option(
        None, "The head's learning rate; --learning_rate is the encoder's.", within=(0, 10)
    )
    momentum: float | None = option(None, "Of SGD or RMSprop; of Adam and its kin, the first beta.", within=(0, 0.9999))
    head_warmup_epochs: float | None = option(
        None,
        "Epochs of the head alone before the encoder joins in (default: by the task and the rows). 0 for none.",
        within=(0, NO_LIMIT),
        only={"freeze_encoder": (False,)},
    )
    early_stopping_patience: int | None = option(
        None,
        "Stop after this many validations without a gain (default: 3, given 200 validation rows). 0 for never.",
        within=(0, NO_LIMIT),
    )

    def __post_init__(self) -> None:
        if self.seconds <= 0:
            raise UserError("--time_limit must be above 0")

    @property
    def seconds(self) -> float:
        """The time limit's."""
        if self.time_limit is None:
            return NO_LIMIT
        if not re.fullmatch(rf"(?:{DURATION.pattern})+", text := self.time_limit.lower().strip()):
            raise UserError(f"--time_limit needs a number and a unit, as in 90s, 10m or 1h30m, not {self.time_limit}")
        return sum(float(number) * UNIT_SECONDS[unit[0]] for number, unit in DURATION.findall(text))


@dataclass
class ExportOptions:
    int8: bool = option(False, "Quantize the weights.")
    test_file: list[str] | None = option(None, "Labelled rows to check on (default: the bundled sample).")
    layers: int | None = option(None, "First distil the encoder into this many layers.", within=(1, 1024))
    train_file: list[str] | None = option(None, "For --layers: texts to distil on. They need no labels.")
    num_train_epochs: float | None = option(
        None, "For --layers (default: as many as read about 12,000 texts, from 1 to 10).", within=(1e-3, 1e6)
    )

    def check(self) -> None:
        with as_user_error():
            check_options(self)
        if self.layers is None and (self.train_file or self.num_train_epochs):
            raise UserError("--train_file and --num_train_epochs do not apply without --layers")
        if self.layers and not (self.train_file and self.test_file):
            raise UserError("--layers needs a --train_file to learn from, and a --test_file to be checked on")
        if self.layers and process_count() > 1:
            raise UserError("--layers runs in one process")
