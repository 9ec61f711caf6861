"""A run's new model: its labels, its encoder, and a check that the encoder can read the texts."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import AutoConfig, PreTrainedTokenizerBase, set_seed

from headzoo.data.files import file_type
from headzoo.data.storage import evenly_spaced
from headzoo.defaults import MULTILINGUAL_ENCODER
from headzoo.encoders.languages import default_encoder
from headzoo.encoders.sentence_encoders import own_options
from headzoo.encoders.word_vectors import VECTOR_TYPES, save_word_encoder
from headzoo.errors import UserError, first_line
from headzoo.folders.model_folder import LOAD_ERRORS, load_model
from headzoo.models.base import HeadzooModel
from headzoo.models.config import HeadzooConfig, option_fields
from headzoo.models.runtime.tokenizing import token_spans
from headzoo.models.saving.card import has_rare_words
from headzoo.settings.options import Settings
from headzoo.splits.loading import Splits

log = logging.getLogger(__name__)
MAX_UNREADABLE = 0.25
CHECKED_TEXTS, CHECKED_CHARACTERS = 300, 1000


def config_fields(settings: Settings, splits: Splits, trained: Any = None) -> dict[str, Any]:
    task, targets = settings.task, splits.train["target"][:]
    try:
        if isinstance(trained, task.model_class):
            labels = task.wider_space(trained.config, targets, splits.columns)
        else:
            labels = task.label_space(targets, splits.columns)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"{splits.name}: {error}") from error
    return {"columns": splits.columns.remembered()} | splits.survey | labels | settings.model


def new_model(settings: Settings, splits: Splits) -> tuple[HeadzooModel, HeadzooModel | None]:
    """The model, and the trained one that it goes on from, if any. Settings that name no encoder get the chosen one."""
    task, run, model_class = settings.task, settings.run, settings.task.model_class
    assert issubclass(model_class, HeadzooModel)
    options = None
    if run.model_name_or_path is None:
        options = config_fields(settings, splits)
        label_names = task.label_texts(model_class.config_class(**options))
        run.model_name_or_path = default_encoder(task, splits, label_names)
    encoder = run.model_name_or_path
    try:
        with _encoder_folder(encoder, settings, model_class.texts_per_input) as folder:
            is_ours = isinstance(AutoConfig.from_pretrained(folder, trust_remote_code=False), HeadzooConfig)
            trained: Any = load_model(folder, "cpu") if is_ours else None
            if is_ours and run.lora_adapter_only:
                raise UserError("--lora_adapter_only needs a plain encoder to sit on, not a trained model")
            options = options or config_fields(settings, splits, trained)
            set_seed(settings.seed)
            if trained is None:
                known = {item.name for item in option_fields(model_class.config_class)}
                own = {name: value for name, value in own_options(folder).items() if name in known}
                model = model_class.from_encoder(folder, **own | options)
            else:
                model = model_class.from_trained(trained, **options)
                log.info("Going on from the %s of %s", "encoder" if model.head.is_new else "whole", encoder)
    except UserError:
        raise
    except LOAD_ERRORS as error:
        raise UserError(f"cannot use the encoder {encoder}: {first_line(error)}") from error
    splits.check_labels(task, model.config)
    for name, values in [(splits.name, splits.train["input"]), ("the labels", task.label_texts(model.config))]:
        rows = evenly_spaced(len(values), CHECKED_TEXTS)
        texts = [task.input_text(values[row])[:CHECKED_CHARACTERS] for row in rows]
        if (
            not settings.run.allow_unreadable
            and (share := unreadable_share(model.text_tokenizer, texts)) > MAX_UNREADABLE
        ):
            raise UserError(
                f"{encoder} cannot read {share:.0%} of the letters in {name}. Use a multilingual encoder, such as "
                f"--model_name_or_path {MULTILINGUAL_ENCODER}, or add --allow_unreadable."
            )
    if trained is not None and has_rare_words(trained.config):
        model.config.card = {"has_rare_words": True}
    return model, trained


def unreadable_share(tokenizer: PreTrainedTokenizerBase, texts: Sequence[Any]) -> float:
    """Of all letters, those outside ASCII that become the unknown token, or fall apart into several byte tokens."""
    letters = unreadable = 0
    for text in texts:
        lost: set[int] = set()
        reached = 0
        for token, (start, end) in zip(*token_spans(tokenizer, text), strict=True):
            if token == tokenizer.unk_token_id:
                lost.update(range(start, end))
            elif start < reached and "\N{REPLACEMENT CHARACTER}" in tokenizer.decode([token]):
                lost.add(start)
            reached = end
        letters += sum(map(str.isalpha, text))
        unreadable += sum(text[place].isalpha() and not text[place].isascii() for place in lost)
    return unreadable / max(letters, 1)


@contextmanager
def _encoder_folder(name: str, settings: Settings, texts: int) -> Iterator[str]:
    """The encoder's name as given or, for a file of word vectors, a folder with a new encoder on them."""
    run = settings.run
    file = Path(name).expanduser()
    if file.is_dir() or not (file.is_file() or file_type(file) in VECTOR_TYPES):
        if run.word_gru_size or run.max_words:
            raise UserError("--word_gru_size and --max_words do not apply: the encoder is not a file of word vectors")
        yield name
        return
    with tempfile.TemporaryDirectory() as folder:
        set_seed(settings.seed)
        save_word_encoder(file, folder, texts, run.word_gru_size, run.max_words)
        yield folder
