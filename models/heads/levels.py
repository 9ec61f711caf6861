"""Hierarchy heads that learn one classifier for each level: the original GRU decoder, and independent MLPs.

Both train on the mean of the levels' cross-entropies. To predict, each level's logits are normalised among siblings
and multiplied down every path, so only paths of the tree come out and their probabilities add up to one.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .base import Head
from .losses import cross_entropy
from .taxonomy import Taxonomy


def mlp(inputs: int, multipliers: Sequence[int], outputs: int) -> nn.Sequential:
    """Each hidden width is the one before times its multiplier: (1, 2, 3) gives 768, 768, 1536, 4608, outputs."""
    layers: list[nn.Module] = []
    for multiplier in multipliers:
        layers += [nn.Linear(inputs, inputs * multiplier), nn.ReLU()]
        inputs *= multiplier
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


class LevelHead(Head):
    def __init__(self, taxonomy: Taxonomy, width: int, multipliers: Sequence[int], smoothing: float) -> None:
        super().__init__()
        self.taxonomy = taxonomy
        self.smoothing = smoothing
        self.classifiers = nn.ModuleList(mlp(width, multipliers, size) for size in taxonomy.level_sizes)

    def path_logits(self, level_logits: Sequence[Tensor]) -> Tensor:
        return self.taxonomy.path_scores(self.taxonomy.sibling_log_softmax(torch.cat(list(level_logits), dim=1)))

    def level_loss(self, level_logits: Sequence[Tensor], targets: Tensor) -> Tensor:
        pairs = zip(level_logits, targets.T, strict=True)
        return torch.stack([cross_entropy(logits, target, self.smoothing) for logits, target in pairs]).mean()


class MlpHead(LevelHead):
    """An MLP for each level, reading the text alone."""

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits = [classifier(features) for classifier in self.classifiers]
        loss = None if labels is None else self.level_loss(logits, self.taxonomy.level_targets(labels))
        return self.path_logits(logits), loss


class DecoderHead(LevelHead):
    """For each level: input MLP, one step of a shared GRU, classifier MLP.

    The first level reads the text; each later one reads the one-hot label of the level before.
    """

    def __init__(
        self,
        taxonomy: Taxonomy,
        width: int,
        *,
        embedding_size: int,
        input_multipliers: Sequence[int],
        classifier_multipliers: Sequence[int],
        gru_multiplier: int,
        gru_layers: int,
        teacher_forcing: float,
        smoothing: float,
    ) -> None:
        state_size = embedding_size * gru_multiplier
        super().__init__(taxonomy, state_size, classifier_multipliers, smoothing)
        self.teacher_forcing = teacher_forcing
        self.input_sizes = [width, *taxonomy.level_sizes[:-1]]
        self.inputs = nn.ModuleList(mlp(size, input_multipliers, embedding_size) for size in self.input_sizes)
        self.gru = nn.GRU(embedding_size, state_size, gru_layers)

    def score(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        root = self._step(self.inputs[0](features), None)
        loss = None
        if labels is not None:
            targets = self.taxonomy.level_targets(labels)
            loss = self.level_loss(self._decode(root, targets), targets)
        return self.path_logits(self._walk(root)), loss

    def _step(self, inputs: Tensor, state: Tensor | None) -> Tensor:
        """(rows, embedding size) and (rows, layers, state size) -> the next state."""
        hidden = None if state is None else state.transpose(0, 1).contiguous()
        return self.gru(inputs[None], hidden)[1].transpose(0, 1)

    def _embed(self, classes: Tensor, level: int) -> Tensor:
        """The GRU's input for the level after `level`."""
        return self.inputs[level + 1](nn.functional.one_hot(classes, self.input_sizes[level + 1]).float())

    def _decode(self, state: Tensor, targets: Tensor) -> list[Tensor]:
        """Each level's logits along one branch a row: the argmax or, only in training, perhaps the true label."""
        logits = [self.classifiers[0](state[:, -1])]
        for level, truth in enumerate(targets.T[:-1]):
            classes = logits[-1].argmax(1)
            if self.training:
                forced = torch.rand(len(truth), device=truth.device) < self.teacher_forcing
                classes = torch.where(forced & (truth >= 0), truth, classes)
            state = self._step(self._embed(classes, level), state)
            logits.append(self.classifiers[level + 1](state[:, -1]))
        return logits

    def _walk(self, root: Tensor) -> list[Tensor]:
        """Each level's logits, every node's taken from the branch that leads to its own parent."""
        taxonomy = self.taxonomy

        def step(states: Tensor, nodes: Tensor, level: int) -> Tensor:
            inputs = self._embed(nodes - taxonomy.levels[level].start, level).repeat(len(states), 1)
            return self._step(inputs, states.flatten(0, 1)).reshape(states.shape)

        states = taxonomy.unroll(root, step)[:, :, -1]  # (rows, forks, state size)
        logits = []
        for classifier, level in zip(self.classifiers, taxonomy.levels, strict=True):
            *hidden_layers, output = classifier.children()
            forks, own_fork = taxonomy.parent_fork[level].unique(return_inverse=True)
            hidden = nn.Sequential(*hidden_layers)(states[:, forks])
            logits.append((hidden[:, own_fork] * output.weight).sum(-1) + output.bias)
        return logits
