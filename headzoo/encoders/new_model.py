"""A run's new model: its encoder, and a check that the encoder can read the texts."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerBase, set_seed

from headzoo.data.storage import evenly_spaced
from headzoo.defaults import MULTILINGUAL_ENCODER
from headzoo.encoders.sentence_encoders import own_options
from headzoo.encoders.word_vectors import save_word_encoder
from headzoo.errors import UserError, first_line
from headzoo.folders.model_folder import LOAD_ERRORS, load_model
from headzoo.folders.stored import is_vector_file
from headzoo.models.auto import MODEL_CLASSES
from headzoo.models.base import HeadzooModel
from headzoo.models.config import HeadzooConfig, PortableConfig
from headzoo.models.encoders.loading import encoder_layers
from headzoo.models.encoders.word_gru import is_word_gru
from headzoo.models.runtime.tokenizing import token_spans
from headzoo.models.saving.card import has_rare_words
from headzoo.models.specs.base import EncoderSpec
from headzoo.planning.facts import EncoderFacts
from headzoo.settings.run_settings import Settings
from headzoo.splits.loading import Splits

log = logging.getLogger(__name__)
MAX_UNREADABLE = 0.25
CHECKED_TEXTS, CHECKED_CHARACTERS = 300, 1000


class EncoderSource:
    """An encoder, or a trained model, whose weights are not loaded yet."""

    def __init__(self, name: str, folder: str) -> None:
        self.folder = folder
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        self.is_trained = isinstance(config, HeadzooConfig)
        if not self.is_trained and (isinstance(config, PortableConfig) or getattr(config, "is_encoder_decoder", False)):
            raise ValueError(f"it holds a {config.model_type} model, not a plain text encoder")
        config = config.text_config if self.is_trained else config
        with torch.device("meta"):
            layers = len(encoder_layers(AutoModel.from_config(config)))
        options = {} if self.is_trained else own_options(folder)
        self.facts = EncoderFacts(name, config.hidden_size, config.vocab_size, layers, not is_word_gru(config), options)

    def new_model(self, settings: Settings) -> tuple[HeadzooModel, HeadzooModel | None]:
        """The model that a plan's settings describe, and the trained one that it goes on from, if any."""
        model_class: Any = MODEL_CLASSES[settings.task.spec_class.model_type]
        if self.is_trained and settings.run.lora_adapter_only:
            raise UserError("--lora_adapter_only needs a plain encoder to sit on, not a trained model")
        trained: Any = load_model(self.folder, "cpu") if self.is_trained else None
        set_seed(settings.seed)
        if trained is None:
            return model_class.from_encoder(self.folder, **settings.model), None
        model = model_class.from_trained(trained, **settings.model)
        log.info("Going on from the %s of %s", "encoder" if model.head.is_new else "whole", self.facts.name)
        if has_rare_words(trained.config):
            model.config.card = {"has_rare_words": True}
        return model, trained


@contextmanager
def opened_encoder(name: str, settings: Settings) -> Iterator[EncoderSource]:
    """A file of word vectors first becomes a folder with a new encoder on them. A failure inside names the encoder."""
    run, spec_class = settings.run, settings.task.spec_class
    assert issubclass(spec_class, EncoderSpec)
    try:
        if is_vector_file(name):
            with tempfile.TemporaryDirectory() as folder:
                set_seed(settings.seed)
                sizes = spec_class.texts_per_input, run.word_gru_size, run.max_words
                save_word_encoder(Path(name).expanduser(), folder, *sizes)
                yield EncoderSource(name, folder)
        elif run.word_gru_size or run.max_words:
            raise UserError("--word_gru_size and --max_words do not apply: the encoder is not a file of word vectors")
        else:
            yield EncoderSource(name, name)
    except UserError:
        raise
    except LOAD_ERRORS as error:
        raise UserError(f"cannot use the encoder {name}: {first_line(error)}") from error


def check_readable(model: HeadzooModel, settings: Settings, splits: Splits) -> None:
    task = settings.task
    for name, values in [(splits.name, splits.train["input"]), ("the labels", task.labels.label_texts(model.config))]:
        rows = evenly_spaced(len(values), CHECKED_TEXTS)
        texts = [task.reader.input_text(values[row])[:CHECKED_CHARACTERS] for row in rows]
        if (share := unreadable_share(model.text_tokenizer, texts)) > MAX_UNREADABLE:
            raise UserError(
                f"{settings.run.model_name_or_path} cannot read {share:.0%} of the letters in {name}. Use a "
                f"multilingual encoder, such as --model_name_or_path {MULTILINGUAL_ENCODER}, or add --allow_unreadable."
            )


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
