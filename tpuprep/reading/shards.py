"""A split's files, and which of their records are one host's."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tpuprep.manifest import Manifest, offsets_path, stored_shapes


class Origin(NamedTuple):
    """A dataset that is read, alone or in a mix."""

    directory: str
    manifest: Manifest


class Host(NamedTuple):
    """One of the input pipelines that share a split."""

    number: int = 0
    of: int = 1


class Shard(NamedTuple):
    """One file.

    Attributes:
        first: The `index` of its first record.
        offsets: The file that says where each of its records starts, if the dataset has one.
        origin: The number of its dataset in a mix.
        append: The number of the append that added it, or 0.
    """

    path: str
    examples: int
    first: int = 0
    bucket: int = 0
    gzip: bool = False
    offsets: str | None = None
    origin: int = 0
    language: str | None = None
    append: int = 0


class Stretch(NamedTuple):
    """A host's records in one file."""

    shard: Shard
    skip: int
    take: int


@dataclasses.dataclass(frozen=True)
class Shards:
    """Some files of one bucket, and about the size of one of their records."""

    files: Sequence[Shard]
    record_bytes: int

    @functools.cached_property
    def total(self) -> int:
        return sum(shard.examples for shard in self.files)

    def indices(self, numbers: np.ndarray) -> np.ndarray:
        """The `index` of the records that have these numbers among its own."""
        starts, firsts = self._starts
        files = np.searchsorted(starts, numbers, side="right") - 1
        return firsts[files] + numbers - starts[files]

    @functools.cached_property
    def _starts(self) -> tuple[np.ndarray, np.ndarray]:
        """The number, and the `index`, of each file's first record."""
        counts = [shard.examples for shard in self.files]
        return np.cumsum([0, *counts])[:-1], np.array([shard.first for shard in self.files])

    def where(self, wanted: Callable[[Shard], bool]) -> "Shards":
        return Shards([shard for shard in self.files if wanted(shard)], self.record_bytes)

    def by(self, key: Callable[[Shard], Hashable]) -> dict[Hashable, "Shards"]:
        groups: dict[Hashable, list[Shard]] = {}
        for shard in self.files:
            groups.setdefault(key(shard), []).append(shard)
        return {name: Shards(files, self.record_bytes) for name, files in groups.items()}

    def share(self, host: Host) -> list[Stretch]:
        """One unbroken run of each dataset and language, so that hosts need not divide the number of files."""
        parts = list(self.by(lambda shard: (shard.origin, shard.language)).values())
        if len(parts) == 1:
            return self._stretches(self.total * host.number // host.of, self.total * (host.number + 1) // host.of)
        stretches, before = [], 0
        for part in parts:
            # Its records are counted out in turn, from the host at which the part before it stopped.
            counts = [len(range((number - before) % host.of, part.total, host.of)) for number in range(host.of)]
            stretches += part._stretches(sum(counts[: host.number]), sum(counts[: host.number + 1]))
            before += part.total
        return sorted(stretches, key=lambda stretch: stretch.shard.first)

    def _stretches(self, start: int, stop: int) -> list[Stretch]:
        stretches, before = [], 0
        for shard in self.files:
            low, high = max(start - before, 0), min(stop - before, shard.examples)
            if low < high:
                stretches.append(Stretch(shard, low, high - low))
            before += shard.examples
        return stretches


def split_shards(origins: Sequence[Origin], split: str) -> list[Shards]:
    """The shards of each bucket. `index` counts through the buckets, and in each through the datasets."""
    indexed = [{file["path"] for file in origin.manifest["files"]} for origin in origins]
    buckets, first = [], 0
    for bucket in range(len(origins[0].manifest["buckets"] or [0])):
        files = []
        for number, (directory, manifest) in enumerate(origins):
            for entry in manifest["splits"].get(split, {"shards": []})["shards"]:
                if entry["bucket"] != bucket:
                    continue
                offsets = offsets_path(entry["path"])
                shard = Shard(
                    path=f"{directory}/{entry['path']}",
                    examples=entry["examples"],
                    first=first,
                    bucket=bucket,
                    gzip=manifest["settings"]["compression"] == "gzip",
                    offsets=f"{directory}/{offsets}" if offsets in indexed[number] else None,
                    origin=number,
                    language=entry.get("language"),
                    append=entry.get("append", 0),
                )
                files.append(shard)
                first += shard.examples
        size = 4 * sum(math.prod(shape) for shape in stored_shapes(origins[0].manifest, bucket).values())
        buckets.append(Shards(files, size))
    return buckets


def languages_in(buckets: Sequence[Shards]) -> dict[str, int]:
    """The records of each language, if they have one."""
    counts: dict[str, int] = {}
    for shard in (shard for bucket in buckets for shard in bucket.files):
        if shard.language:
            counts[shard.language] = counts.get(shard.language, 0) + shard.examples
    return dict(sorted(counts.items()))
