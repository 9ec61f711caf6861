"""The fields of the models that answer with a path in a tree of labels."""

from collections.abc import Mapping, Sequence

from ..runtime.names import distinct_paths, path_key, with_ancestors
from .base import LEXICON_HELP, TOKEN_DROPOUT_HELP, EncoderSpec, WholeTextSpec, WindowedSpec, spec_class
from .options import NO_LIMIT, option

UNTUNED_THRESHOLD = 0.3
TREE = {"head": ("tree",)}
DECODER = {"head": ("decoder",)}


@spec_class
class PathSpec(EncoderSpec):
    """There is a logit for each of `paths`."""

    paths: list[list[str]] | None = None
    path_counts: list[int] | None = None  # of the training rows
    several_labels: bool = False  # whether a row may have several paths
    threshold: float | None = None  # if so, how likely one must be; in format 1, as a share of the best
    lexicon: bool = option(True, LEXICON_HELP)
    label_smoothing_factor: float = option(0.0, "Label smoothing in the head's cross-entropies.", within=(0, 1))

    def check(self) -> None:
        super().check()
        self.several_labels |= self.threshold is not None  # format 1 has only the threshold to tell
        if self.several_labels and self.threshold is None:
            self.threshold = UNTUNED_THRESHOLD

    def label_names(self) -> list[str]:
        return [" > ".join(path) for path in self.paths or []]

    @property
    def independent_labels(self) -> bool:
        """In format 1, a row's true paths share one softmax."""
        return self.several_labels and self.format_version > 1

    @property
    def wants_lexicon(self) -> bool:
        return self.lexicon


@spec_class
class HierarchySpec(WholeTextSpec, PathSpec):
    model_type = "headzoo-hierarchy"
    summary = "Gives a text its `path` in a tree of labels, and a `score`."

    head: str = option(
        "tree",
        "tree: a GRU over the text and the labels' names; decoder: the original GRU decoder; mlp: one MLP a level.",
        choices=("tree", "decoder", "mlp"),
    )
    token_dropout: float = option(0.6, TOKEN_DROPOUT_HELP, within=(0, 0.9))  # a topic survives missing words
    state_size: int = option(32, "Width of the GRU.", within=(1, 4096), only=TREE)
    head_dropout: float = option(0.2, "Dropout on the text vector.", within=(0, 1), only=TREE)
    lexicon: bool = option(True, LEXICON_HELP, only=TREE)
    embedding_size: int = option(100, "Width of the GRU's input.", within=(1, 4096), only=DECODER)
    input_multipliers: list[int] = option(
        [1], "Hidden widths of the input MLPs, each as a multiple of the one before.", within=(1, 64), only=DECODER
    )
    classifier_multipliers: list[int] = option(
        [1], "The same for the classifier MLPs.", within=(1, 64), only={"head": ("decoder", "mlp")}
    )
    gru_multiplier: int = option(1, "Width of the GRU as a multiple of embedding_size.", within=(1, 64), only=DECODER)
    gru_layers: int = option(1, "Layers of the GRU.", within=(1, 64), only=DECODER)
    teacher_forcing: float = option(
        0.5, "Chance that a level reads the true label before it, in training.", within=(0, 1), only=DECODER
    )

    @property
    def wants_lexicon(self) -> bool:
        return self.lexicon and self.head == "tree"


@spec_class
class RetrievalSpec(WindowedSpec, PathSpec):
    """`paths` has every node of the tree, since a path may stop at any."""

    model_type = "headzoo-retrieval"
    summary = "Reads a text of any length, and gives its `path` in a tree of labels, and a `score`."

    descriptions: list[str] | None = None  # follows `paths`
    max_windows: int | None = option(None, "Read only this many windows of each text.", within=(1, NO_LIMIT))
    window_pooling: str = option(
        "best",
        "How windows give a label's score. best: from its three best; mean: from all alike.",
        choices=("best", "mean"),
    )
    top_down: bool = option(False, "A softmax at each fork, in place of one over whole paths.")
    lstm_size: int = option(64, "Width of each direction of the LSTM over the windows.", within=(1, 4096))
    head_dropout: float = option(0.1, "Dropout on the window vectors.", within=(0, 1))
    offset_dropout: float = option(
        0.3, "Share of the training rows that are scored by names alone. 1: no label learns an offset.", within=(0, 1)
    )
    labels_per_step: int = option(64, "Label names that each training step encodes afresh.", within=(1, NO_LIMIT))
    token_dropout: float = option(0.5, TOKEN_DROPOUT_HELP, within=(0, 0.9))

    @property
    def read_limit(self) -> int | None:
        if self.max_windows is None:
            return None
        return self.token_limit + (self.max_windows - 1) * (self.window_room - (self.window_overlap or 0))

    def add_paths(self, paths: Sequence[Sequence[str]], descriptions: Mapping[tuple[str, ...], str]) -> None:
        """The labels end up sorted, with all their ancestors, whatever order they came in."""
        if any(isinstance(path, str) or not path or not all(name.strip() for name in path) for path in paths):
            raise ValueError("each path must be a list of names, such as ['Science', 'Physics']")
        old = self.paths or []
        keys = list(map(path_key, old))
        counts = dict(zip(keys, self.path_counts or [], strict=False))
        texts = dict(zip(keys, self.descriptions or [], strict=False))
        texts |= {path_key(path): text for path, text in descriptions.items()}
        nodes = distinct_paths(with_ancestors([*old, *paths]), preferred=old)
        if unknown := texts.keys() - set(map(path_key, nodes)):
            raise ValueError(f"there is a description for {list(min(unknown))}, which is not a label")
        self.paths = nodes
        self.path_counts = [counts.get(path_key(path), 0) for path in nodes]
        self.descriptions = [texts.get(path_key(path), "") for path in nodes]
