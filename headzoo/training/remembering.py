"""Fitting a head's `Memory` to the vectors of its training rows."""

import random
import warnings
from collections.abc import Sequence

import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor

from headzoo.data.storage import Rows
from headzoo.models.heads.memory import Memory
from headzoo.models.runtime.names import text_key
from headzoo.tasks.base import Task

MOST_ROWS, MOST_CHARACTERS, MOST_VECTORS = 1000, 250_000, 4000
MOST_GROUPS, MOST_DIRECTIONS = 256, 64
# No vector that is stored may be that of one row, or near it.
ROWS_A_VECTOR, MIN_ROWS_IN_GROUP = 8, 5


def rows_to_remember(task: Task, rows: Rows) -> list[int]:
    """The numbers of some random rows with distinct texts: few enough to encode in seconds."""
    numbers = random.Random(0).sample(range(len(rows)), min(len(rows), MOST_ROWS))
    chosen: dict[bytes, int] = {}
    characters = 0
    for number, value in zip(numbers, rows[numbers]["input"], strict=True):
        if characters > MOST_CHARACTERS and len(chosen) >= ROWS_A_VECTOR:
            break
        text = task.reader.input_text(value)
        chosen.setdefault(text_key(text), number)
        characters += len(text)
    return list(chosen.values())


def fit_memory(features: Sequence[Tensor], all_rows: float, earlier: Memory | None = None) -> Memory | None:
    """`features` are of distinct rows, which stand for `all_rows`. Their groups are added to the `earlier` ones.

    Too few rows add nothing.
    """
    by_row = [row.view(-1, row.shape[-1]) for row in features]
    owners = torch.arange(len(by_row)).repeat_interleave(torch.tensor(list(map(len, by_row))))
    some = torch.randperm(len(owners), generator=torch.Generator().manual_seed(0))[:MOST_VECTORS]
    vectors, owners = torch.cat(by_row)[some], owners[some]
    if len(owners.unique()) < MIN_ROWS_IN_GROUP or not vectors.isfinite().all():
        return earlier
    groups = _groups(vectors, owners)
    # In a group, each row has the same say, however many of its vectors are there.
    _, places, repeats = (groups * len(by_row) + owners).unique(return_inverse=True, return_counts=True)
    weights = 1 / repeats[places]
    centers = torch.zeros(int(groups.max()) + 1, vectors.shape[1]).index_add(0, groups, weights[:, None] * vectors)
    centers /= groups.bincount(weights)[:, None]
    rows = groups.bincount() * all_rows / len(vectors)

    if earlier is None:
        deviations = (vectors - centers[groups]) / (len(vectors) - len(centers)) ** 0.5
        _, sizes, axes = torch.linalg.svd(deviations, full_matrices=False)
        directions = (sizes[:, None] * axes)[: min(MOST_DIRECTIONS, len(by_row) // ROWS_A_VECTOR)]
        spread = (deviations.square().sum(0) - directions.square().sum(0)).clamp(min=0).sqrt()
    else:
        directions, spread = earlier.directions.cpu(), earlier.spread.cpu()
        centers, rows = torch.cat([earlier.centers.cpu(), centers]), torch.cat([earlier.rows.cpu(), rows])
    memory = Memory(len(centers), len(directions), vectors.shape[1])
    memory.load_state_dict({"centers": centers, "rows": rows, "directions": directions, "spread": spread})
    return memory


def _groups(vectors: Tensor, owners: Tensor) -> Tensor:
    """For each vector, the number of its group. The members of a group of too few rows go to the nearest other."""
    count = max(1, min(MOST_GROUPS, len(vectors) // ROWS_A_VECTOR))
    with warnings.catch_warnings(action="ignore"):  # about empty groups, which are dropped with the small ones
        centers, found = kmeans2(vectors.numpy(), count, minit="points", rng=0)
    groups = torch.from_numpy(found).long()
    members = torch.stack([groups, owners]).unique(dim=1)[0].bincount(minlength=count)
    large = (members >= MIN_ROWS_IN_GROUP).nonzero()[:, 0]
    if not len(large):
        return torch.zeros_like(groups)
    nearest = large[torch.cdist(vectors, torch.from_numpy(centers)[large]).argmin(1)]
    return torch.where(torch.isin(groups, large), groups, nearest).unique(return_inverse=True)[1]
