"""From a shard's rows to its records: decode, apply the saved graph, review, fit to the bucket, pack, encode."""

import collections
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from beam_pipeline import packing, storage
from beam_pipeline.ahead import one_ahead
from beam_pipeline.examples import encode
from beam_pipeline.graph_files import is_packed
from beam_pipeline.jobs.base import Batch, Job
from beam_pipeline.layout import Layout, Slot
from beam_pipeline.rows import Rows, Tally, alive, in_order, kept, numbers, reject_lines

_BATCH_BYTES = 8 << 20
_MOST_ROWS = 4096
_LEAST_REMOTE_ROWS = 32  # A batch's clips are fetched at once.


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
        job, batches = self._job, self._features(rows)
        if is_packed(job, self._slot.split):
            packer = packing.Packer({name: tokenizer.pad_id for name, tokenizer in job.tokenizers.items()})
            yield from (encode(packed) for features in batches if (packed := packer.add(features)))
            if packed := packer.finish():
                yield encode(packed)
        else:
            for features in batches:
                yield encode(packing.alone(features) if getattr(job.settings, "pack", False) else features)

    def _features(self, rows: Rows) -> Iterator[dict[str, Any]]:
        job, shapes = self._job, self._layout.shapes(self._slot.bucket)
        bucketed = job.bucketed_features() if job.buckets else []
        outputs = self._layout.graph["graph"]["outputs"].values()
        size = _BATCH_BYTES // sum(math.prod(o["shape"]) * (4 if o["dtype"] == "float32" else 8) for o in outputs)
        remote = any(storage.is_remote(str(rows[name][0])) for name in rows.schema.names if name.endswith("audio"))
        size = min(max(size, _LEAST_REMOTE_ROWS if remote else 1), _MOST_ROWS)
        order = np.lexsort([numbers(rows, name) for name in ("line", "input", "order")])
        for some, inputs in one_ahead(map(job.for_graph, in_order(rows, order, size))):
            count = len(some)
            self.tally["rows",] += count
            if not len(some := self._settled(some)):
                self._report("rejected", count)
                continue
            tensors = {name: np.asarray(value) for name, value in self._transform(inputs).items()}
            some, tally = job.review(Batch(some, tensors))
            self.tally.update(tally)
            if not (keep := alive(some)).all():
                tensors = {name: value[keep] for name, value in tensors.items()}
            some = self._settled(some)
            later_windows = int((numbers(some, "window") > 0).sum()) if "window" in some.schema.names else 0
            self.tally["inputs",] += len(some) - later_windows
            self._report("written", len(some))
            if len(some) < count:
                self._report("rejected", count - len(some))
            if len(some):
                tensors |= {name: tensors[name][:, : shapes[name][0]] for name in bucketed}
                yield tensors | {name: some[column] for name, column in job.texts().items()}

    def _settled(self, rows: Rows) -> Rows:
        """The kept rows, with the others accounted for."""
        if rows["reason"].null_count < len(rows):
            self.rejects += reject_lines(rows)
            reasons = collections.Counter(rows["reason"].drop_null().to_pylist())
            self.tally.update({("rejected", reason): count for reason, count in reasons.items()})
        return kept(rows)
