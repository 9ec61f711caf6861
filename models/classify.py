"""Classification into flat classes: one a row, or any number."""

from typing import Any, Self

import torch

from .base import HeadzooModel
from .config import HeadzooConfig
from .heads.base import Head
from .heads.losses import label_loss
from .heads.taxonomy import Taxonomy
from .heads.tree import NODE_TENSORS, TreeHead
from .runtime.classes import ClassPredictor, LabelsPredictor
from .runtime.predictor import Predictor
from .saving.inheritance import LabelAxes
from .specs.classes import ClassifySpec

STATE_SIZE = 32


class ClassifyConfig(ClassifySpec, HeadzooConfig):
    pass


class ClassifyModel(HeadzooModel):
    """Its head is that of a tree with one level. `labels` are positions in `config.classes`.

    They are (rows,) or, for several a row, padded with IGNORED_LABEL to (rows, most labels).
    """

    config: ClassifyConfig
    config_class = ClassifyConfig
    head: TreeHead

    def build_head(self) -> Head:
        config, names = self.config, self.config.label_names()
        loss = label_loss(config.several_labels, config.label_smoothing_factor, len(names))
        return TreeHead(Taxonomy([[name] for name in names]), self.width, STATE_SIZE, config.head_dropout, loss)

    def predictor(self) -> Predictor[Any, Any]:
        kind = LabelsPredictor if self.config.several_labels else ClassPredictor
        return kind(self.config, self.text_tokenizer, self.backend)

    def label_axes(self) -> LabelAxes:
        return dict.fromkeys(NODE_TENSORS, (self.head.taxonomy.nodes,))

    @classmethod
    def _around(cls, *args: Any) -> Self:
        model = super()._around(*args)
        config, head = model.config, model.head
        head.read_names(model.embed, dict(zip(config.label_names(), config.descriptions or [], strict=False)))
        if config.several_labels and config.class_counts:  # each label starts as common as it is
            counts = dict(zip(config.label_names(), config.class_counts, strict=True))
            rows = torch.tensor([1.0 + counts[name] for [name] in head.taxonomy.nodes])
            head.node_bias.data = (rows / rows.mean()).log()
        return model
