"""Rating a text on an ordered scale."""

from typing import Any

from torch import Tensor

from .config import TOKEN_DROPOUT_HELP, TOKEN_SPAN_HELP, option
from .families.whole_text import ENDING_SHARE_HELP, WholeTextConfig, WholeTextModel
from .heads.base import Head
from .heads.losses import REGRESSION_LOSSES
from .heads.rating import OrdinalHead, RatingHead, RegressionHead, SoftmaxHead
from .runtime.abstention import flagged
from .saving.inheritance import LabelAxes

LOSSES = ("ordinal", "cross_entropy", *REGRESSION_LOSSES)


class RatingConfig(WholeTextConfig):
    model_type = "headzoo-rating"

    levels: list[float | int] | None = None  # the values that `label` can take, rising
    level_names: list[str] | None = None  # for a scale of words, whose levels are 1, 2, 3, ...
    level_counts: list[int] | None = None  # of the training rows
    loss: str = option("ordinal", "The loss, and with it the kind of head.", choices=LOSSES)
    ending_share: float = option(0.5, ENDING_SHARE_HELP, within=(0, 1))  # a review often ends with its verdict
    token_dropout: float = option(0.55, TOKEN_DROPOUT_HELP, within=(0, 0.9))
    token_dropout_span: int = option(12, TOKEN_SPAN_HELP, within=(1, 1024))  # "not" stays with what it negates


class RatingModel(WholeTextModel):
    """`labels` are ratings in the user's units. What the logits mean depends on the head."""

    config: RatingConfig
    config_class = RatingConfig
    head: RatingHead
    predict_options = ("min_precision",)
    summary = "Gives a text a real `rating` and a `label` on an ordered scale."

    def label_names(self) -> list[str]:
        return self.config.level_names or [f"{level:g}" for level in self.config.levels or []]

    def label_axes(self) -> LabelAxes:
        levels = self.label_names()
        if self.config.loss == "cross_entropy":
            return dict.fromkeys(("output.weight", "output.bias"), (levels,))
        return {"cuts": (levels[:-1],)} if self.config.loss == "ordinal" else {}  # a cut goes with the level below it

    def build_head(self) -> Head:
        config, levels = self.config, self.config.levels or []
        if len(levels) < 2 or levels != sorted(set(levels)):
            raise ValueError("levels must be two or more rising numbers")
        if config.loss == "ordinal":
            return OrdinalHead(self.width, levels, config.level_counts or [1] * len(levels))
        if config.loss == "cross_entropy":
            return SoftmaxHead(self.width, levels)
        return RegressionHead(self.width, levels, config.loss)

    def postprocess(self, logits: Tensor, min_precision: float | None = None) -> list[dict[str, Any]]:
        """`rating` is a real number within the scale, `label` one of its levels, and `score` that level's chance."""
        head = self.head
        steps, numbers = head.decode(logits.float())
        low, high = head.levels[0], head.levels[-1]
        ratings = (low + head.unit * steps.cpu().double()).clamp(low, high)  # MPS has no float64
        labels = self.config.level_names or head.levels
        rows = zip(ratings.tolist(), numbers.tolist(), head.chances(logits.float()).tolist(), strict=True)
        return flagged([{"rating": r, "label": labels[n], "score": each[n]} for r, n, each in rows], min_precision)
