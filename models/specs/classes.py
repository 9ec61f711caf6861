"""The fields of the models that answer with flat classes: of one text, or of two."""

from collections.abc import Callable
from contextlib import suppress

from ..runtime.predictions import Label
from .base import LEXICON_HELP, EncoderSpec, WholeTextSpec, spec_class
from .options import option
from .rating import LOSS_HELP, LOSSES, ScaleSpec

LABEL_TYPES: dict[str, Callable[[str], Label]] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": lambda name: bool(["False", "True"].index(name)),
}
SMOOTHING_HELP = "Label smoothing in the cross-entropy."
# `ordered` is a column option, which is None until the rows have been seen.
OF_CLASSES, OF_A_SCALE = {"ordered": (False, None)}, {"ordered": (True, None)}


@spec_class
class ClassSpec(EncoderSpec):
    classes: list[str] | None = None  # in the order of the logits
    class_counts: list[int] | None = None  # of the training rows
    label_type: str = "str"  # of LABEL_TYPES: what the labels were in the training rows
    # One class a row is the one whose probability is most times its threshold. Of several, each must reach its own.
    thresholds: list[float] | None = None

    def label_names(self) -> list[str]:
        return self.classes or []

    def label_values(self) -> list[Label]:
        """As predictions have them. They stay names if one that was added later has another type."""
        with suppress(ValueError):
            return list(map(LABEL_TYPES[self.label_type], self.label_names()))
        return list(self.label_names())

    @property
    def rarest(self) -> int:
        """The number of the class with the fewest training rows; of several, the last."""
        counts = self.class_counts or []
        return min(reversed(range(len(counts))), key=counts.__getitem__)


@spec_class
class ClassifySpec(WholeTextSpec, ClassSpec):
    model_type = "headzoo-classify"
    summary = "Gives a text one `label` and its `score` or, where rows had any number, `labels` and their `scores`."

    several_labels: bool = False
    descriptions: list[str] | None = None  # follows `classes`
    head_dropout: float = option(0.2, "Dropout on the text vector.", within=(0, 1))
    lexicon: bool = option(True, LEXICON_HELP)
    label_smoothing_factor: float = option(0.0, SMOOTHING_HELP, within=(0, 1))

    @property
    def independent_labels(self) -> bool:
        return self.several_labels

    @property
    def wants_lexicon(self) -> bool:
        return self.lexicon


@spec_class
class PairSpec(ClassSpec, ScaleSpec):
    model_type = "headzoo-pair"
    summary = "Gives two texts one `label` and a `score` and, on an ordered scale, a real `rating`."
    example = ("Put the first text here.", "And the second here.")
    texts_per_input = 2

    ordered: bool = False  # whether it has the fields of a scale, in place of those of classes
    loss: str = option("ordinal", f"On a scale: {LOSS_HELP.lower()}", choices=LOSSES, only=OF_A_SCALE)
    apart: bool | None = option(
        None, "Encode each text alone, and compare the vectors (default: on a scale, with a sentence encoder)."
    )
    running_text: bool | None = option(
        None, "The second text follows the first, so a cut keeps the words at the join (default: as the rows show)."
    )
    passages: bool | None = option(
        None,
        "Read adjacent rows of running text as one passage (default: when fine-tuning on such rows).",
        only={"apart": (False, None), **OF_CLASSES},
    )
    class_weights: bool = option(
        False, "Weigh each class in the loss by the inverse of its share of the rows.", only=OF_CLASSES
    )
    tune_threshold: bool = option(
        True, "Calibrate the scores and choose the thresholds on the validation rows.", only=OF_CLASSES
    )
    majority_ratio: float = option(
        2.0,
        "Spread the commonest class over the epochs, down to this many rows for each other row. 0 for never.",
        within=(0, 1e6),
        only={"tune_threshold": (True,), **OF_CLASSES},
    )
    label_smoothing_factor: float = option(0.0, SMOOTHING_HELP, within=(0, 1), only=OF_CLASSES)

    @property
    def rows_share_tokens(self) -> bool:
        return bool(self.passages)

    def label_names(self) -> list[str]:
        return ScaleSpec.label_names(self) if self.ordered else ClassSpec.label_names(self)
