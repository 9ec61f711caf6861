"""Classification into a label tree."""

from typing import Any

from .config import TOKEN_DROPOUT_HELP, option
from .families.paths import LEXICON_HELP, PathConfig, PathModel
from .families.whole_text import WholeTextConfig, WholeTextModel
from .heads.base import Head
from .heads.levels import DecoderHead, MlpHead
from .heads.taxonomy import Taxonomy
from .heads.tree import TreeHead
from .saving.inheritance import LabelAxes

TREE = {"head": ("tree",)}
DECODER = {"head": ("decoder",)}


class HierarchyConfig(WholeTextConfig, PathConfig):
    model_type = "headzoo-hierarchy"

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


class HierarchyModel(PathModel, WholeTextModel):
    config: HierarchyConfig
    config_class = HierarchyConfig
    summary = "Gives a text its `path` in a tree of labels, and a `score`."

    def build_head(self) -> Head:
        config = self.config
        taxonomy = Taxonomy(config.paths or [])
        width, smoothing = self.width, config.label_smoothing_factor
        if config.head == "tree":
            return TreeHead(taxonomy, width, config.state_size, config.head_dropout, smoothing)
        if config.threshold is not None:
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
            return dict.fromkeys(("names", "node_vectors", "node_bias", "state_output"), (nodes,))
        return {
            f"classifiers.{number}.{len(classifier) - 1}.{part}": (nodes[level],)
            for number, (classifier, level) in enumerate(zip(head.classifiers, head.taxonomy.levels, strict=True))
            for part in ("weight", "bias")
        }

    def set_up(self) -> None:
        super().set_up()
        if isinstance(self.head, TreeHead):
            self.head.read_names(self.embed)
