"""Classification into a label tree."""

from typing import Any, Self

from .base import HeadzooModel
from .config import HeadzooConfig
from .heads.base import Head
from .heads.levels import DecoderHead, MlpHead
from .heads.losses import label_loss
from .heads.taxonomy import Taxonomy
from .heads.tree import NODE_TENSORS, TreeHead
from .runtime.paths import PathPredictor
from .saving.inheritance import LabelAxes
from .specs.paths import HierarchySpec


class HierarchyConfig(HierarchySpec, HeadzooConfig):
    pass


class HierarchyModel(HeadzooModel):
    """`labels` are positions in `config.paths`: (rows,) or, for several a row, padded to (rows, most paths)."""

    config: HierarchyConfig
    config_class = HierarchyConfig
    predictor_class = PathPredictor

    def build_head(self) -> Head:
        config = self.config
        taxonomy = Taxonomy(config.paths or [])
        width, smoothing = self.width, config.label_smoothing_factor
        if config.head == "tree":
            loss = label_loss(config.independent_labels, smoothing, len(taxonomy.paths))
            return TreeHead(taxonomy, width, config.state_size, config.head_dropout, loss)
        if config.several_labels:
            raise ValueError("rows with several paths need the tree head")
        if config.head == "mlp":
            return MlpHead(taxonomy, width, config.classifier_multipliers, smoothing)
        return DecoderHead(
            taxonomy,
            width,
            embedding_size=config.embedding_size,
            input_multipliers=config.input_multipliers,
            classifier_multipliers=config.classifier_multipliers,
            gru_multiplier=config.gru_multiplier,
            gru_layers=config.gru_layers,
            teacher_forcing=config.teacher_forcing,
            smoothing=smoothing,
        )

    def label_axes(self) -> LabelAxes:
        head: Any = self.head
        nodes = head.taxonomy.nodes
        if isinstance(head, TreeHead):
            return dict.fromkeys(NODE_TENSORS, (nodes,))
        return {
            f"classifiers.{number}.{len(classifier) - 1}.{part}": (nodes[level],)
            for number, (classifier, level) in enumerate(zip(head.classifiers, head.taxonomy.levels, strict=True))
            for part in ("weight", "bias")
        }

    @classmethod
    def _around(cls, *args: Any) -> Self:
        model = super()._around(*args)
        if isinstance(model.head, TreeHead):
            model.head.read_names(model.embed, {})
        return model
