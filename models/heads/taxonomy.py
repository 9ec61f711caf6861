"""A label tree, and the index arithmetic that turns scores of its nodes into scores of its paths."""

from collections.abc import Callable, Sequence
from itertools import groupby

import torch
from torch import Tensor, nn
from transformers import initialization

from ..runtime.lengths import IGNORED_LABEL
from ..runtime.names import LabelPath

STOP = ""  # no label has an empty name


class Taxonomy(nn.Module):
    """The tree of the given paths. It has no weights.

    A node is its whole path from the root, so A/Other is not B/Other. A path that ends where others go on gets a last
    node named STOP, which makes every path a route to a leaf. Nodes are numbered by level, then by path; saved weights
    follow that order. A fork is the root (fork 0) or a node with children.
    """

    parent_fork: Tensor  # (nodes,)
    fork_node: Tensor  # (forks,); the root's entry is never read
    routes: Tensor  # (paths, depth): the nodes of each path, then len(nodes) as padding

    def __init__(self, paths: Sequence[Sequence[str]]) -> None:
        super().__init__()
        self.paths: list[LabelPath] = [tuple(path) for path in paths]
        if not self.paths or len(set(self.paths)) < len(self.paths) or not all(p and all(p) for p in self.paths):
            raise ValueError("paths must be distinct, non-empty lists of non-empty names")
        prefixes = {path[:level] for path in self.paths for level in range(len(path))}
        routes = [(*path, STOP) if path in prefixes else path for path in self.paths]
        forks = _by_level(prefixes)
        self.nodes = _by_level({*forks[1:], *routes})
        self.levels = _level_slices(self.nodes)
        self._fork_levels = _level_slices(forks)[1:]

        node_number = {node: number for number, node in enumerate(self.nodes)}
        fork_number = {fork: number for number, fork in enumerate(forks)}
        self._indices: dict[str, list[int] | list[list[int]]] = {
            "parent_fork": [fork_number[node[:-1]] for node in self.nodes],
            "fork_node": [node_number.get(fork, 0) for fork in forks],
            "routes": [
                [node_number[route[: k + 1]] if k < len(route) else len(self.nodes) for k in range(len(self.levels))]
                for route in routes
            ],
        }
        for name, values in self._indices.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def reset_parameters(self) -> None:
        for name, values in self._indices.items():
            initialization.copy_(self.get_buffer(name), torch.tensor(values))

    @property
    def level_sizes(self) -> list[int]:
        return [level.stop - level.start for level in self.levels]

    def unroll(self, root: Tensor, step: Callable[[Tensor, Tensor, int], Tensor]) -> Tensor:
        """Run a recurrence down every branch at once, for the states of all forks: (rows, forks, ...).

        `root` is (rows, ...). `step(states, nodes, level)` gets the parents' states for the forks `nodes` of one level,
        as (rows, len(nodes), ...), and returns those forks' own.
        """
        states = root[:, None]
        for level, forks in enumerate(self._fork_levels):
            nodes = self.fork_node[forks]
            states = torch.cat([states, step(states.index_select(1, self.parent_fork[nodes]), nodes, level)], dim=1)
        return states

    def sibling_log_softmax(self, scores: Tensor) -> Tensor:
        """(rows, nodes) scores -> the log probability of each node given its parent."""
        fork = self.parent_fork.expand_as(scores)
        by_fork = scores.new_zeros(len(scores), len(self.fork_node))
        shifted = scores - by_fork.scatter_reduce(1, fork, scores.detach(), "amax", include_self=False).gather(1, fork)
        return shifted - by_fork.scatter_add(1, fork, shifted.exp()).log().gather(1, fork)

    def path_scores(self, scores: Tensor) -> Tensor:
        """(rows, nodes) -> (rows, paths): the sum along each path."""
        along = nn.functional.pad(scores, (0, 1)).index_select(1, self.routes.T.flatten())
        return along.view(len(scores), len(self.levels), -1).sum(1)

    def level_targets(self, labels: Tensor) -> Tensor:
        """Path numbers (rows,) -> each level's class (rows, depth); IGNORED_LABEL past the end of a path."""
        nodes = self.routes[labels.clamp(min=0)]
        classes = nodes - nodes.new_tensor([level.start for level in self.levels])
        return classes.masked_fill((nodes == len(self.nodes)) | (labels[:, None] == IGNORED_LABEL), IGNORED_LABEL)


def name_text(name: str, description: str) -> str:
    """What the encoder reads of a label."""
    return ": ".join(filter(None, [name.replace("_", " "), description]))


def _by_level(nodes: set[LabelPath]) -> list[LabelPath]:
    return sorted(nodes, key=lambda node: (len(node), node))


def _level_slices(nodes: list[LabelPath]) -> list[slice]:
    slices, start = [], 0
    for _, level in groupby(nodes, key=len):
        slices.append(slice(start, start := start + sum(1 for _ in level)))
    return slices
