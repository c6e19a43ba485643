"""From a shard's rows to its records: decode, apply the saved graph, review, fit to the bucket, pack, encode."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline import packing, storage
from beam_pipeline.ahead import announced, mapped_ahead
from beam_pipeline.examples import encode
from beam_pipeline.graph_files import is_packed
from beam_pipeline.jobs.base import Batch, Job
from beam_pipeline.layout import Layout, Slot
from beam_pipeline.rows import Rows, Tally, alive, in_order, kept, numbers, reject_lines

_BATCH_BYTES = 12 << 20  # Each batch costs some milliseconds of calls, whatever its size.
_MOST_ROWS = 4096
_LEAST_REMOTE_ROWS = 32  # A batch's clips are fetched at once.


class _Made(NamedTuple):
    """A batch: its size, its rows as decoding and then the review marked them, and the kept rows' features."""

    rows: int
    judged: list[Rows]
    features: dict[str, Any]
    tally: Tally


class ShardContent:
    """`rejects` and `tally` are complete once `records` has run to its end."""

    def __init__(
        self, job: Job, layout: Layout, slot: Slot, transform: Callable[..., Any], report: Callable[[str, int], None]
    ) -> None:
        self._job, self._layout, self._slot, self._transform, self._report = job, layout, slot, transform, report
        self.rejects: list[bytes] = []
        self.tally = Tally()

    def records(self, rows: Rows) -> Iterator[list[pa.Array]]:
        """The records in batches of columns, in the order of the rows' `order`."""
        job, order = self._job, np.lexsort([numbers(rows, name) for name in ("line", "input", "order")])
        remote = any(storage.is_remote(str(rows[name][0])) for name in rows.schema.names if name.endswith("audio"))
        given = announced(in_order(rows, order, self._batch_rows(remote)), lambda some: job.expect(some, alive(some)))
        batches = self._accounted(mapped_ahead(self._make, given, remote))
        if is_packed(job, self._slot.split):
            packer = packing.Packer({name: tokenizer.pad_id for name, tokenizer in job.tokenizers.items()})
            yield from (encode(packed) for features in batches if (packed := packer.add(features)))
            if packed := packer.finish():
                yield encode(packed)
        else:
            for features in batches:
                yield encode(packing.alone(features) if getattr(job.settings, "pack", False) else features)

    def _batch_rows(self, remote: bool) -> int:
        outputs = self._layout.graph["graph"]["outputs"].values()
        size = _BATCH_BYTES // sum(math.prod(o["shape"]) * (4 if o["dtype"] == "float32" else 8) for o in outputs)
        return min(max(size, _LEAST_REMOTE_ROWS if remote else 1), _MOST_ROWS)

    def _make(self, given: Rows) -> _Made:
        """Runs in several threads at once, so it changes nothing."""
        job = self._job
        decoded, inputs = job.for_graph(given)
        if not len(rows := kept(decoded)):
            return _Made(len(given), [decoded], {}, Tally())
        tensors = {name: np.asarray(value) for name, value in self._transform(inputs).items()}
        reviewed, tally = job.review(Batch(rows, tensors))
        if not (keep := alive(reviewed)).all():
            tensors = {name: value[keep] for name, value in tensors.items()}
        rows, shapes = kept(reviewed), self._layout.shapes(self._slot.bucket)
        tally["inputs",] = int((numbers(rows, "window") == 0).sum()) if "window" in rows.schema.names else len(rows)
        if job.buckets:
            tensors |= {name: tensors[name][:, : shapes[name][0]] for name in job.bucketed_features()}
        texts = {name: rows[column] for name, column in job.texts().items()}
        return _Made(len(given), [decoded, reviewed], tensors | texts, tally)

    def _accounted(self, batches: Iterator[_Made]) -> Iterator[dict[str, Any]]:
        for made in batches:
            judged = [rows for rows in made.judged if rows["reason"].null_count < len(rows)]
            reasons = [reason for rows in judged for reason in rows["reason"].drop_null().to_pylist()]
            self.rejects += [line for rows in judged for line in reject_lines(rows)]
            self.tally.update(made.tally)
            self.tally.update(("rejected", reason) for reason in reasons)
            self.tally["rows",] += made.rows
            if reasons:
                self._report("rejected", len(reasons))
            if len(reasons) < made.rows:
                self._report("written", made.rows - len(reasons))
                yield made.features
