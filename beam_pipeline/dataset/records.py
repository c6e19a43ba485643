"""From a shard's rows to its records: in order, a batch at a time, through the saved graph, packed and serialised."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from beam_pipeline.dataset.catalog import as_catalogued
from beam_pipeline.dataset.examples import encode
from beam_pipeline.dataset.layout import Layout, ShardPlace
from beam_pipeline.files import storage
from beam_pipeline.files.ahead import announced, mapped_ahead
from beam_pipeline.jobs import packing
from beam_pipeline.jobs.fitted import Encoded, FittedJob, Transform
from beam_pipeline.jobs.steps.settle import with_ids_as_read
from beam_pipeline.rows.table import Rows, in_order, joined_tables, numbers, with_columns
from tpuprep.manifest import TRAIN

_BATCH_BYTES = 12 << 20  # Each batch costs some milliseconds of calls, whatever its size.
_MOST_ROWS = 4096
_LEAST_REMOTE_ROWS = 32  # A batch's clips are fetched at once.


class ShardContent:
    """`rows` may be called once `records` has run to its end."""

    def __init__(
        self,
        fitted: FittedJob,
        layout: Layout,
        place: ShardPlace,
        transform: Transform,
        report: Callable[[str, int], None],
    ) -> None:
        self._fitted, self._layout, self._place, self._transform, self._report = (
            fitted,
            layout,
            place,
            transform,
            report,
        )
        self._rejected: list[Rows] = []
        self._written: list[Rows] = []
        self._packer = packing.Packer(layout.graph["features"], bool(fitted.job.model and fitted.job.model.is_decoder))

    def rows(self) -> Rows:
        """With the catalog's columns: the rejected ones, and then the others in the order of their records."""
        job, sizes = self._fitted.job, np.array(list(map(len, self._packer.packed)), int)
        tables = [as_catalogued(with_ids_as_read(joined_tables(self._rejected)), job)] if self._rejected else []
        if self._written:
            rows = pa.concat_tables(self._written)
            rows = rows.take(np.concatenate(self._packer.packed)) if len(sizes) else rows
            tables.append(in_records(rows, sizes if len(sizes) else np.ones(len(rows), int)))
        return pa.concat_tables(tables)

    def records(self, rows: Rows) -> Iterator[list[pa.Array]]:
        """The records in batches of columns, in the order of the rows' `order`."""
        fitted, order = self._fitted, np.lexsort([numbers(rows, name) for name in ("line", "input", "order")])
        remote = any(storage.is_remote(str(rows[column][0])) for column in fitted.job.file_columns)
        given = announced(in_order(rows, order, self._batch_rows(rows, remote)), fitted.prefetch)
        encoded = mapped_ahead(lambda some: fitted.encode(some, self._transform, self._place.bucket), given, remote)
        batches = self._accounted(encoded)
        if not fitted.job.shards.pack:
            yield from map(encode, batches)
        elif self._place.split != TRAIN:
            yield from (encode(packing.alone(features)) for features in batches)
        else:
            yield from (encode(packed) for features in batches if (packed := self._packer.add(features)))
            if packed := self._packer.finish():
                yield encode(packed)

    def _batch_rows(self, rows: Rows, remote: bool) -> int:
        outputs = self._layout.graph["graph"]["outputs"].values()
        size = _BATCH_BYTES // sum(math.prod(o["shape"]) * (4 if o["dtype"] == "float32" else 8) for o in outputs)
        # Very long texts make many tokens before they are cut to fit. Packing goes by batches, so those stay alike.
        if not self._fitted.job.shards.pack:
            size = min(size, _BATCH_BYTES * len(rows) // rows.nbytes)
        return min(max(size, _LEAST_REMOTE_ROWS if remote else 1), _MOST_ROWS)

    def _accounted(self, batches: Iterator[Encoded]) -> Iterator[dict[str, Any]]:
        for rejected, written, features in batches:
            self._rejected += rejected
            if lost := sum(map(len, rejected)):
                self._report("rejected", lost)
            if len(written):
                self._written.append(as_catalogued(written, self._fitted.job))
                self._report("written", len(written))
                yield features


def in_records(rows: Rows, sizes: np.ndarray) -> Rows:
    """Gives rows that are in order their places, in records that hold so many of them each."""
    records = np.repeat(np.arange(len(sizes)), sizes)
    places = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[records]
    return with_columns(rows, record=records, place_in_record=places, pairs_in_record=sizes[records])
