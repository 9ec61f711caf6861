"""Classification of two texts together."""

from collections.abc import Sequence

from torch import Tensor, nn

from .base import HeadzooModel
from .config import HeadzooConfig
from .heads.base import Head
from .heads.losses import cross_entropy
from .runtime.pairs import PairPredictor
from .saving.inheritance import LabelAxes
from .specs.pair import PairSpec


class PairConfig(PairSpec, HeadzooConfig):
    pass


class PairHead(Head):
    def __init__(self, width: int, counts: Sequence[int], weighted: bool, smoothing: float) -> None:
        super().__init__()
        self.classifier = nn.Linear(width, len(counts))
        self.weights = [sum(counts) / len(counts) / count for count in counts] if weighted else None
        self.smoothing = smoothing

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits = self.classifier(features)
        if labels is None:
            return logits, None
        weights = None if self.weights is None else logits.new_tensor(self.weights)
        return logits, cross_entropy(logits, labels, self.smoothing, weights)


class PairModel(HeadzooModel):
    """An input is two texts. The logits are (rows, classes)."""

    config: PairConfig
    config_class = PairConfig
    predictor_class = PairPredictor

    def label_axes(self) -> LabelAxes:
        return dict.fromkeys(("classifier.weight", "classifier.bias"), (self.label_names(),))

    def build_head(self) -> Head:
        config = self.config
        return PairHead(self.width, config.class_counts or [], config.class_weights, config.label_smoothing_factor)
