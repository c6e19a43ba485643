"""`data.torch_dataset(split)`. It runs on NumPy alone, so its workers may be forked or spawned."""

import bisect
import concurrent.futures
import dataclasses
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
import torch

from tpuprep.errors import UsageError
from tpuprep.features import forward_pass
from tpuprep.features.ops import Features
from tpuprep.features.waveforms import StoredWaveforms
from tpuprep.manifest import TRAIN, stored_shapes
from tpuprep.reading.request import BatchSize, Request, check_hosts, sizes_by_bucket
from tpuprep.reading.schedule import Schedule
from tpuprep.reading.shards import Host, Shards
from tpuprep.reading.source import REQUESTS_AT_ONCE, Source

Example = dict[str, Any]
_NO_EPOCH = -1


class _Part(NamedTuple):
    """Some records of one bucket, and how many examples an epoch draws from them."""

    bucket: int
    shards: Shards
    draws: int


class TorchDataset(torch.utils.data.Dataset):
    """An example is a dict of tensors, at the shapes of its bucket.

    Masks, prompts and other draws are new in each epoch. They come from PyTorch's generator until `set_epoch` is
    called, and from then on follow from the seed, the epoch and the example alone.
    """

    def __init__(self, request: Request, source: Source, waveforms: StoredWaveforms | None, trim: bool) -> None:
        self._request, self._source, self._waveforms, self._trim = request, source, waveforms, trim
        self._parts = [
            _Part(bucket, shards, max(round(pool.records * share), 1))
            for bucket, pool in enumerate(request.pools)
            for shards, share in zip(pool.parts, pool.shares, strict=True)
            if shards.total
        ]
        self._starts = [0, *itertools.accumulate(part.draws for part in self._parts)]
        is_weighted = any(part.draws != part.shards.total for part in self._parts)
        self._has_draws = bool(is_weighted or request.policy or request.augment or request.odds)
        self._epoch = torch.tensor(_NO_EPOCH).share_memory_()  # Workers that outlast an epoch must see the next.

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, item: SupportsIndex | None) -> Example:
        """None gives a row that only fills a batch."""
        if item is None:
            return self._blank(weight=0)
        if not -len(self) <= (place := operator.index(item)) < len(self):
            raise IndexError(f"There is no example {place:,}: the dataset has {len(self):,}.")
        return self._example(place % len(self), self._turn())

    def __getitems__(self, items: Sequence[int | None]) -> list[Example]:
        """A `DataLoader` asks for a batch at once. Its examples get one shape, so that any collator can stack them."""
        if not self._source.is_remote:
            return self._alike([self[item] for item in items])
        with concurrent.futures.ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            return self._alike(list(threads.map(self.__getitem__, items)))

    def set_epoch(self, epoch: int) -> None:
        self._epoch.fill_(epoch)

    def collate(self, examples: Sequence[Example]) -> dict[str, Any]:
        """A batch, for `collate_fn` or `data_collator`. Texts come as lists."""
        batch = torch.utils.data.default_collate(self._alike(examples))
        for group in forward_pass.sequences(self._request.manifest) if self._trim else ():
            if names := [name for name in group if name in batch]:
                differences = [batch[name] != self._padding[name][0] for name in names]
                used = torch.stack(differences).any(0).any(0).nonzero().flatten().tolist() or [0]
                columns = slice(used[0], None) if self._is_padded_in_front(names[0]) else slice(used[-1] + 1)
                batch |= {name: batch[name][:, columns].contiguous() for name in names}
        return batch | forward_pass.switches(self._request.manifest, self._request.names)

    def batch_sampler(
        self,
        batch_size: BatchSize,
        *,
        shuffle: bool | None = None,
        drop_remainder: bool | None = None,
        host_index: int = 0,
        host_count: int = 1,
    ) -> "BucketSampler":
        """For `DataLoader(batch_sampler=...)`: each batch is of one bucket, and each pass is the next epoch.

        Args:
            batch_size: The global batch size, or one for each bucket.
            shuffle: On for `train`, off for other splits.
            drop_remainder: Leaves out each bucket's last rows. It is on only for `train` on several ranks.
            host_index, host_count: This rank, and how many there are. Leave them out where Accelerate deals batches.
        """
        sizes, host = sizes_by_bucket(batch_size, self._request.manifest), Host(host_index, host_count)
        check_hosts(host, host_count, sizes)
        is_train, buckets = self._request.split == TRAIN, range(len(sizes))
        counts = tuple(sum(part.draws for part in self._parts if part.bucket == bucket) for bucket in buckets)
        seed = self._request.seed if (is_train if shuffle is None else shuffle) else None
        drops = is_train and host_count > 1 if drop_remainder is None else drop_remainder
        if not len(sampler := BucketSampler(self, Schedule(counts, tuple(sizes), seed), drops, host)):
            raise UsageError(f"{self._request.split} has no full batch of {batch_size}. Use a smaller batch.")
        return sampler

    def _turn(self) -> int:
        """The epoch or, where that is not known, a number that is new each time."""
        if not self._has_draws:
            return 0
        return int(torch.randint(1 << 62, ())) if (epoch := int(self._epoch)) == _NO_EPOCH else epoch

    def _example(self, place: int, turn: int) -> Example:
        request, number = self._request, turn * len(self) + place
        first = self._starts[part := bisect.bisect_right(self._starts, place) - 1]
        bucket, shards, draws = self._parts[part]
        index = shards.indices(np.array([(place - first + turn * draws) % shards.total]))
        stored = self._source.stored(index.tolist(), bucket, request.wants)
        if self._waveforms:
            stored = self._waveforms.as_arrays(stored, bucket, request.seed, request.draw(bucket, number))
        return self._finished(stored, 1, index, bucket, number)

    def _blank(self, weight: int) -> Example:
        """An example that is all padding, at the longest bucket's shapes."""
        manifest, bucket, stored = self._request.manifest, len(self._request.pools) - 1, {}
        for name, shape in stored_shapes(manifest, bucket).items():
            feature = manifest["features"][name]
            if feature["role"] in ("samples", "compact_frames") or not self._request.wants(name):
                continue
            if feature["dtype"] == "string":
                stored[name] = np.full([1, *shape], b"", object)
            elif feature["role"] == "one_hot":
                stored[name] = np.broadcast_to(np.arange(shape[-1]) == feature.get("padding", -1), [1, *shape]) * 1.0
            else:
                stored[name] = np.full([1, *shape], feature.get("padding", 0), feature["dtype"])
        return self._finished(stored, weight, np.array([-1]), bucket, 0)

    @functools.cached_property
    def _padding(self) -> Example:
        return self._blank(weight=1)

    def _finished(self, stored: Features, weight: int, index: np.ndarray, bucket: int, number: int) -> Example:
        extras = {"weight": np.full(1, weight, np.float32)} | ({"index": index} if self._request.is_indexed else {})
        batch = self._request.finished(stored, extras, bucket, number)
        return {name: _for_torch(value[0]) for name, value in batch.items() if np.ndim(value)}

    def _alike(self, examples: Sequence[Example]) -> list[Example]:
        """The examples, padded to the longest of their buckets."""
        tensors = [name for name, value in examples[0].items() if isinstance(value, torch.Tensor)]
        shapes = {name: max(example[name].shape for example in examples) for name in tensors}
        return [
            {**example, **{n: self._padded(n, example[n], s) for n, s in shapes.items() if example[n].shape != s}}
            for example in examples
        ]

    def _padded(self, name: str, value: torch.Tensor, shape: torch.Size) -> torch.Tensor:
        padded = self._padding[name][tuple(map(slice, shape))].clone()
        is_at_end = self._is_padded_in_front(name)
        padded[tuple(slice(-size, None) if is_at_end else slice(size) for size in value.shape)] = value
        return padded

    def _is_padded_in_front(self, name: str) -> bool:
        return forward_pass.is_padded_in_front(name, self._request.manifest, self._request.names)


