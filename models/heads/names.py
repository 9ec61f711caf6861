"""The retrieval head: a BiLSTM over a document's windows, and inner products with the vectors of label names."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers import initialization

from .base import Head
from .losses import LabelLoss
from .taxonomy import STOP, Taxonomy

# Window and name vectors have about unit length, and the learnt terms start at zero. So an untrained head goes by the
# names alone, and these factors set how fast each term departs from that. Saved weights depend on them.
NAME_SCALE = 30.0
OFFSET_SCALE = 5.0
QUERY_SCALE = 0.1
CONTEXT_SCALE = 0.1
STOP_SCALE = 10.0
FIRST_STOP_BIAS = -0.4  # times STOP_SCALE: without examples, go on to a leaf
LAST_NAME_SHARE = 0.4
RANK_WEIGHTS = (0.7, 0.2, 0.1)


def _mean(scores: Tensor, rows: Tensor, counts: Tensor) -> Tensor:
    return scores.new_zeros(len(counts), scores.shape[1]).index_add(0, rows, scores) / counts


def _best(scores: Tensor, rows: Tensor, counts: Tensor) -> Tensor:
    """Each label's few best windows, mostly the first. Unlike in a mean or attention, more windows dilute nothing."""
    owners, total = rows[:, None].expand_as(scores), scores.new_zeros(len(counts), scores.shape[1])
    best = total
    for weight in RANK_WEIGHTS:
        top = torch.zeros_like(total).scatter_reduce(0, owners, scores, "amax", include_self=False)
        best = torch.where(top.isfinite(), top, best)  # a short text repeats its last
        total = total + weight * best
        scores = scores.masked_fill(scores >= best[rows], -torch.inf)
    return total


# (windows, nodes) scores, each window's row, and (rows, 1) counts of windows -> (rows, nodes)
WINDOW_POOLINGS = {"best": _best, "mean": _mean}


class NameHead(Head):
    """Features are (rows, windows, width). Logits are (rows, paths).

    With `whole_paths`, each path has a vector made from those of its nodes, and one softmax covers all paths. Without,
    each fork takes a softmax over its children and its stop. A node that has training rows learns an offset to its
    name's vector; training hides the offsets at times, so that names alone stay a fair match for them.
    """

    center: Tensor  # (width,): the mean window vector
    names: Tensor  # (nodes, width), zero for a stop; the model keeps it in step with its encoder
    trained: Tensor  # (nodes, 1): 1 where a training row passes
    stops: Tensor  # (nodes, 1): 1 for a stop

    def __init__(
        self,
        taxonomy: Taxonomy,
        counts: Sequence[int],
        width: int,
        *,
        lstm_size: int,
        pooling: str,
        whole_paths: bool,
        dropout: float,
        offset_dropout: float,
        loss: LabelLoss,
    ) -> None:
        super().__init__()
        self.taxonomy, self.pooling, self.offset_dropout, self.loss = taxonomy, pooling, offset_dropout, loss
        self.whole_paths, self.logit_kind = whole_paths, loss.logit_kind
        routes = [(*path, STOP) for path, count in zip(taxonomy.paths, counts, strict=True) if count]
        passed = {route[:level] for route in routes for level in range(1, len(route) + 1)}
        self._flags = {
            "trained": [[float(node in passed)] for node in taxonomy.nodes],
            "stops": [[float(node[-1] == STOP)] for node in taxonomy.nodes],
        }
        for name, values in self._flags.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.register_buffer("center", torch.empty(width))
        self.register_buffer("names", torch.empty(len(taxonomy.nodes), width), persistent=False)
        self.dropout = nn.Dropout(dropout)
        self.lstm = nn.LSTM(width, lstm_size, batch_first=True, bidirectional=True)
        self.context = nn.Parameter(torch.empty(2 * lstm_size, width))
        self.query = nn.Parameter(torch.empty(width, width))
        self.name_weight = nn.Parameter(torch.empty(1))
        self.offsets = nn.Parameter(torch.empty(len(taxonomy.nodes), width))
        self.stop_vector = nn.Parameter(torch.empty(width))
        self.stop_bias = nn.Parameter(torch.empty(1))

    def reset_parameters(self) -> None:
        for tensor in (self.center, self.names, self.context, self.query, self.offsets, self.stop_vector):
            nn.init.zeros_(tensor)
        nn.init.ones_(self.name_weight)
        nn.init.constant_(self.stop_bias, FIRST_STOP_BIAS)
        for name, values in self._flags.items():
            initialization.copy_(self.get_buffer(name), torch.tensor(values))

    def adapt(self, features: Tensor) -> None:
        self.center.copy_(normalize(features).mean(0))

    def score_sequences(self, features: Tensor, real: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        states = self._read(features, real)
        named, offsets = NAME_SCALE * self.name_weight * self.names, OFFSET_SCALE * self.trained * self.offsets
        offsets_of_stops, bias = OFFSET_SCALE * self.stops * self.stop_vector, STOP_SCALE * self.stop_bias * self.stops
        if self.whole_paths:
            named = self._path_names(named) + self._along(offsets_of_stops)
            offsets, bias = self._along(offsets), self._along(bias)
        else:
            named = named + offsets_of_stops
        shown = features.new_ones(len(features), 1)
        if self.training:
            shown = shown.bernoulli(1 - self.offset_dropout)

        rows, windows = real.nonzero()[:, 0], states[real]
        each = windows @ named.T + shown[rows] * (windows @ offsets.T)  # (windows, paths or nodes)
        scores = WINDOW_POOLINGS[self.pooling](each, rows, real.sum(1, keepdim=True))
        scores = scores + bias.T
        logits = scores if self.whole_paths else self.taxonomy.path_scores(self.taxonomy.sibling_log_softmax(scores))
        return self.loss(logits, labels)

    def _along(self, values: Tensor) -> Tensor:
        """(nodes, width) -> (paths, width): the sum along each path."""
        return nn.functional.embedding_bag(self.taxonomy.routes, nn.functional.pad(values, (0, 0, 0, 1)), mode="sum")

    def _path_names(self, names: Tensor) -> Tensor:
        """A mix of the last name and the mean of all on the path. Unlike a sum, it favours no depth."""
        depths = self._along(1 - self.stops)
        last = self.taxonomy.routes.gather(1, depths.long() - 1)[:, 0]
        return LAST_NAME_SHARE * names[last] + (1 - LAST_NAME_SHARE) * self._along(names) / depths

    def _read(self, features: Tensor, real: Tensor) -> Tensor:
        """Each window's own vector, changed by what the BiLSTM makes of the windows around it."""
        # Not to unit length each: a window that says nothing unusual should stay short.
        spread = (1 - self.center.square().sum()).clamp(min=1e-6).sqrt()
        windows = self.dropout((normalize(features, dim=-1) - self.center) / spread)
        lengths = real.sum(1).cpu()
        packed = pack_padded_sequence(windows * windows.shape[-1] ** 0.5, lengths, True, enforce_sorted=False)
        around = pad_packed_sequence(self.lstm(packed)[0], batch_first=True, total_length=real.shape[1])[0]
        context = CONTEXT_SCALE * around @ self.context
        states = windows + QUERY_SCALE * windows @ self.query
        if self.pooling == "mean":
            return states + context / windows.shape[-1] ** 0.5
        # Past the lengths that it trained on, an LSTM's state drifts. As a mild gate, it cannot outvote a window.
        return states * (1 + context.tanh() / 2)
