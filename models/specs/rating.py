"""The fields of the models that answer on an ordered scale."""

from .base import ENDING_SHARE_HELP, TOKEN_DROPOUT_HELP, TOKEN_SPAN_HELP, EncoderSpec, WholeTextSpec, spec_class
from .options import option

LOSSES = ("ordinal", "cross_entropy", "mse", "smooth_l1", "masked_mse", "masked_smooth_l1")
LOSS_HELP = "The loss, and with it the kind of head."


@spec_class
class ScaleSpec(EncoderSpec):
    levels: list[float | int] | None = None  # the values that `label` can take, rising
    level_names: list[str] | None = None  # for a scale of words, whose levels are 1, 2, 3, ...
    level_counts: list[int] | None = None  # of the training rows
    loss: str = option("ordinal", LOSS_HELP, choices=LOSSES)

    def label_names(self) -> list[str]:
        return self.level_names or [f"{level:g}" for level in self.levels or []]


@spec_class
class RatingSpec(WholeTextSpec, ScaleSpec):
    model_type = "headzoo-rating"
    summary = "Gives a text a real `rating` and a `label` on an ordered scale."

    ending_share: float = option(0.5, ENDING_SHARE_HELP, within=(0, 1))  # a review often ends with its verdict
    token_dropout: float = option(0.55, TOKEN_DROPOUT_HELP, within=(0, 0.9))
    token_dropout_span: int = option(12, TOKEN_SPAN_HELP, within=(1, 1024))  # "not" stays with what it negates
