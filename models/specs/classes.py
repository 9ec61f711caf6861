"""The fields of the model that gives two texts one class."""

from .base import EncoderSpec, spec_class
from .options import option


@spec_class
class PairSpec(EncoderSpec):
    model_type = "headzoo-pair"
    summary = "Gives two texts one `label`, and a `score`."
    example = ("Put the first text here.", "And the second here.")
    texts_per_input = 2

    classes: list[str] | None = None  # in the order of the logits
    class_counts: list[int] | None = None  # of the training rows
    thresholds: list[float] | None = None  # the answer is the class whose probability is most times its threshold
    running_text: bool | None = option(
        None, "The second text follows the first, so a cut keeps the words at the join (default: as the rows show)."
    )
    class_weights: bool = option(False, "Weigh each class in the loss by the inverse of its share of the rows.")
    tune_threshold: bool = option(True, "Calibrate the scores and choose the thresholds on the validation rows.")
    majority_ratio: float = option(
        2.0,
        "Spread the commonest class over the epochs, down to this many rows for each other row. 0 for never.",
        within=(0, 1e6),
        only={"tune_threshold": (True,)},
    )
    label_smoothing_factor: float = option(0.0, "Label smoothing in the cross-entropy.", within=(0, 1))

    def label_names(self) -> list[str]:
        return self.classes or []

    @property
    def rarest(self) -> int:
        """The number of the class with the fewest training rows; of several, the last."""
        counts = self.class_counts or []
        return min(reversed(range(len(counts))), key=counts.__getitem__)
