"""Classification of long documents into a tree whose labels are known by their names."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Self, cast

import torch
from torch import Tensor, nn

from .base import HeadzooModel
from .config import HeadzooConfig
from .encoders.batching import real_tokens
from .encoders.label_names import NameVectors
from .heads.base import Features, Head
from .heads.lexicon import Lexicon
from .heads.losses import label_loss
from .heads.names import NameHead
from .heads.taxonomy import Taxonomy
from .runtime.paths import RetrievalPredictor
from .saving.inheritance import LabelAxes, inherit
from .specs.paths import RetrievalSpec


class RetrievalConfig(RetrievalSpec, HeadzooConfig):
    pass


class RetrievalModel(HeadzooModel):
    """`input_ids` holds whole texts. `labels` are as for `HierarchyModel`."""

    config: RetrievalConfig
    config_class = RetrievalConfig
    predictor_class = RetrievalPredictor
    head: NameHead

    def __init__(self, config: RetrievalConfig) -> None:
        if config.format_version > 1:  # format 1 told 1 from 1.0, and its weights follow its labels as they are
            config.add_paths(config.paths or [], {})
        super().__init__(config)
        self.name_vectors = NameVectors()

    def build_head(self) -> Head:
        config = self.config
        competing = 1 if config.top_down else len(config.paths or [])  # its forks have divided the chance already
        return NameHead(
            Taxonomy(config.paths or []),
            config.path_counts or [],
            self.width,
            lstm_size=config.lstm_size,
            pooling=config.window_pooling,
            whole_paths=not config.top_down,
            dropout=config.head_dropout,
            offset_dropout=config.offset_dropout,
            loss=label_loss(config.independent_labels, config.label_smoothing_factor, competing),
        )

    def label_axes(self) -> LabelAxes:
        return {"offsets": (self.head.taxonomy.nodes,)}

    def head_alone(self) -> Head:
        self.name_vectors.update(self)
        return self.head

    def with_encoder(self, encoder: nn.Module, source: dict[str, object] | None = None) -> Self:
        twin = super().with_encoder(encoder, source)
        twin.head, twin.name_vectors = copy.copy(self.head), NameVectors()
        twin.head._buffers = dict(self.head._buffers)  # so that it has names of its own
        return twin

    def forward_features(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> Features:
        """A vector for each window. It also brings the head's names up to date."""
        self.name_vectors.update(self)
        windows, vectors = self.window_vectors(input_ids, real_tokens(input_ids, attention_mask))
        counts = windows.rows.bincount()
        padded = nn.utils.rnn.pad_sequence(list(vectors.split(counts.tolist())), batch_first=True)
        return Features(padded, torch.arange(padded.shape[1], device=counts.device) < counts[:, None])

    def add_labels(
        self, paths: Iterable[Sequence[str]], descriptions: Mapping[tuple[str, ...], str] | None = None
    ) -> None:
        """Make more labels predictable, by their names, with no training.

        Args:
            paths: Each is a list of names, from the top of the tree.
            descriptions: What some paths, new or old, stand for.
        """
        config, old_head, old_axes, old_paths = self.config, self.head, self.label_axes(), self.config.paths or []
        memory, lexicon = self.memory, self.lexicon
        config.add_paths(list(paths), descriptions or {})
        self.head = head = cast(NameHead, self.build_head().to(self.device).train(self.training))
        head.reset_parameters()
        axes, paths = self.label_axes(), config.paths or []
        if lexicon:
            self.set_lexicon(Lexicon(len(lexicon.slots), len(lexicon.idf) - 1, len(paths)))
            for each, labels in [(old_axes, old_paths), (axes, paths)]:
                each |= {"lexicon.weights": (None, labels), "lexicon.log_counts": (labels,)}
        inherit(old_head, old_axes, head, axes)
        if memory:
            self.set_memory(memory)
        config.card = {key: value for key, value in (config.card or {}).items() if key != "scores"}  # of fewer labels
        self.name_outputs()
        self.name_vectors = NameVectors()