def _for_torch(value: Any) -> Any:
    """PyTorch's losses take no other integers than int64."""
    if isinstance(value, bytes):
        return value.decode()
    if value.dtype == object:
        return [_for_torch(item) for item in value]
    return torch.from_numpy(np.array(value, np.int64 if value.dtype.kind == "i" else value.dtype, order="C"))


class BucketSampler:
    """Every rank takes the same number of steps, and the same bucket at each."""

    def __init__(self, dataset: TorchDataset, schedule: Schedule, drop_remainder: bool, host: Host) -> None:
        self._dataset, self._schedule, self._drop_remainder, self._host = dataset, schedule, drop_remainder, host
        self._epoch = 0

    def __len__(self) -> int:
        return sum(self._schedule.steps(self._drop_remainder))

    def set_epoch(self, epoch: int) -> None:
        """That of the next pass, for resuming."""
        self._epoch = epoch

    def __iter__(self) -> Iterator[list[int | None]]:
        epoch, self._epoch, schedule, host = self._epoch, self._epoch + 1, self._schedule, self._host
        self._dataset.set_epoch(epoch)
        places = np.split(np.arange(sum(schedule.records)), np.cumsum(schedule.records)[:-1])
        if schedule.seed is not None:
            random = np.random.default_rng([schedule.seed % 2**64, epoch])
            places = [random.permutation(some) for some in places]
            schedule = dataclasses.replace(schedule, seed=int(random.integers(1 << 62)))
        for bucket, number in schedule.single_pass(self._drop_remainder).tolist():
            size = schedule.batch_sizes[bucket]
            batch = places[bucket][number * size : (number + 1) * size].tolist()
            yield (batch + [None] * (size - len(batch)) * (host.of > 1))[host.number :: host.of]
