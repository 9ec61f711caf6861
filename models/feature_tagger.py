"""Named entities without a transformer: a linear model on features of each word and its neighbours."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .config import PortableConfig
from .heads.dtypes import AlwaysFp32
from .runtime.tokenizing import Tokens
from .runtime.word_features import FeaturePredictor, KeyTable
from .saving.portable import PortableModel
from .specs.entities import FeatureTaggerSpec

TABLES = ("features", "lemmas", "gazetteer")


class FeatureTaggerConfig(FeatureTaggerSpec, PortableConfig):
    pass


class FeatureTaggerModel(AlwaysFp32, PortableModel):
    """scikit-learn fits one binary model for each tag, and they are kept as tensors. It is its predictor's backend."""

    config: FeatureTaggerConfig
    config_class = FeatureTaggerConfig
    main_input_name = "rows"

    def __init__(self, config: FeatureTaggerConfig) -> None:
        super().__init__(config)
        sizes, tags = config.table_sizes or [0] * len(TABLES), len(config.output_names())
        for name, size in zip(TABLES, sizes, strict=True):
            self.register_buffer(name, torch.zeros(2, size, dtype=torch.long))
        self.weights = nn.Parameter(torch.zeros(sizes[0] + 1, tags))  # row 0 is for unknown features
        self.bias = nn.Parameter(torch.zeros(tags))
        self.post_init()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Always in fp32, as a head is."""
        return super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs | {"dtype": torch.float32})

    def table(self, name: str) -> KeyTable:
        return KeyTable(*self.get_buffer(name).cpu().numpy())

    def set_table(self, name: str, table: KeyTable) -> None:
        self.register_buffer(name, torch.from_numpy(np.stack([table.keys, table.values])))
        self.config.table_sizes = [self.get_buffer(name).shape[1] for name in TABLES]

    def predictor(self) -> FeaturePredictor:
        return FeaturePredictor(self.config, {name: self.table(name) for name in TABLES}, self)

    def forward(self, rows: Tensor) -> Tensor:
        """Each word's rows of `weights`, (words, features) -> log probabilities up to a constant, (words, tags)."""
        return nn.functional.logsigmoid(nn.functional.embedding_bag(rows, self.weights, mode="sum") + self.bias)

    @torch.no_grad()
    def logits(self, tokens: Tokens) -> list[np.ndarray]:
        rows = torch.tensor(self.table("features").get(np.concatenate(tokens["keys"]), 0), device=self.device)
        return [part.numpy() for part in self(rows).cpu().split(list(map(len, tokens["keys"])))]
