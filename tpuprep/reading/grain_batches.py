"""Batches through Grain. A batch follows from its step alone, so an iterator's whole state is one number."""

import functools
from collections.abc import Sequence
from typing import Any

import grain
import numpy as np

from tpuprep.features.ops import Features
from tpuprep.features.waveforms import StoredWaveforms
from tpuprep.reading.request import Request
from tpuprep.reading.shards import Shards
from tpuprep.reading.source import Source

_ENDLESS = 1 << 48
_SHUFFLE_ROUNDS = 8
_LEAST_FOR_A_CIPHER = 1 << 16  # Grain's shuffle permutes at least this many numbers, and tries until one is in range.


def batches(request: Request, source: Source, waveforms: StoredWaveforms | None, read_options: Any) -> Any:
    """A `grain.IterDataset`."""
    # Local files keep one thread busy, and more only wait for the GIL. Requests and FFTs let go of it.
    threads = 4 if waveforms or source.is_remote else 1
    options = read_options or grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    return grain.MapDataset.source(_Steps(request, source, waveforms)).to_iter_dataset(options)


class _Order:
    """The records of some shards, pass after pass. With a seed, each pass is a permutation of its own."""

    def __init__(self, shards: Shards, seed: Sequence[int] | None) -> None:
        self._seed, self._shards, self._total = seed, shards, shards.total

    def indices(self, places: Sequence[int]) -> np.ndarray:
        """The `index` of the record at each of these places."""
        passes, numbers = np.divmod(places, self._total)
        if self._seed is not None:
            for pass_number in np.unique(passes).tolist():
                numbers[passes == pass_number] = _shuffled(
                    numbers[passes == pass_number], self._total, (*self._seed, pass_number)
                )
        return self._shards.indices(numbers)


def _shuffled(numbers: np.ndarray, total: int, seed: tuple[int, ...]) -> np.ndarray:
    """Where a permutation of `total` numbers takes these. A large one is never held in memory."""
    if total < _LEAST_FOR_A_CIPHER:
        return _permutation(total, seed)[numbers]
    key = np.random.SeedSequence(seed).generate_state(1)[0]
    # Where the last number is a power of four, Grain's cipher is a bit too narrow to hold it. One more number widens
    # the cipher, and that number is stepped over.
    last = total if total - 1 == 4 ** ((total - 1).bit_length() // 2) else total - 1

    def moved(number: int) -> int:
        number = grain.experimental.index_shuffle(number, last, key, _SHUFFLE_ROUNDS)
        return number if number < total else moved(number)

    return np.array([moved(number) for number in numbers.tolist()])


@functools.lru_cache(maxsize=128)
def _permutation(total: int, seed: tuple[int, ...]) -> np.ndarray:
    return np.argsort(np.random.PCG64(seed).random_raw(total), kind="stable")  # NumPy keeps only raw draws the same.


class _Steps:
    """A source whose items are one host's batches. The global batch is the same however many hosts share it."""

    def __init__(self, request: Request, source: Source, waveforms: StoredWaveforms | None) -> None:
        self._request, self._source, self._waveforms = request, source, waveforms
        self._single_pass = None if request.repeat else request.schedule.single_pass(request.drop_remainder)
        self._orders = [
            [
                _Order(part, [request.seed % 2**64, bucket, number] if request.shuffle else None)
                for number, part in enumerate(pool.parts)
            ]
            for bucket, pool in enumerate(request.pools)
        ]

    def __len__(self) -> int:
        return _ENDLESS if self._single_pass is None else max(len(self._single_pass) - self._request.start_step, 0)

    def __getitem__(self, item: int) -> Features:
        request, step = self._request, item + self._request.start_step
        bucket, number = (
            request.schedule.turns(step, 1)[0] if self._single_pass is None else self._single_pass[step].tolist()
        )
        indices = self._indices(bucket, number)
        stored = self._source.stored(indices.tolist(), bucket, request.wants)
        if self._waveforms:
            stored = self._waveforms.as_arrays(stored, bucket, request.seed, request.draw(bucket, number))
        extras: Features = {"weight": np.ones(len(indices), np.float32)}
        if request.is_indexed:
            extras["index"] = indices.astype(np.int32)
        return request.finished(stored, extras, bucket, number)

    def _indices(self, bucket: int, number: int) -> np.ndarray:
        """This host's rows of a bucket's batch of this number."""
        request = self._request
        rows = request.batch_sizes[bucket] // request.host.of
        first = number * request.batch_sizes[bucket] + request.host.number * rows
        if not request.repeat:
            rows = max(min(rows, request.pools[bucket].records - first), 0)
        parts, places = np.array(request.turns(bucket).turns(first, rows), np.int64).reshape(-1, 2).T
        indices = np.zeros(rows, np.int64)
        for part in np.unique(parts).tolist():
            indices[parts == part] = self._orders[bucket][part].indices(places[parts == part])
        return indices
