"""Named entities without a transformer: a linear model on features of each word and its neighbours."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .batching import IGNORED_LABEL, batches_by_length, token_budget
from .config import option
from .families.entities import EntityConfig, EntityModel, Passage
from .families.word_features import FEATURE_GROUPS, KeyTable, feature_keys
from .heads.crf import Crf, ScoredRun
from .heads.dtypes import AlwaysFp32

log = logging.getLogger("headzoo")
TABLES = ("features", "lemmas", "gazetteer")


class FeatureTaggerConfig(EntityConfig):
    model_type = "headzoo-ner-features"

    table_sizes: list[int] | None = None  # follows TABLES
    feature_groups: list[str] = option(
        [name for name in FEATURE_GROUPS if name != "pos"], "What the model sees.", choices=FEATURE_GROUPS
    )
    window: int = option(2, "Words on each side that it sees.", within=(0, 10))
    learner: str = option("logistic", "Logistic regression, or the perceptron.", choices=("logistic", "perceptron"))
    cost: float = option(3.0, "C: the inverse of the L2 penalty.", within=(1e-6, 1e6), only={"learner": ("logistic",)})


class FeatureTaggerModel(AlwaysFp32, EntityModel):
    """scikit-learn fits one binary model for each tag; they are kept as tensors, and decoded as a valid sequence."""

    config: FeatureTaggerConfig
    config_class = FeatureTaggerConfig
    main_input_name = "rows"

    def __init__(self, config: FeatureTaggerConfig) -> None:
        super().__init__(config)
        self.crf = Crf(config.entity_types or [], learnt=False)
        sizes = config.table_sizes or [0] * len(TABLES)
        for name, size in zip(TABLES, sizes, strict=True):
            self.register_buffer(name, torch.zeros(2, size, dtype=torch.long))
        self.weights = nn.Parameter(torch.zeros(sizes[0] + 1, len(self.crf.tags)))  # row 0 is for unknown features
        self.bias = nn.Parameter(torch.zeros(len(self.crf.tags)))
        self.post_init()
        self._warned = False

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Always in fp32, as a head is."""
        return super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs | {"dtype": torch.float32})

    def table(self, name: str) -> KeyTable:
        return KeyTable(*self.get_buffer(name).cpu().numpy())

    def set_table(self, name: str, table: KeyTable) -> None:
        self.register_buffer(name, torch.from_numpy(np.stack([table.keys, table.values])))
        self.config.table_sizes = [self.get_buffer(name).shape[1] for name in TABLES]

    def keys(self, passages: Sequence[Passage]) -> np.ndarray:
        config = self.config
        return feature_keys(
            passages, config.feature_groups, config.window, self.table("lemmas"), self.table("gazetteer")
        )

    def forward(self, rows: Tensor) -> Tensor:
        """Each word's rows of `weights`, (words, features) -> log probabilities up to a constant, (words, tags)."""
        return nn.functional.logsigmoid(nn.functional.embedding_bag(rows, self.weights, mode="sum") + self.bias)

    @torch.no_grad()
    def find_runs(self, passages: Sequence[Passage]) -> list[list[ScoredRun]]:
        if "pos" in self.config.feature_groups and not self._warned and any(each.pos is None for each in passages):
            log.warning("This model was trained with parts of speech (POS), and is given none: expect more mistakes")
            self._warned = True
        logits = self(torch.from_numpy(self.table("features").get(self.keys(passages), 0)).to(self.device)).cpu()
        return decode_words(self.crf, logits, [len(each.spans) for each in passages], self.config.temperature)


def decode_words(crf: Crf, logits: Tensor, lengths: Sequence[int], temperature: float = 1.0) -> list[list[ScoredRun]]:
    """`logits` is (words, tags), for passages of these lengths, one after another."""
    parts = logits.split(list(lengths))
    found: dict[int, list[ScoredRun]] = {}
    for rows in batches_by_length(lengths, token_budget(logits.device)):
        padded = nn.utils.rnn.pad_sequence([parts[row] for row in rows], True, IGNORED_LABEL)
        found.update(zip(rows, crf.decode(padded, temperature), strict=True))
    return [found[row] for row in range(len(lengths))]
