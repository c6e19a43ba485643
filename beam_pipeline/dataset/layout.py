"""How many shards each split gets, and whether they will fit."""

import bisect
import dataclasses
import math
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.files import storage
from beam_pipeline.jobs.fitted import FittedJob
from beam_pipeline.jobs.job import ShardOptions
from beam_pipeline.rows.counts import IndexCounts
from tpuprep.errors import TpuprepError, size_text
from tpuprep.manifest import record_shapes

SHARD_BYTES = 128_000_000
MOST_ONE_HOT_RECORD_BYTES = 4_000_000
MOST_ONE_HOT_BYTES = 100_000_000_000
_SMALL_SHARD_BYTES = 2_000_000
_TOGETHER = 8  # Shards come in eights, which workers and hosts divide evenly.
_LEAST_GROUPS = 32
_FEATURE_OVERHEAD = 22
_SMALLEST_GZIP_SHARE = 0.05


class ShardPlace(NamedTuple):
    """A shard's place in the dataset, before empty ones are dropped. An old one has a negative number."""

    number: int
    split: str
    bucket: int
    language: str = ""


@dataclasses.dataclass(frozen=True)
class Layout:
    """`graph` is the record that analysis gave.

    The arrays give the bytes and the number of shards. They have a row for each split, and a column for each bucket
    of each language, since a shard holds only one.
    """

    graph: Mapping[str, Any]
    splits: list[str]
    sizes: np.ndarray
    counts: np.ndarray
    spilled: int
    languages: Sequence[str] = ()
    rows: int = 0

    @property
    def buckets(self) -> int:
        return self.counts.shape[1] // max(len(self.languages), 1)

    @property
    def firsts(self) -> np.ndarray:
        return np.cumsum(self.counts).reshape(self.counts.shape) - self.counts

    @property
    def shards_in_a_group(self) -> int:
        """Small shards cross the shuffle together, or the number of pieces that it holds would grow with theirs."""
        return max(int(self.counts.sum() // max(self.sizes.sum() / SHARD_BYTES, _LEAST_GROUPS)), 1)

    @property
    def groups(self) -> int:
        return math.ceil(self.counts.sum() / self.shards_in_a_group)

    def place(self, number: int) -> ShardPlace:
        split, kind = divmod(int(np.searchsorted(np.cumsum(self.counts), number, side="right")), self.counts.shape[1])
        language, bucket = divmod(kind, self.buckets)
        return ShardPlace(number, self.splits[split], bucket, self.languages[language] if self.languages else "")

    def check_room(self, folder: str, options: ShardOptions) -> None:
        if storage.is_remote(folder):
            return
        shrinks = options.compression == "gzip" or options.pack
        needed = self.sizes.sum() * (_SMALLEST_GZIP_SHARE if shrinks else 1) + self.spilled
        check_room(folder, needed - sum(entry.size for entry in storage.walk(f"{folder}/shards")))


def check_room(folder: str, needed: float) -> None:
    existing = folder
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if needed > (free := shutil.disk_usage(existing).free):
        raise TpuprepError(
            f"This run needs about {size_text(needed)} more, and the disk of {folder.partition('/.staging')[0]} has "
            f"{size_text(free)} free. Free some space, choose another --output, or shorten what is stored "
            "(--store compact, --compression gzip, --buckets, --max-seconds, --max-length)."
        )


def plan_layout(fitted: FittedJob, graph: Mapping[str, Any], index: IndexCounts) -> Layout:
    splits, features, num_shards = sorted(+index.examples), graph["features"], fitted.job.shards.num_shards
    languages, rows = _rows(fitted, splits, index)
    in_buckets = rows.sum((0, 1))

    text, record_bytes = index.text_bytes / max(rows.sum(), 1), []
    for bucket, count in enumerate(in_buckets.tolist()):
        shapes = record_shapes({"features": features, "buckets": fitted.buckets}, bucket)
        # An integer takes a byte as padding or mask, and up to three as an id.
        cells = (math.prod(shapes[name]) * (4 if features[name]["dtype"] == "float32" else 1.1) for name in shapes)
        record_bytes.append(text + sum(cells) + sum(len(name) + _FEATURE_OVERHEAD for name in shapes) / 2)
        _check_one_hot({name: shapes[name] for name in shapes if features[name]["role"] == "one_hot"}, count)
    lengths = np.array(fitted.buckets or [1])
    sample_bytes = fitted.bytes_of_a_sample * index.samples * lengths / max(in_buckets @ lengths, 1)
    sizes = (rows * (np.array(record_bytes) + sample_bytes)).reshape(len(splits), rows.shape[1] * len(lengths))
    rows = rows.reshape(sizes.shape)
    if num_shards:
        counts = np.array([_shared_out(num_shards, split) for split in sizes], int).reshape(sizes.shape)
    else:
        counts = np.vectorize(shard_count, [int])(sizes)
    return Layout(graph, splits, sizes, np.minimum(counts, rows), index.spilled_bytes, languages, int(rows.sum()))


def _rows(fitted: FittedJob, splits: list[str], index: IndexCounts) -> tuple[list[str], np.ndarray]:
    """The languages, if there are any, and the number of rows as [split, language, bucket]."""
    lengths = index.lengths if fitted.buckets else {(split, 0): count for split, count in index.examples.items()}
    counts = index.languages or {(split, "", length): count for (split, length), count in lengths.items()}
    places = {name: place for place, name in enumerate(sorted({language for _, language, _ in counts}))}
    rows = np.zeros((len(splits), len(places) or 1, len(fitted.buckets) or 1), np.int64)
    for (split, language, length), count in counts.items():
        if count:
            rows[splits.index(split), places[language], bisect.bisect_left(fitted.buckets, length)] += count
    return list(filter(None, places)), rows


def shard_count(size: float) -> int:
    """Up to eight for a small split, so that it is still written in parallel; from there, 64 to 128 MB each."""
    if size < _TOGETHER * _SMALL_SHARD_BYTES:
        return 1 << max(int(size // _SMALL_SHARD_BYTES).bit_length() - 1, 0)
    return _TOGETHER * math.ceil(size / (_TOGETHER * SHARD_BYTES))


def _shared_out(shards: int, sizes: np.ndarray) -> np.ndarray:
    """One for each bucket that has records, and the rest by size."""
    spare = max(shards - int((sizes > 0).sum()), 0)
    return (sizes > 0) + np.diff(np.round(np.cumsum([0, *sizes]) / sizes.sum() * spare)).astype(int)


def _check_one_hot(shapes: Mapping[str, list[int]], rows: int) -> None:
    for name, shape in shapes.items():
        size = 4 * math.prod(shape)
        if size > MOST_ONE_HOT_RECORD_BYTES or size * rows > MOST_ONE_HOT_BYTES:
            raise TpuprepError(
                f"Storing {name} would take {' x '.join(f'{n:,}' for n in shape)} floats, {size_text(size)}, in each "
                f"record and {size_text(size * rows)} in all; "
                f"the limits are {size_text(MOST_ONE_HOT_RECORD_BYTES)} and "
                f"{size_text(MOST_ONE_HOT_BYTES)}. Pass --one-hot on-load: one_hot=True then gives the same tensors."
            )
