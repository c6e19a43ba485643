"""Whose turn it is: which bucket gives each step's batch, or which language gives each record.

Every host works out the same answer from the seed alone, and for any turn without going through those before it.
"""

import bisect
import dataclasses
import functools

import numpy as np

_QUOTA, _DRAWS_IN_A_ROUND = 1 << 30, 1 << 10


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Turns come in rounds. In each, number n has `records[n] / batch_sizes[n]` of them.

    For buckets, a round is an epoch. Without a seed, the turns of a round come in rising order.
    """

    records: tuple[int, ...]
    batch_sizes: tuple[int, ...]
    seed: int | None

    @classmethod
    def of_shares(cls, shares: list[float], seed: int) -> "Schedule":
        """Gives each number its share of the turns, to within one turn in each round."""
        quotas = tuple(round(_QUOTA * share / sum(shares)) for share in shares)
        return cls(quotas, (_QUOTA // _DRAWS_IN_A_ROUND,) * len(shares), seed)

    def steps(self, drop_remainder: bool) -> list[int]:
        """The steps that each bucket gives in a single pass."""
        pairs = zip(self.records, self.batch_sizes, strict=True)
        return [count // size if drop_remainder else -(-count // size) for count, size in pairs]

    def before(self, number: int) -> list[int]:
        """The turns that each has had before a round. Remainders carry over, so that the smallest gets its turn."""
        return [count * number // size for count, size in zip(self.records, self.batch_sizes, strict=True)]

    def round_of(self, turn: int) -> tuple[int, int]:
        """The round that a turn lies in, and its place there."""
        enough = (turn + len(self.records)) * max(self.batch_sizes) // sum(self.records) + 2
        number = bisect.bisect_right(range(enough), turn, key=lambda step_count: sum(self.before(step_count))) - 1
        return number, turn - sum(self.before(number))

    def turns(self, first: int, count: int) -> list[tuple[int, int]]:
        """For each of these turns of an endless schedule: whose it is, and how many that one has had before."""
        if len(self.records) == 1:
            return [(0, turn) for turn in range(first, first + count)]
        (number, place), found = self.round_of(first), list[tuple[int, int]]()
        while len(found) < count:
            found += map(tuple, _round(self, number)[place : place + count - len(found)].tolist())
            number, place = number + 1, 0
        return found

    def single_pass(self, drop_remainder: bool) -> np.ndarray:
        """The same for all the steps of one pass, as [steps, 2]."""
        return self.ordered([0] * len(self.records), self.steps(drop_remainder), 0)

    def ordered(self, before: list[int], after: list[int], number: int) -> np.ndarray:
        owners = np.repeat(np.arange(len(before)), np.subtract(after, before))
        if self.seed is not None:
            np.random.default_rng([self.seed % 2**64, number]).shuffle(owners)
        counts = np.empty_like(owners)
        counts[np.argsort(owners, kind="stable")] = np.concatenate(list(map(np.arange, before, after)))
        return np.stack([owners, counts], 1)


@functools.lru_cache(maxsize=64)
def _round(schedule: Schedule, number: int) -> np.ndarray:
    return schedule.ordered(schedule.before(number), schedule.before(number + 1), number)
