"""Drawing languages, or the datasets of a mix, by weights or by a temperature."""

import dataclasses
import math
import numbers
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from tpuprep.errors import UsageError
from tpuprep.reading.shards import Shard, Shards


class Pool(NamedTuple):
    """What one bucket draws from: some parts, each with its share, and the records that it gives in an epoch."""

    parts: list[Shards]
    shares: list[float]
    records: int


def tempered(sizes: Mapping[Any, int], temperature: float) -> dict[Any, float]:
    """Shares in proportion to size ** (1 / temperature).  {a: 900, b: 100} at 2 -> {a: 0.75, b: 0.25}."""
    powers = {name: (size / max(sizes.values())) ** (1 / temperature) for name, size in sizes.items() if size}
    return {name: power / sum(powers.values()) for name, power in powers.items()}


@dataclasses.dataclass(frozen=True)
class Weights:
    """`key` says which part a shard belongs to. Each part's weight is `given`, or follows from its size."""

    key: Callable[[Shard], Hashable]
    given: Mapping[Any, float] | None
    temperature: float | None

    def __post_init__(self) -> None:
        if self.given is not None and self.temperature is not None:
            raise UsageError("Weights and a temperature do not go together: the second works out the first. Give one.")
        if self.temperature is not None and not (isinstance(self.temperature, numbers.Real) and self.temperature > 0):
            raise UsageError(f"temperature is {self.temperature!r}. Give a number above 0, such as 5.")
        values = [1.0] if self.given is None else list(self.given.values())
        if not (all(isinstance(value, numbers.Real) and 0 <= value < math.inf for value in values) and any(values)):
            raise UsageError(f"The weights are {values}. Give numbers from 0 up, and at least one above 0.")

    def pools(self, buckets: Sequence[Shards]) -> list[Pool]:
        """An epoch has as many records as the parts that are drawn, and each part keeps its own mix of lengths."""
        parts, sizes = [bucket.by(self.key) for bucket in buckets], Counter[Hashable]()
        for shards in parts:
            sizes.update({name: part.total for name, part in shards.items()})
        weights = self.given or tempered(sizes, self.temperature or 1)
        if not (drawn := {name: size for name, size in sizes.items() if weights[name]}):
            raise UsageError("Nothing that has a weight above 0 has examples in this split. Change the weights.")
        scale, pools = sum(drawn.values()) / sum(weights[name] for name in drawn), []
        for shards in parts:
            records = {
                name: scale * weights[name] * shards[name].total / drawn[name] for name in shards if name in drawn
            }
            shares = [count / sum(records.values()) for count in records.values()]
            pools.append(Pool([shards[name] for name in records], shares, math.ceil(round(sum(records.values()), 6))))
        return pools


def unweighted(buckets: Sequence[Shards]) -> list[Pool]:
    """Each record comes once in an epoch."""
    return [Pool([bucket], [1.0], bucket.total) for bucket in buckets]
