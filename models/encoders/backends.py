"""Running a model on tokens with torch. An exported model's backend, in `onnx_graph`, differs only in its encoder."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..runtime.lengths import batches_by_length, equal_runs
from ..runtime.tokenizing import Tokens
from .batching import reuse_freed_memory, token_budget
from .loading import encode_tokens, encoder_precision
from .packed import fixed_weights

ResultT = TypeVar("ResultT")


class TorchBackend:
    def __init__(self, model: Any) -> None:
        self.model = model  # a `HeadzooModel`

    def token_states(self, real: Tensor, tokens: dict[str, Tensor]) -> Tensor:
        """As `encode_tokens`."""
        encoder, config = self.model.encoder, self.model.config
        is_cast = encoder.dtype != torch.float32  # then the weights' own type decides
        with nullcontext() if is_cast else encoder_precision(config.precision, real.device):
            return encode_tokens(encoder, real, tokens, config.padding_free)

    def logits(self, tokens: Tokens) -> list[np.ndarray]:
        return self._infer(tokens, lambda batch: self.model(**batch).logits.cpu().numpy())

    def features(self, tokens: Tokens) -> list[Tensor]:
        """What the head reads of each row, on the CPU."""
        return self._infer(tokens, lambda batch: self.model.forward_features(**batch).rows())

    def save(self, folder: Path) -> None:
        """Write what the model's own weights lack."""

    def map_batches(self, answer: Callable[[list[int]], ResultT], lengths: Sequence[int]) -> list[ResultT]:
        """`answer` for each batch of row numbers, without gradients."""
        # Inference mode is quicker, but a tensor that an encoder caches in it would break training later.
        with torch.no_grad(), fixed_weights(self.model.encoder, self.model.device):
            return list(map(answer, batches_by_length(lengths, token_budget(self.model.device))))

    def _infer(self, tokens: Tokens, run: Callable[[dict[str, Tensor]], Iterable[ResultT]]) -> list[ResultT]:
        """Call `run` without dropout on batches of like length, and put its results back in input order."""
        device, ids = self.model.device, tokens["input_ids"]
        runs = equal_runs(ids) if self.model.config.rows_share_tokens else [[row] for row in range(len(ids))]

        def answer(numbers: list[int]) -> list[tuple[int, ResultT]]:
            rows = [row for number in numbers for row in runs[number]]
            batch = self.model.collate([{name: values[row] for name, values in tokens.items()} for row in rows])
            return list(zip(rows, run({name: values.to(device) for name, values in batch.items()}), strict=True))

        reuse_freed_memory()
        with without_dropout(self.model):
            results = dict(chain.from_iterable(self.map_batches(answer, [len(ids[rows[0]]) for rows in runs])))
        return [results[row] for row in range(len(ids))]


@contextmanager
def without_dropout(model: nn.Module) -> Iterator[None]:
    was_training = model.training
    if any(part.training for part in model.modules()):  # looking is far quicker than setting
        model.eval()
    try:
        yield
    finally:
        if was_training:
            model.train()
