"""What the models of label trees share: one logit for each path, a lexicon, and decoding one path or several."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from transformers.modeling_outputs import SequenceClassifierOutput

from ..base import HeadzooModel
from ..config import HeadzooConfig, option
from ..heads.lexicon import Lexicon
from ..heads.taxonomy import STOP
from ..runtime.abstention import check_precision, check_top_k

LEXICON_HELP = "Blend in a linear model on the text's tokens."


class PathConfig(HeadzooConfig):
    paths: list[list[str]] | None = None  # in the order of the logits; a label is a position in this list
    threshold: float | None = None  # where rows have several paths: how likely one must be, as a share of the best
    temperature: float = 1.0  # divides the logits, so that the best path's score is its chance of being right
    lexicon_size: int | None = None  # tokens that have weights, once a lexicon is fitted
    lexicon: bool = option(True, LEXICON_HELP)
    label_smoothing_factor: float = option(0.0, "Label smoothing in the head's cross-entropies.", within=(0, 1))


class PathModel(HeadzooModel):
    """The softmax of its logits is the probability of each of `config.paths`; several true paths share it equally.

    `labels` is (rows,) or, for several paths a row, (rows, most paths) padded with IGNORED_LABEL.
    """

    config: PathConfig
    predict_options: ClassVar[tuple[str, ...]] = ("min_precision", "threshold", "top_k")

    def __init__(self, config: PathConfig) -> None:
        super().__init__(config)
        if config.lexicon_size is not None:
            self.head.lexicon = Lexicon(config.text_config.vocab_size, config.lexicon_size, len(config.paths or []))

    def label_names(self) -> list[str]:
        return [" > ".join(path) for path in self.config.paths or []]

    def set_lexicon(self, lexicon: Lexicon) -> None:
        self.head.lexicon = lexicon.to(self.device)
        self.config.lexicon_size = len(lexicon.idf) - 1

    def add_token_evidence(self, output: SequenceClassifierOutput, input_ids: Tensor, real: Tensor) -> None:
        """The logits include the lexicon, if there is one. The loss is the head's own: the lexicon is not trained."""
        if lexicon := getattr(self.head, "lexicon", None):
            output.logits = lexicon(output.logits, input_ids, real)

    def postprocess(
        self,
        logits: Tensor,
        top_k: int | None = None,
        threshold: float | None = None,
        min_precision: float | None = None,
    ) -> list[dict[str, Any]]:
        """The best `path` and its `score`. `top_k` adds that many paths; a threshold adds `paths` and `scores`."""
        check_top_k(top_k)
        if threshold is not None and not 0 < threshold <= 1:
            raise ValueError(f"threshold must be above 0 and at most 1, not {threshold}")
        paths, threshold = self.config.paths or [], threshold or self.config.threshold
        chances = (logits / self.config.temperature).softmax(-1)
        counts = (chances >= (threshold or 2) * chances.amax(-1, keepdim=True)).sum(-1).tolist()
        scores, numbers = chances.topk(min(max(top_k or 1, *counts), len(paths)))
        predictions = []
        for count, *row in zip(counts, numbers.tolist(), scores.tolist(), strict=True):
            ranked = [{"path": list(paths[number]), "score": score} for number, score in zip(*row, strict=True)]
            prediction = dict(ranked[0])
            if threshold:
                prediction |= {f"{key}s": [answer[key] for answer in ranked[:count]] for key in ("path", "score")}
            predictions.append(prediction | {"top_k": ranked[:top_k]} if top_k else prediction)
        if threshold and min_precision is not None:
            raise ValueError("min_precision is for one path a row; with several, raise the threshold")
        return predictions if min_precision is None else self._surest(predictions, chances, min_precision)

    def _surest(self, predictions: list[dict[str, Any]], chances: Tensor, least: float) -> list[dict[str, Any]]:
        """Each row's deepest node whose paths together are that likely.

        Where there is none, the path is empty and the score is that of the likeliest node, which is below the bar.
        """
        check_precision(least)
        taxonomy: Any = self.head.taxonomy
        routes, nodes = taxonomy.routes.to(chances.device), taxonomy.nodes
        totals = chances.new_zeros(len(chances), len(nodes) + 1)
        for level in routes.T:
            totals.index_add_(1, level, chances)
        totals = totals[:, :-1].clamp(max=1)
        depths = totals.new_tensor([0 if node[-1] == STOP else len(node) for node in nodes])
        ranks, numbers = ((depths + totals / 2) * (totals >= least) * (depths > 0)).max(1)
        is_sure = ranks > 0
        scores = torch.where(is_sure, totals.gather(1, numbers[:, None])[:, 0], totals.amax(1))
        rows = zip(predictions, is_sure.tolist(), numbers.tolist(), scores.tolist(), strict=True)
        return [
            row
            | {"path": list(nodes[number]) if sure else [], "score": score, "unsure": not sure}
            | {"best": {"path": row["path"], "score": row["score"]}}
            for row, sure, number, score in rows
        ]
