"""Rating a text on an ordered scale."""

from typing import Any

import torch

from .base import HeadzooModel
from .config import HeadzooConfig
from .heads.base import Head
from .heads.rating import RegressionHead, scale_axes, scale_head
from .runtime.scales import REGRESSION_SLOPE, ScalePredictor, halfway_cuts
from .saving.inheritance import LabelAxes
from .specs.rating import RatingSpec


class RatingConfig(RatingSpec, HeadzooConfig):
    pass


class RatingModel(HeadzooModel):
    """`labels` are ratings in the user's units. What the logits mean depends on the head."""

    config: RatingConfig
    config_class = RatingConfig
    predictor_class = ScalePredictor

    def label_axes(self) -> LabelAxes:
        return scale_axes(self.config)

    def build_head(self) -> Head:
        head = scale_head(self.config, self.width)
        if isinstance(head, RegressionHead) and self.config.format_version == 1:  # its weights hold its calibration
            head.register_buffer("cuts", torch.empty(len(head.levels) - 1))
            head.register_buffer("slope", torch.empty(1))
        return head

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """The cuts and the slope of a regression head of format 1 become the config's calibration."""
        loaded = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        if hasattr(model.head, "slope"):
            slope, cuts = model.head.slope.item(), model.head.cuts.cpu().numpy()
            model.config.temperature = REGRESSION_SLOPE / slope
            model.config.shifts = (slope * (halfway_cuts(model.config.levels) - cuts)).tolist()
        return loaded
