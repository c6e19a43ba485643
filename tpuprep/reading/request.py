"""The checked arguments of a call for batches, and the last steps of a batch, which all the loaders share."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from tpuprep.augmentation import Augment
from tpuprep.errors import UsageError, size_text
from tpuprep.features import forward_pass, whisper
from tpuprep.features.derived import derive, one_hot_sources
from tpuprep.features.ops import Array, Features, ops_for, type_name
from tpuprep.manifest import TRAIN, Manifest, stored_shapes
from tpuprep.reading.schedule import Schedule
from tpuprep.reading.shards import Host, Origin
from tpuprep.reading.weights import Pool
from tpuprep.roles import INPUT_SPECTROGRAMS, with_role
from tpuprep.specaugment import Policy, masked

BatchSize = int | Sequence[int]
MOST_ONE_HOT_BYTES = 4e9


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """`pools` and `batch_sizes` have an item for each bucket, and the sizes are global."""

    origins: Sequence[Origin]
    split: str
    pools: list[Pool]
    batch_sizes: list[int]
    shuffle: bool
    repeat: bool
    drop_remainder: bool
    seed: int
    start_step: int
    host: Host
    replicas: int
    one_hots: list[str]
    policy: Policy | None
    augment: Augment | None
    dtype: str
    strings: bool
    names: str | None
    odds: whisper.Odds | None

    def __post_init__(self) -> None:
        check_hosts(self.host, self.replicas, self.batch_sizes)
        if self.start_step < 0:
            raise UsageError(f"start_step is {self.start_step}; it cannot be negative.")
        if self.policy and not with_role(self.manifest, "input_frames"):
            raise UsageError(f"SpecAugment needs a feature named {' or '.join(INPUT_SPECTROGRAMS)}. Leave it out.")
        self._check_one_hot_size()

    @property
    def manifest(self) -> Manifest:
        return self.origins[0].manifest

    @property
    def is_indexed(self) -> bool:
        return self.split != TRAIN

    @property
    def schedule(self) -> Schedule:
        """The order of the buckets."""
        records = tuple(pool.records for pool in self.pools)
        return Schedule(records, tuple(self.batch_sizes), self.seed if self.shuffle else None)

    def turns(self, bucket: int) -> Schedule:
        """The order of a bucket's parts."""
        return Schedule.of_shares(self.pools[bucket].shares, self.seed + bucket + 1)

    def wants(self, name: str) -> bool:
        """Whether a batch needs this stored feature."""
        if name in one_hot_sources(self.manifest):
            return name in self.one_hots
        return self.strings or self.manifest["features"][name]["role"] not in ("id", "text")

    def draw(self, bucket: int, number: Array) -> Array:
        """A number that only this batch of this bucket has, on this host. Its random draws follow from it."""
        return (number * len(self.batch_sizes) + bucket) * self.host.of + self.host.number

    def finished(self, stored: Features, extras: Features, bucket: int, number: Array) -> Features:
        """A batch from its stored features, and from its `weight` and any `index`. The last of a pass may be short."""
        ops, manifest, draw = ops_for(extras["weight"]), self.manifest, self.draw(bucket, number)
        if not self.repeat:
            size = self.batch_sizes[bucket] // self.replicas
            stored = {name: _padded(value, size, 0) for name, value in stored.items()}
            extras = {name: _padded(value, size, -1 if name == "index" else 0) for name, value in extras.items()}
        if self.policy:
            (name, feature), *_ = with_role(manifest, "input_frames").items()
            frames = masked(stored[name], stored[feature["extent"]], self.policy, ops.seed(self.seed, draw))
            stored = stored | {name: ops.with_shape(frames, stored[name].shape)}
        if self.odds:  # Its draws must not be SpecAugment's.
            stored = whisper.drawn(stored, manifest, self.odds, ops.seed(self.seed, -1 - draw))
        batch = derive(stored, manifest, self.one_hots, self.dtype) | extras
        if self.names:
            return forward_pass.arguments(batch, manifest, self.names, self.repeat or self.replicas > 1, self.strings)
        return batch

    def _check_one_hot_size(self) -> None:
        for name in self.one_hots:
            ids, depth = one_hot_sources(self.manifest)[name]
            for bucket, batch_size in enumerate(self.batch_sizes):
                shape = [batch_size // self.host.of, *stored_shapes(self.manifest, bucket)[ids], depth]
                if (size := math.prod(shape) * (2 if self.dtype == "bfloat16" else 4)) > MOST_ONE_HOT_BYTES:
                    raise UsageError(
                        f"One batch of {name} would be {' x '.join(f'{n:,}' for n in shape)}, which is "
                        f"{size_text(size)}; the limit is {size_text(MOST_ONE_HOT_BYTES)}. Use a smaller batch or a "
                        f"sparse loss, or call tpuprep.one_hot(batch[{ids!r}], {depth}) inside the training step."
                    )


def check_hosts(host: Host, replicas: int, batch_sizes: Sequence[int]) -> None:
    if not 0 <= host.number < host.of or replicas % host.of:
        raise UsageError(f"Host {host.number} of {host.of} cannot feed {replicas} replicas. Hosts count from 0.")
    if uneven := [size for size in batch_sizes if size % replicas]:
        raise UsageError(
            f"The global batch size {uneven[0]} does not divide among {replicas} replicas. "
            f"Use a multiple of {replicas}, such as {-(-uneven[0] // replicas) * replicas}."
        )


def sizes_by_bucket(batch_size: BatchSize, manifest: Manifest) -> list[int]:
    count = len(manifest["buckets"] or [0])
    sizes: list[Any] = list(batch_size) if isinstance(batch_size, Sequence | np.ndarray) else [batch_size] * count
    if len(sizes) != count or not all(isinstance(size, numbers.Integral) and int(size) > 0 for size in sizes):
        raise UsageError(f"batch_size is {batch_size!r}. Give a positive integer, or a list of {count}.")
    return [int(size) for size in sizes]


def _padded(value: Array, rows: int, fill: int) -> Array:
    ops = ops_for(value)
    paddings = [[0, rows - ops.shape(value)[0]]] + [[0, 0]] * (len(value.shape) - 1)
    padded = ops.pad(value, paddings, constant_values=b"" if type_name(value) == "string" else fill)
    return ops.with_shape(padded, [rows, *value.shape[1:]])
