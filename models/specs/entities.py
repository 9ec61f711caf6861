"""The fields of the taggers of named entities."""

from ..runtime.tags import tag_names
from .base import ModelSpec, WindowedSpec, spec_class
from .options import option

WINDOWED_GROUPS = ("word", "lemma", "pos", "shape", "gazetteer")
FEATURE_GROUPS = (*WINDOWED_GROUPS, "prefixes", "suffixes", "capitalised", "all_capitals", "first", "index", "pairs")


@spec_class
class EntitySpec(ModelSpec):
    summary = "Finds the named `entities` of a text, each with its type and its place."
    hub_task = "token-classification"

    entity_types: list[str] | None = None
    entity_counts: list[int] | None = None  # in the training rows
    # How raw text is split; see `word_spans`.
    word_joints: list[str] | None = None
    kept_words: list[str] | None = None
    by_sentence: bool = False  # the training rows were single sentences, so raw text is tagged one at a time

    def label_names(self) -> list[str]:
        return self.entity_types or []

    def output_names(self) -> list[str]:
        return tag_names(self.label_names())


@spec_class
class NerSpec(EntitySpec, WindowedSpec):
    model_type = "headzoo-ner"

    # Not options here: every word needs a state of its own.
    pooling: str = "mean"
    text_prefix: str = ""
    token_dropout: float = 0.0
    token_dropout_span: int = 1
    head: str = option("crf", "crf: the best valid sequence; softmax: each word alone.", choices=("crf", "softmax"))
    head_dropout: float = option(0.1, "Dropout on the word vectors.", within=(0, 1))


@spec_class
class FeatureTaggerSpec(EntitySpec):
    model_type = "headzoo-ner-features"

    table_sizes: list[int] | None = None  # of the features, the lemmas and the gazetteer
    feature_groups: list[str] = option(
        [name for name in FEATURE_GROUPS if name != "pos"], "What the model sees.", choices=FEATURE_GROUPS
    )
    window: int = option(2, "Words on each side that it sees.", within=(0, 10))
    learner: str = option("logistic", "Logistic regression, or the perceptron.", choices=("logistic", "perceptron"))
    cost: float = option(3.0, "C: the inverse of the L2 penalty.", within=(1e-6, 1e6), only={"learner": ("logistic",)})
