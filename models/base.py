"""The model that every task with an encoder builds on: tokenizer, encoder, pooling and one head."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.modeling_outputs import SequenceClassifierOutput

from .config import HeadzooConfig, PortableConfig
from .encoders.backends import TorchBackend
from .encoders.batching import collate, drop_tokens, real_tokens
from .encoders.loading import encoder_arguments, load_encoder, load_tokenizer, position_limit, set_dropout
from .encoders.onnx_graph import OnnxBackend, OnnxEncoder
from .encoders.stored_apart import load_stored_apart
from .encoders.windows import Windows
from .encoders.word_gru import is_word_gru
from .heads.base import Features, Head
from .heads.lexicon import Lexicon
from .heads.memory import Memory
from .heads.pooling import Pooling
from .runtime.predictions import Input
from .runtime.predictor import Predictor
from .runtime.tokenizing import Tokens, special_counts
from .saving.inheritance import LabelAxes, inherit
from .saving.portable import PortableModel
from .specs.base import WindowedSpec

HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")


class HeadzooModel(PortableModel):
    """A task subclasses this with a config class, a predictor class and `build_head`."""

    config: HeadzooConfig
    config_class: type[HeadzooConfig]
    predictor_class: ClassVar[type[Predictor[Any, Any]]]
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _keep_in_fp32_modules_strict = ["head", "poolers"]  # noqa: RUF012

    def __init__(self, config: HeadzooConfig) -> None:
        super().__init__(config)
        self.encoder: Any = nn.Module()
        if config.encoder_source is None:
            self.encoder = AutoModel.from_config(config.text_config, **encoder_arguments(config.text_config))
        # An encoder that reads each text of an input apart gives one vector for each, side by side.
        parts = config.text_config.type_vocab_size if is_word_gru(config.text_config) else 1
        self.poolers = nn.ModuleList(Pooling(config.pooling, config.text_config.hidden_size) for _ in range(parts))
        self.width = self.feature_width(parts * config.text_config.hidden_size)
        self.head = self.build_head().float()  # a loader may have made half precision the default
        if config.memory_sizes:
            groups, directions = config.memory_sizes
            self.head.memory = Memory(groups, directions, self.width)
        if config.lexicon_size is not None:
            self.head.lexicon = Lexicon(config.text_config.vocab_size, config.lexicon_size, len(config.label_names()))
        self.tokenizer: PreTrainedTokenizerBase | None = None
        self.post_init()

    def feature_width(self, pooled_width: int) -> int:
        """Of a vector from `forward_features`."""
        return pooled_width

    def build_head(self) -> Head:
        raise NotImplementedError

    def label_axes(self) -> LabelAxes:
        """Which of the head's tensors follow the labels, for a model that starts from this one with more."""
        return {}

    def head_alone(self) -> Head:
        """The head, ready to run on cached features."""
        return self.head

    @property
    def memory(self) -> Memory | None:
        return getattr(self.head, "memory", None)

    def set_memory(self, memory: Memory) -> None:
        self.head.memory = memory.to(self.device)
        self.config.memory_sizes = [len(memory.centers), len(memory.directions)]
        self.config.memory_rows = float(memory.rows.sum())

    @property
    def lexicon(self) -> Lexicon | None:
        return getattr(self.head, "lexicon", None)

    def set_lexicon(self, lexicon: Lexicon) -> None:
        self.head.lexicon = lexicon.to(self.device)
        self.config.lexicon_size = len(lexicon.idf) - 1

    @classmethod
    def from_encoder(cls, name_or_path: str | os.PathLike[str], **fields: Any) -> Self:
        """A model with a pretrained encoder and a new head.

        Args:
            name_or_path: The encoder's Hub id or folder.
            fields: Those of the task's config, which include its labels.
        """
        text_config = AutoConfig.from_pretrained(name_or_path, trust_remote_code=False)
        if isinstance(text_config, PortableConfig) or getattr(text_config, "is_encoder_decoder", False):
            raise ValueError(f"it holds a {text_config.model_type} model, not a plain text encoder")
        tokenizer, fields = load_tokenizer(name_or_path, text_config), cls.config_class.completed(fields)
        return cls._around(text_config, tokenizer, lambda: load_encoder(name_or_path, text_config), fields)

    @classmethod
    def from_trained(cls, trained: "HeadzooModel", **fields: Any) -> Self:
        """A model with the encoder of a trained one and, if that has the same task, with its options and its head.

        Args:
            trained: The model to go on from. It is left as it is.
            fields: Those of the new model's config, which include all its labels.
        """
        if trained.config.encoder_source:
            raise ValueError("an exported model cannot be trained: start from the model that it was made from")
        is_same_task, text_config = isinstance(trained, cls), trained.config.text_config

        def encoder() -> PreTrainedModel:  # a new one, since dropout rates are fixed when it is built
            made = AutoModel.from_config(text_config, **encoder_arguments(text_config))
            made.load_state_dict(trained.encoder.state_dict())
            return made

        fields = cls.config_class.completed(fields, trained.config if is_same_task else None)
        model = cls._around(text_config, trained.text_tokenizer, encoder, fields)
        if is_same_task:
            inherit(trained.poolers, {}, model.poolers, {})
            inherit(trained.head, trained.label_axes(), model.head, model.label_axes())
            model.head.is_new = False
        return model

    @classmethod
    def _around(
        cls,
        text_config: PreTrainedConfig,
        tokenizer: PreTrainedTokenizerBase,
        make_encoder: Callable[[], PreTrainedModel],
        fields: Mapping[str, Any],
    ) -> Self:
        config = cls.config_class(text_config=text_config, **fields)
        if is_word_gru(text_config) and text_config.type_vocab_size != config.texts_per_input:
            raise ValueError(f"it reads {text_config.type_vocab_size} texts at once, not {config.texts_per_input}")
        set_dropout(text_config, config.hidden_dropout, config.attention_dropout)
        text_config.dtype = torch.float32
        encoder = make_encoder()
        most_tokens = min(tokenizer.model_max_length, position_limit(encoder) or tokenizer.model_max_length)
        config.fit_to_encoder(most_tokens, special_counts(tokenizer, config.text_prefix))

        model = cls(config)
        model.encoder, model.tokenizer = encoder, tokenizer
        config.text_config = encoder.config
        config.text_config.name_or_path = ""  # it may be a local path, and the saved model does not need it
        return model.eval()

    def with_encoder(self, encoder: nn.Module, source: dict[str, Any] | None = None) -> Self:
        """A model that shares this one's head and tokenizer. `source` becomes its config's `encoder_source`."""
        twin = copy.copy(self)
        twin._modules = self._modules | {"encoder": encoder}
        twin.config = copy.copy(self.config)
        twin.config.encoder_source = source
        twin.config.text_config = getattr(encoder, "config", self.config.text_config)
        return twin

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
            encoder = load_stored_apart(source, pretrained_model_name_or_path, config.text_config, hub)
            model.encoder = encoder.to(model.device, config.dtype)
            if source["kind"] == "adapter":  # it is merged, which makes this a model like any other
                config.encoder_source, config.text_config = None, encoder.config
        return loaded

    def save_pretrained(self, save_directory: Any, is_main_process: bool = True, *args: Any, **kwargs: Any) -> None:
        """Also writes the tokenizer and any ONNX graph, so that the folder is always whole."""
        if self.tokenizer is not None and is_main_process:
            self.tokenizer.save_pretrained(save_directory)
        super().save_pretrained(save_directory, is_main_process, *args, **kwargs)
        if is_main_process:
            self.backend.save(Path(save_directory))

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    @property
    def text_tokenizer(self) -> PreTrainedTokenizerBase:
        if self.tokenizer is None:
            raise ValueError("this model was built from a config alone: set model.tokenizer")
        return self.tokenizer

    @property
    def pad_token_id(self) -> int:
        return getattr(self.config.text_config, "pad_token_id", None) or 0

    @property
    def backend(self) -> TorchBackend:
        return OnnxBackend(self) if isinstance(self.encoder, OnnxEncoder) else TorchBackend(self)

    def predictor(self) -> Predictor[Any, Any]:
        return self.predictor_class(self.config, self.text_tokenizer, self.backend)

    def preprocess(self, inputs: Sequence[Input]) -> Tokens:
        """Inputs -> unpadded columns named after the arguments of `forward`."""
        return self.predictor().tokenize(inputs)

    def collate(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        """Preprocessed rows -> a batch. It serves as a Trainer's `data_collator`."""
        return collate(rows, self.pad_token_id)

    def embed(self, inputs: Sequence[Input]) -> Tensor:
        """One vector for each input, on the CPU. Where the head reads several, it is their mean.

        Args:
            inputs: As for `predict`.
        """
        rows = (row.view(-1, self.width) for row in self.backend.features(self.preprocess(inputs)))
        return torch.stack([vectors.sum(0) / max(1, len(vectors)) for vectors in rows])

    # No **kwargs: the Trainer would take them to mean that the loss is already scaled for gradient accumulation.
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> SequenceClassifierOutput:
        """The logits include any lexicon. The loss is the head's own, since a lexicon is not trained."""
        features = self.forward_features(input_ids, attention_mask, token_type_ids)
        output = self.head(features.vectors, labels, features.real)
        if lexicon := self.lexicon:
            output.logits = lexicon(output.logits, input_ids, real_tokens(input_ids, attention_mask))
        return output

    def forward_features(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> Features:
        """Here one vector a row. Of a long text, each window counts as much as its share of the tokens."""
        real = real_tokens(input_ids, attention_mask)
        if self.config.read_limit is not None or input_ids.shape[1] <= self.config.token_limit:
            return Features(self.pooled_vectors(input_ids, self._after_token_dropout(real), token_type_ids))
        windows, vectors = self.window_vectors(input_ids, real)
        sizes = windows.central.sum(1, keepdim=True).clamp(min=1).float()
        sums = vectors.new_zeros(len(input_ids), self.width).index_add(0, windows.rows, sizes * vectors)
        return Features(sums / sizes.new_zeros(len(input_ids), 1).index_add(0, windows.rows, sizes))

    def token_states(self, input_ids: Tensor, real: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        """(rows, tokens, width) in fp32, zero where the boolean mask `real` is False."""
        tokens = {"input_ids": input_ids}
        if token_type_ids is not None and getattr(self.config.text_config, "type_vocab_size", 0) > 1:
            tokens["token_type_ids"] = token_type_ids
        return self.backend.token_states(real, tokens)

    def pooled_vectors(self, input_ids: Tensor, real: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        """One for each row of a batch that the encoder can read at once."""
        states = self.token_states(input_ids, real, token_type_ids)
        if len(self.poolers) == 1:
            return self.poolers[0](states, real)
        if token_type_ids is None:
            raise ValueError("this encoder needs token_type_ids to tell the texts apart")
        return torch.cat([pool(states, real & (token_type_ids == k)) for k, pool in enumerate(self.poolers)], dim=1)

    def window_vectors(self, input_ids: Tensor, real: Tensor) -> tuple[Windows, Tensor]:
        """The windows of whole texts, and a vector for each."""
        windows = Windows.cut(real, cast(WindowedSpec, self.config))
        windows.real = self._after_token_dropout(windows.real)
        return windows, windows.map(self.pooled_vectors, input_ids, self.pad_token_id)

    def _after_token_dropout(self, real: Tensor) -> Tensor:
        if not (self.training and self.config.token_dropout):
            return real
        return drop_tokens(real, self.config.token_dropout, self.config.token_dropout_span)
