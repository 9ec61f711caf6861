"""Classification into one path of a label tree."""

import os
from typing import Any, Self

from torch import Tensor
from transformers.modeling_outputs import SequenceClassifierOutput

from .base import Head, HeadzooModel
from .batching import real_tokens
from .config import ENDING_SHARE_HELP, TOKEN_DROPOUT_HELP, HeadzooConfig, option
from .level_heads import DecoderHead, MlpHead
from .lexicon import Lexicon
from .taxonomy import Taxonomy
from .tree_head import TreeHead

TREE = {"head": ("tree",)}
DECODER = {"head": ("decoder",)}


class HierarchyConfig(HeadzooConfig):
    model_type = "headzoo-hierarchy"

    paths: list[list[str]] | None = None  # in the order of the logits; a label is a position in this list
    lexicon_size: int | None = None  # tokens that have weights, once a lexicon is fitted
    head: str = option(
        "tree",
        "tree: a GRU over the text and the labels' names; decoder: the original GRU decoder; mlp: one MLP a level.",
        choices=("tree", "decoder", "mlp"),
    )
    token_dropout: float = option(0.6, TOKEN_DROPOUT_HELP, within=(0, 0.9))  # a topic survives missing words
    ending_share: float = option(0.0, ENDING_SHARE_HELP, within=(0, 1))
    label_smoothing_factor: float = option(0.0, "Label smoothing in the head's cross-entropies.", within=(0, 1))
    state_size: int = option(32, "Width of the GRU.", within=(1, 4096), only=TREE)
    head_dropout: float = option(0.2, "Dropout on the text vector.", within=(0, 1), only=TREE)
    lexicon: bool = option(True, "Blend in a linear model on the text's tokens.", only=TREE)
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


class HierarchyModel(HeadzooModel):
    """Its logits are (rows, paths), and their softmax is the probability of each of `config.paths`."""

    config: HierarchyConfig
    config_class = HierarchyConfig

    def build_head(self) -> Head:
        config = self.config
        taxonomy = Taxonomy(config.paths or [])
        width, smoothing = self.width, config.label_smoothing_factor
        if config.head == "tree":
            head = TreeHead(taxonomy, width, config.state_size, config.head_dropout, smoothing)
            if config.lexicon_size is not None:
                head.lexicon = Lexicon(config.text_config.vocab_size, config.lexicon_size, len(taxonomy.paths))
            return head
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

    @classmethod
    def from_encoder(cls, name_or_path: str | os.PathLike[str], **options: Any) -> Self:
        model = super().from_encoder(name_or_path, **options)
        if isinstance(model.head, TreeHead):
            model.head.read_names(model.embed)
        return model

    def set_lexicon(self, lexicon: Lexicon) -> None:
        self.head.lexicon = lexicon.to(self.device)
        self.config.lexicon_size = len(lexicon.idf) - 1

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> SequenceClassifierOutput:
        """The logits include the lexicon, if there is one. The loss is the head's own: the lexicon is not trained."""
        output = super().forward(input_ids, attention_mask, token_type_ids, labels)
        if lexicon := getattr(self.head, "lexicon", None):
            output.logits = lexicon(output.logits, input_ids, real_tokens(input_ids, attention_mask))
        return output

    def postprocess(self, logits: Tensor, top_k: int | None = None) -> list[dict[str, Any]]:
        """The best `path` and its probability as `score`; with `top_k`, also that many paths, best first."""
        if top_k is not None and top_k < 1:
            raise ValueError(f"top_k must be at least 1, not {top_k}")
        paths = self.config.paths or []
        scores, numbers = logits.softmax(-1).topk(min(top_k or 1, len(paths)))
        predictions = []
        for row in zip(numbers.tolist(), scores.tolist(), strict=True):
            ranked = [{"path": list(paths[number]), "score": score} for number, score in zip(*row, strict=True)]
            predictions.append({**ranked[0], "top_k": ranked} if top_k else ranked[0])
        return predictions
