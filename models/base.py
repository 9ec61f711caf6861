"""The model that every task builds on: tokenizer, encoder, pooling and one head."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedModel, PreTrainedTokenizerBase
from transformers.modeling_outputs import SequenceClassifierOutput

from .batching import batches_by_length, collate, drop_tokens, real_tokens, reuse_freed_memory, token_budget
from .config import HeadzooConfig, PredictorConfig, option_fields
from .encoders.loading import (
    encode_tokens,
    encoder_arguments,
    encoder_precision,
    load_encoder,
    load_tokenizer,
    position_limit,
    set_dropout,
)
from .encoders.onnx_graph import OnnxEncoder, map_on_threads
from .encoders.packed import fixed_weights
from .encoders.stored_apart import load_detached
from .encoders.windows import check_length
from .encoders.word_gru import is_word_gru
from .heads.base import Head
from .heads.memory import Memory
from .heads.pooling import Pooling
from .predictor import Predictor
from .runtime.tokenizing import Tokens, tokenize_texts
from .saving.inheritance import LabelAxes, inherit
from .saving.sharing import ONNX_FILE

DEFAULT_SEQ_LENGTH = 256
HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")


class HeadzooModel(Predictor):
    """A task subclasses this with a config class, `build_head` and `postprocess`."""

    config: HeadzooConfig
    config_class: type[HeadzooConfig]
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _keep_in_fp32_modules_strict = ["head", "poolers"]  # noqa: RUF012
    texts_per_input: ClassVar[int] = 1

    def __init__(self, config: HeadzooConfig) -> None:
        super().__init__(config)
        self.encoder: Any = nn.Module()
        if config.encoder_source is None:
            self.encoder = AutoModel.from_config(config.text_config, **encoder_arguments(config.text_config))
        # An encoder that reads each text of an input apart gives one vector for each, side by side.
        parts = config.text_config.type_vocab_size if is_word_gru(config.text_config) else 1
        self.poolers = nn.ModuleList(Pooling(config.pooling, config.text_config.hidden_size) for _ in range(parts))
        self.width = parts * config.text_config.hidden_size
        self.head = self.build_head().float()  # a loader may have made half precision the default
        if config.memory_sizes:
            groups, directions = config.memory_sizes
            self.head.memory = Memory(groups, directions, self.width)
        self.tokenizer: PreTrainedTokenizerBase | None = None
        self.post_init()

    def build_head(self) -> Head:
        raise NotImplementedError

    def postprocess(self, logits: Tensor) -> list[dict[str, Any]]:
        """One prediction for each row of logits. A subclass's keyword arguments are the options of `predict`."""
        raise NotImplementedError

    def label_axes(self) -> LabelAxes:
        """Which of the head's tensors follow the labels, for a model that starts from this one with more."""
        return {}

    @property
    def memory(self) -> Memory | None:
        return getattr(self.head, "memory", None)

    def set_memory(self, memory: Memory) -> None:
        self.head.memory = memory.to(self.device)
        self.config.memory_sizes = [len(memory.centers), len(memory.directions)]

    def set_up(self) -> None:
        """Called once on a new model, when it has its encoder and its tokenizer."""

    def forget(self) -> None:
        """Drop any state that a checkpoint would not hold."""

    @classmethod
    def from_encoder(cls, name_or_path: str | os.PathLike[str], **options: Any) -> Self:
        """A model with a pretrained encoder and a new head. `options` are fields of the task's config."""
        text_config = AutoConfig.from_pretrained(name_or_path, trust_remote_code=False)
        if isinstance(text_config, PredictorConfig) or getattr(text_config, "is_encoder_decoder", False):
            raise ValueError(f"it holds a {text_config.model_type} model, not a plain text encoder")
        tokenizer = load_tokenizer(name_or_path, text_config)
        return cls._around(text_config, tokenizer, lambda: load_encoder(name_or_path, text_config), options)

    @classmethod
    def from_trained(cls, trained: "HeadzooModel", **options: Any) -> Self:
        """A model with the encoder of a trained one and, if that has the same task, with its options and its head."""
        if not isinstance(trained.encoder, PreTrainedModel):
            raise ValueError("an exported model cannot be trained: start from the model that it was made from")
        same_task, text_config = isinstance(trained, cls), trained.config.text_config
        if same_task:
            options = trained.options_to_keep(options) | options

        def encoder() -> PreTrainedModel:  # a new one, since dropout rates are fixed when it is built
            made = AutoModel.from_config(text_config, **encoder_arguments(text_config))
            made.load_state_dict(trained.encoder.state_dict())
            return made

        model = cls._around(text_config, trained.text_tokenizer, encoder, options)
        if same_task:
            inherit(trained.poolers, {}, model.poolers, {})
            inherit(trained.head, trained.label_axes(), model.head, model.label_axes())
            model.head.is_new = False
        return model

    @classmethod
    def complete_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """A new model's options, with the defaults that depend on which others were given."""
        return dict(options)

    def options_to_keep(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """What a model that goes on from this one takes over, where the options `given` to it are silent."""
        return {item.name: getattr(self.config, item.name) for item in option_fields(self.config)}

    @classmethod
    def _around(
        cls, text_config: Any, tokenizer: Any, make_encoder: Callable[[], Any], options: dict[str, Any]
    ) -> Self:
        if is_word_gru(text_config) and text_config.type_vocab_size != cls.texts_per_input:
            raise ValueError(f"it reads {text_config.type_vocab_size} texts at once, not {cls.texts_per_input}")
        config = cls.config_class(text_config=text_config, **cls.complete_options(options))
        set_dropout(text_config, config.hidden_dropout, config.attention_dropout)
        text_config.dtype = torch.float32
        encoder = make_encoder()
        limit = min(tokenizer.model_max_length, position_limit(encoder) or tokenizer.model_max_length)
        config.max_seq_length = config.max_seq_length or min(DEFAULT_SEQ_LENGTH, limit)
        if config.max_seq_length > limit:
            raise ValueError(f"it reads at most {limit} tokens, and max_seq_length is {config.max_seq_length}")

        model = cls(config)
        model.encoder = encoder
        config.text_config = model.encoder.config
        config.text_config.name_or_path = ""  # it may be a local path, and the saved model does not need it
        model.tokenizer = tokenizer
        model.eval().set_up()
        return model

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """The stock loader, plus the tokenizer: only here are the revision, subfolder and token known."""
        hub = {name: kwargs[name] for name in HUB_ARGUMENTS if name in kwargs}
        loaded = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        config = model.config
        for part in (model.head, model.poolers):  # the loader keeps them from half precision, but not from double
            part.float()
        model.tokenizer = load_tokenizer(pretrained_model_name_or_path, config.text_config, **hub)
        if source := config.encoder_source:
            encoder = load_detached(source, pretrained_model_name_or_path, config.text_config, hub)
            model.encoder = encoder.to(model.device, config.dtype)
            if isinstance(encoder, PreTrainedModel):  # an adapter is merged, which makes this a model like any other
                config.encoder_source, config.text_config = None, encoder.config
        return loaded

    def save_pretrained(self, save_directory: Any, is_main_process: bool = True, *args: Any, **kwargs: Any) -> None:
        """Also writes the tokenizer and any ONNX graph, so that the folder is always whole."""
        if self.tokenizer is not None and is_main_process:
            self.tokenizer.save_pretrained(save_directory)
        super().save_pretrained(save_directory, is_main_process, *args, **kwargs)
        if isinstance(self.encoder, OnnxEncoder) and is_main_process:
            with suppress(shutil.SameFileError):
                shutil.copyfile(self.encoder.file, Path(save_directory, ONNX_FILE))

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def token_states(self, input_ids: Tensor, real: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        """(rows, tokens, width) in fp32, zero where the boolean mask `real` is False."""
        tokens = {"input_ids": input_ids}
        if token_type_ids is not None and getattr(self.config.text_config, "type_vocab_size", 0) > 1:
            tokens["token_type_ids"] = token_type_ids
        if isinstance(self.encoder, OnnxEncoder):
            return self.encoder(real, tokens)
        is_cast = self.encoder.dtype != torch.float32  # then the weights' own type decides
        with nullcontext() if is_cast else encoder_precision(self.config.precision, input_ids.device):
            return encode_tokens(self.encoder, real, tokens, self.config.padding_free)

    def forward_features(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> Tensor:
        """What the head reads: here one pooled vector a row."""
        real = real_tokens(input_ids, attention_mask)
        if self.training and self.config.token_dropout:
            real = drop_tokens(real, self.config.token_dropout, self.config.token_dropout_span)
        states = self.token_states(input_ids, real, token_type_ids)
        if len(self.poolers) == 1:
            return self.poolers[0](states, real)
        if token_type_ids is None:
            raise ValueError("this encoder needs token_type_ids to tell the texts apart")
        return torch.cat([pool(states, real & (token_type_ids == k)) for k, pool in enumerate(self.poolers)], dim=1)

    # No **kwargs: the Trainer would take them to mean that the loss is already scaled for gradient accumulation.
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> SequenceClassifierOutput:
        output = self.head(self.forward_features(input_ids, attention_mask, token_type_ids), labels)
        self.add_token_evidence(output, input_ids, real_tokens(input_ids, attention_mask))
        return output

    def add_token_evidence(self, output: SequenceClassifierOutput, input_ids: Tensor, real: Tensor) -> None:
        """A subclass may change the head's logits by what it makes of the tokens themselves."""

    @property
    def text_tokenizer(self) -> PreTrainedTokenizerBase:
        if self.tokenizer is None:
            raise ValueError("this model was built from a config alone: set model.tokenizer")
        return self.tokenizer

    @property
    def token_limit(self) -> int:
        """The most tokens that the encoder reads at once."""
        return self.config.max_seq_length or DEFAULT_SEQ_LENGTH

    @property
    def read_limit(self) -> int | None:
        """The most tokens that are read of an input, or None for all."""
        return self.token_limit

    @property
    def ending_share(self) -> float:
        """Of the tokens that are read of a text past that limit, the share that comes from its end."""
        return 0.0

    @property
    def may_truncate(self) -> bool:
        return self.read_limit is not None

    @property
    def pad_token_id(self) -> int:
        return getattr(self.config.text_config, "pad_token_id", None) or 0

    @staticmethod
    def check_texts(inputs: Sequence[Any]) -> Sequence[str]:
        for text in inputs:
            if not isinstance(text, str):
                raise TypeError(f"each input must be a string, not {type(text).__name__}")
            check_length(text)
        return inputs

    def preprocess(self, inputs: Sequence[Any]) -> Tokens:
        """Inputs -> unpadded columns named after the arguments of `forward`."""
        texts = self.check_texts(inputs)
        return tokenize_texts(self.text_tokenizer, texts, self.read_limit, self.ending_share, self.config.text_prefix)

    def collate(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        """Preprocessed rows -> a batch. It serves as a Trainer's `data_collator`."""
        return collate(rows, self.pad_token_id)

    def collate_ids(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """Padded token ids, and the mask of the real ones."""
        ids = self.collate([{"input_ids": row} for row in rows])["input_ids"]
        return ids, torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]

    def features(self, inputs: Sequence[Any]) -> list[Tensor]:
        """What the head reads of each input, in order, on the CPU."""
        columns = self.preprocess(inputs)
        return self._infer(columns, lambda batch: map(self.unpad_features, self.forward_features(**batch).cpu()))

    def unpad_features(self, features: Tensor) -> Tensor:
        """For a subclass whose features are sequences: one row's, without what its batch added."""
        return features

    def embed(self, inputs: Sequence[Any]) -> Tensor:
        """One vector for each input, on the CPU."""
        return torch.stack(self.features(inputs))

    def predict_chunk(self, inputs: Sequence[Any], **options: Any) -> list[dict[str, Any]]:
        columns = self.preprocess(inputs)
        predictions = self._infer(columns, lambda batch: self.postprocess(self(**batch).logits, **options))
        for row in getattr(columns, "truncated_rows", ()):  # a subclass's `preprocess` may give a plain dict
            predictions[row]["truncated"] = True
        return predictions

    def decode(self, inputs: Sequence[Any], logits: Tensor) -> list[dict[str, Any]]:
        """What `predict` gives for inputs whose logits are at hand."""
        return self.postprocess(logits)

    @contextmanager
    def without_dropout(self) -> Iterator[None]:
        was_training = self.training
        if any(part.training for part in self.modules()):  # looking is far quicker than setting
            self.eval()
        try:
            yield
        finally:
            if was_training:
                self.train()

    def _infer(self, columns: Tokens, run: Callable[[dict[str, Tensor]], Iterable[Any]]) -> list[Any]:
        """Call `run` without dropout on batches of like length, and put its results back in input order."""
        device, exported = self.device, isinstance(self.encoder, OnnxEncoder)
        lengths = [len(ids) for ids in columns["input_ids"]]

        # Inference mode is quicker, but a tensor that an encoder caches in it would break training later.
        @(torch.inference_mode() if exported else torch.no_grad())
        def answer(rows: list[int]) -> list[tuple[int, Any]]:
            batch = self.collate([{name: values[row] for name, values in columns.items()} for row in rows])
            return list(zip(rows, run({name: values.to(device) for name, values in batch.items()}), strict=True))

        reuse_freed_memory()
        with self.without_dropout(), fixed_weights(self.encoder, device):
            if exported:
                self.before_batches()
                answers = map_on_threads(answer, lengths)
            else:
                answers = list(map(answer, batches_by_length(lengths, token_budget(device))))
        results = dict(chain.from_iterable(answers))
        return [results[row] for row in range(len(lengths))]

    def before_batches(self) -> None:
        """Bring up to date whatever `forward` would, since an export runs it on several threads at once."""
