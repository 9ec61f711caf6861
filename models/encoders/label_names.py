"""Keeping the vectors of a retrieval model's label names in step with its encoder."""

from threading import Lock
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..heads.taxonomy import STOP, name_text
from ..runtime.lengths import batches_by_length
from ..runtime.tokenizing import tokenize_texts
from .backends import without_dropout
from .batching import pad_ids, token_budget

STAMP_STRIDE = 997
_updating = Lock()  # an export runs its batches on several threads


class NameVectors(nn.Module):
    """It has no weights, and nothing of it is saved. Its methods take the `RetrievalModel` that it belongs to."""

    def __init__(self) -> None:
        super().__init__()
        self._tokens: dict[int, list[int]] = {}  # by node
        self._is_filled = False
        self._stamp: object = None  # of the weights that gave all the names

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        """A run that resumes from these weights will encode all names afresh, so this one does too."""
        self._is_filled, self._stamp = False, None

    def update(self, model: Any) -> None:
        """Out of training, all of the head's names follow any change of the weights. A training step encodes some."""
        head = model.head
        with _updating:
            self._tokens = self._tokens or _tokenized_names(model)
            nodes = list(self._tokens)
            if not (model.training and self._is_filled) and (stamp := _stamp(model)) != self._stamp:
                with without_dropout(model), torch.inference_mode(False), torch.no_grad():
                    head.names = self._refreshed(model, torch.zeros_like(head.offsets), nodes)
                self._is_filled, self._stamp = True, stamp
        if model.training:
            drawn = torch.randperm(len(nodes))[: model.config.labels_per_step].tolist()
            head.names = self._refreshed(model, head.names.detach(), [nodes[number] for number in drawn])
            self._stamp = None

    def _refreshed(self, model: Any, names: Tensor, nodes: list[int]) -> Tensor:
        order, vectors = [], []
        for some in batches_by_length([len(self._tokens[node]) for node in nodes], token_budget(model.device)):
            ids, real = pad_ids([self._tokens[nodes[number]] for number in some], model.pad_token_id)
            vectors.append(model.pooled_vectors(ids.to(model.device), real.to(model.device)))
            order += [nodes[number] for number in some]
        return names.index_copy(0, torch.tensor(order, device=names.device), normalize(torch.cat(vectors)))


def _stamp(model: Any) -> object:
    """Versions count in-place changes, except those made through `.data`, which the samples catch."""
    weights = [*model.encoder.parameters(), *model.poolers.parameters()]
    samples = [weight.detach().flatten()[::STAMP_STRIDE].float() for weight in weights] or [torch.zeros(0)]
    versions = [(weight.data_ptr(), 0 if weight.is_inference() else weight._version) for weight in weights]
    return versions, torch.cat(samples).cpu().numpy().tobytes(), model.config.precision


def _tokenized_names(model: Any) -> dict[int, list[int]]:
    config = model.config
    described = dict(zip(map(tuple, config.paths), config.descriptions, strict=True))
    nodes = {number: node for number, node in enumerate(model.head.taxonomy.nodes) if node[-1] != STOP}
    texts = [name_text(node[-1], described[node]) for node in nodes.values()]
    tokens = tokenize_texts(model.text_tokenizer, texts, config.token_limit, 0, config.text_prefix)
    return dict(zip(nodes, tokens["input_ids"], strict=True))
