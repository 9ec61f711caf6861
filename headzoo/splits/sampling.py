"""Seeded choices of rows, by their numbers: what to hold out, what to train on, and what each epoch reads."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence


def _members(keys: Sequence[Hashable]) -> list[list[int]]:
    members = defaultdict(list)
    for row, key in enumerate(keys):
        members[key].append(row)
    return list(members.values())


def hold_out(groups: Sequence[Hashable], strata: Sequence[Hashable], size: int, chance: random.Random) -> set[int]:
    """Up to `size` random rows. A group goes whole or not at all, and no stratum loses its last row."""
    members, left = _members(groups), Counter(strata)
    held: set[int] = set()
    for rows in chance.sample(members, len(members)):
        if len(held) + len(rows) <= size:
            taken = Counter(strata[row] for row in rows)
            if all(count < left[stratum] for stratum, count in taken.items()):
                left.subtract(taken)
                held.update(rows)
    return held


def hold_out_groups(
    groups: Sequence[Hashable], strata: Sequence[Hashable], size: int, chance: random.Random
) -> set[int]:
    """`hold_out` for groups that may be large, such as days.

    Where too few fit, one larger group goes: of those with up to a quarter of the rows, the most typical in its strata.
    """
    held, totals = hold_out(groups, strata, size, chance), Counter(strata)
    if 2 * len(held) >= size:
        return held
    ranked = []
    for rows in _members(groups):
        counts = Counter(strata[row] for row in rows)
        if len(rows) > len(held) and all(count < totals[stratum] for stratum, count in counts.items()):
            overlap = sum(min(count / len(rows), totals[stratum] / len(strata)) for stratum, count in counts.items())
            ranked.append((max(len(rows), len(strata) / 4), -overlap, rows))
    return set(min(ranked)[2]) if ranked else held


def equalize(strata: Sequence[Hashable], extra: int, limit: int, chance: random.Random) -> list[int]:
    """As many random rows of each stratum as the rarest has, and `extra` more of the commonest; `limit` in all."""
    members = sorted(_members(strata), key=len, reverse=True)
    extra = min(extra, len(members[0]) - len(members[-1]), max(0, limit - len(members)))
    each = max(1, min(len(members[-1]), (limit - extra) // len(members)))
    counts = [each + extra] + [each] * (len(members) - 1)
    return sorted(row for rows, count in zip(members, counts, strict=True) for row in chance.sample(rows, count))


class MajoritySampler:
    """Each epoch has all rows of the other classes, and the next share of the commonest class.

    The share is `ratio` times the other rows, or more if the epochs would otherwise not reach every row.
    """

    def __init__(self, labels: Sequence[Hashable], ratio: float, epochs: float, seed: int) -> None:
        self.majority, *rest = sorted(_members(labels), key=len, reverse=True)
        self.others = [row for rows in rest for row in rows]
        needed = math.ceil(len(self.majority) / max(1, int(epochs)))
        self.share = min(len(self.majority), max(needed, round(ratio * len(self.others))))
        self.seed, self.epoch = seed, 0
        random.Random(seed).shuffle(self.majority)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.others) + self.share

    def __iter__(self) -> Iterator[int]:
        start = self.epoch * self.share
        rows = self.others + [self.majority[(start + k) % len(self.majority)] for k in range(self.share)]
        random.Random(f"{self.seed}/{self.epoch}").shuffle(rows)
        return iter(rows)


class RunSampler:
    """Each epoch has all rows. Those of a run stay together, and the runs are shuffled."""

    def __init__(self, runs: Sequence[Sequence[int]], seed: int) -> None:
        self.runs, self.seed, self.epoch = runs, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return sum(map(len, self.runs))

    def __iter__(self) -> Iterator[int]:
        runs = random.Random(f"{self.seed}/{self.epoch}").sample(self.runs, len(self.runs))
        return (row for run in runs for row in run)


def deal_folds(
    groups: Sequence[Hashable], strata: Sequence[Hashable], count: int, chance: random.Random
) -> list[list[int]]:
    """Row numbers in folds, over which each stratum is spread evenly. A group stays whole."""
    members = _members(groups)
    chance.shuffle(members)
    dealt = [members[number] for numbers in _members([strata[rows[0]] for rows in members]) for number in numbers]
    return [sorted(row for rows in dealt[start::count] for row in rows) for start in range(min(count, len(dealt)))]
