"""Carrying a head's weights over to a head with more labels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from ..runtime.names import name_key, path_key

# For each tensor of a head that has an entry for each label: the labels along each of its first axes, or None.
LabelAxes = dict[str, tuple[Sequence[Any] | None, ...]]


@torch.no_grad()
def inherit(old: nn.Module, old_axes: LabelAxes, new: nn.Module, new_axes: LabelAxes) -> None:
    """Each label that both have keeps its entries. Any other tensor is copied if its shape is unchanged."""
    known = old.state_dict()
    for name, target in new.state_dict().items():
        if (source := known.get(name)) is None:
            continue
        places = [torch.arange(size) for size in target.shape]
        for axis, (before, after) in enumerate(zip(old_axes.get(name, ()), new_axes.get(name, ()), strict=False)):
            if before is not None and after is not None:
                numbers = {_key(label): number for number, label in enumerate(after)}
                kept = [number for number, label in enumerate(before) if _key(label) in numbers]
                source = source.index_select(axis, torch.tensor(kept, dtype=torch.long, device=source.device))
                places[axis] = torch.tensor([numbers[_key(before[number])] for number in kept], dtype=torch.long)
        if list(source.shape) == list(map(len, places)):
            target[torch.meshgrid(*places, indexing="ij")] = source.to(target)


def _key(label: Any) -> Any:
    return name_key(label) if isinstance(label, str) else path_key(label)
