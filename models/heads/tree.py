"""The default hierarchy head: a GRU decoder that reads the text and the labels' names at every level."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from .base import Head
from .losses import LabelLoss
from .taxonomy import STOP, Taxonomy, name_text

# Text and name vectors have unit length, and the learnt terms start at zero. So an untrained head ranks paths by their
# names, and these factors set how fast each term departs from that. Saved weights depend on them.
NAME_SCALE = 8.0
NODE_SCALE = 5.0
QUERY_SCALE = 0.3
GRU_NAME_SCALE = 4.0
NODE_TENSORS = ("names", "node_vectors", "node_bias", "state_output")  # those with an entry for each node


class TreeHead(Head):
    """Scores every node, and sums the scores along each path.

    A node's score adds the text's match with the node's name, with a learnt vector of the node, and with the state of
    a GRU that has walked from the root to the node's parent. All branches are walked, so the best path is exact.
    """

    center: Tensor  # (width,): the mean text vector
    names: Tensor  # (nodes, width): from the encoder as it was before training

    def __init__(self, taxonomy: Taxonomy, width: int, state_size: int, dropout: float, loss: LabelLoss) -> None:
        super().__init__()
        self.taxonomy = taxonomy
        self.loss, self.logit_kind = loss, loss.logit_kind
        nodes = len(taxonomy.nodes)
        self.register_buffer("center", torch.empty(width))
        self.register_buffer("names", torch.empty(nodes, width))
        self.dropout = nn.Dropout(dropout)
        self.query = nn.Parameter(torch.empty(width, width))
        self.name_weight = nn.Parameter(torch.empty(1))
        self.node_vectors = nn.Parameter(torch.empty(nodes, width))
        self.node_bias = nn.Parameter(torch.empty(nodes))
        self.text_input = nn.Linear(width, state_size)
        self.name_input = nn.Linear(width, state_size)
        self.gru = nn.GRUCell(state_size, state_size)
        self.state_output = nn.Parameter(torch.empty(nodes, state_size))

    def reset_parameters(self) -> None:
        for tensor in (self.center, self.names, self.query, self.node_vectors, self.node_bias):
            nn.init.zeros_(tensor)
        nn.init.ones_(self.name_weight)
        nn.init.normal_(self.state_output, std=0.01)

    def read_names(self, embed: Callable[[Sequence[str]], Tensor], descriptions: Mapping[str, str]) -> None:
        nodes = self.taxonomy.nodes
        names = sorted({node[-1] for node in nodes} - {STOP})
        vectors = normalize(embed([name_text(name, descriptions.get(name, "")) for name in names]))
        by_name = dict(zip(names, normalize(vectors - vectors.mean(0)), strict=True))
        by_name[STOP] = torch.zeros_like(vectors[0])
        self.names.copy_(torch.stack([by_name[node[-1]] for node in nodes]))

    def adapt(self, features: Tensor) -> None:
        # Most encoders put all texts in a narrow cone; centring spreads them out, so one set of scales suits them all.
        self.center.copy_(normalize(features).mean(0))

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        text = self.dropout(normalize(normalize(features) - self.center))  # (rows, width)
        query = NAME_SCALE * self.name_weight * (text + QUERY_SCALE * text @ self.query)
        states = self._walk(text).index_select(1, self.taxonomy.parent_fork)  # (rows, nodes, state size)
        node_scores = (
            query @ self.names.T
            + NODE_SCALE * text @ self.node_vectors.T
            + (states * self.state_output).sum(-1)
            + self.node_bias
        )
        return self.loss(self.taxonomy.path_scores(node_scores), labels)

    def _walk(self, text: Tensor) -> Tensor:
        seen = self.text_input(text * text.shape[1] ** 0.5)

        def step(states: Tensor, nodes: Tensor, level: int) -> Tensor:
            inputs = seen[:, None] + self.name_input(GRU_NAME_SCALE * self.names[nodes])
            return self.gru(inputs.flatten(0, 1), states.flatten(0, 1)).view_as(states)

        # The root has no name. It still passes the layer, since several processes need a gradient for every weight.
        root = self.name_input(self.names.new_zeros(self.names.shape[1]))
        return self.taxonomy.unroll(self.gru(seen + root), step)
