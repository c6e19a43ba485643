"""Writing shards: which one a row goes to, and the receipt that says that one is finished."""

import contextlib
import json
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.dataset import graph_files
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.findings import Listed
from beam_pipeline.dataset.layout import Layout, ShardPlace
from beam_pipeline.dataset.output import damage
from beam_pipeline.dataset.records import ShardContent
from beam_pipeline.dataset.tfrecords import RecordWriter
from beam_pipeline.files import storage
from beam_pipeline.rows import spill
from beam_pipeline.rows.counts import ShardCounts
from beam_pipeline.rows.hashing import hashes, shares
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import TEXT, Rows


class Receipt(NamedTuple):
    """A finished shard. `file` has the `path`, `examples`, `bytes` and `crc32c` of one attempt's file in the build.

    `offsets` is the entry of the file that goes with it, and `noted` has the rows that may be findings or samples.
    One worker holds every receipt, so the shard's counts, which are far larger, travel apart.
    """

    place: ShardPlace
    file: dict[str, Any]
    offsets: dict[str, Any]
    rejects: str | None
    noted: SpilledRows | None


class Written(NamedTuple):
    """All that a run has written: the receipts in order, the counts by split and language, and the findings."""

    receipts: list[Receipt]
    counts: Mapping[tuple[str, str], ShardCounts]
    listed: Listed

    def total(self, split: str | None = None) -> ShardCounts:
        return ShardCounts.total(own for (name, _), own in self.counts.items() if split in (None, name))


def with_shards(rows: Rows, build: Build, layout: Layout) -> Rows:
    """Adds each kept row's `order` and `shard`.

    A shard is a range of hashes, so the order of a split does not depend on the number of its shards.
    """
    order, kinds = hashes(rows["id"], f"order {build.job.seed}"), build.fitted.bucket_of(rows)
    if layout.languages:
        kinds = kinds + layout.buckets * pc.index_in(rows["language"], pa.array(layout.languages, TEXT)).to_numpy()
    splits = pc.index_in(rows["split"], pa.array(layout.splits, TEXT)).to_numpy()
    shards = layout.firsts[splits, kinds] + (shares(order) * layout.counts[splits, kinds]).astype(np.int64)
    return rows.append_column("order", pa.array(order)).append_column("shard", pa.array(shards))


def write_shards(rows: Rows, build: Build, layout: Layout) -> Iterator[tuple[Receipt, ShardCounts]]:
    """The shards that these rows make up, whole."""
    numbers = rows["shard"].to_numpy()
    for number in (different := np.unique(numbers)).tolist():
        place, record = layout.place(number), f"{build.folder}/receipts/{number}.json"
        if finished := _finished(record, place, build):
            build.workspace.report("resumed", finished[1].rows)
            yield finished
            continue
        receipt, counts = _write(rows if len(different) == 1 else rows.filter(numbers == number), place, build, layout)
        saved = [
            receipt.file,
            receipt.offsets,
            bool(receipt.rejects),
            receipt.noted and receipt.noted.length,
            counts.to_json(),
        ]
        storage.write(record, json.dumps(saved).encode())
        yield receipt, counts


def _write(rows: Rows, place: ShardPlace, build: Build, layout: Layout) -> tuple[Receipt, ShardCounts]:
    transform: Callable[..., Any] = graph_files.load(build, layout.graph).transform_fn
    content = ShardContent(build.fitted, layout, place, transform, build.workspace.report)
    # Each attempt has its own file, so that two at once cannot mix, and the receipt names the one that counts.
    name = f"shards/{place.number}-{uuid.uuid4().hex}"
    with storage.creating(f"{build.folder}/{name}") as file:
        writer = RecordWriter(file, build.job.shards.compression)
        for records in content.records(rows):
            writer.write(records)
            storage.release(file)
        written = {"path": name, **writer.close()}
    storage.write(f"{build.folder}/{name}.offsets", offsets := writer.offsets())
    listed = {"path": f"{name}.offsets", "bytes": len(offsets), "crc32c": f"{google_crc32c.value(offsets):08x}"}
    rejects = f"{build.folder}/{name}.rejects" if content.rejects else None
    if rejects:
        storage.write(rejects, b"".join(content.rejects))
    for reason, count in content.counts.rejected.items():
        build.workspace.count_rejects(reason, count)
    noted = None
    if (inspection := build.job.inspection) and content.noted:
        noted = spill.save(rows := pa.concat_tables(content.noted).combine_chunks(), f"{build.folder}/{name}.noted")
        content.counts.norms = inspection.tally(rows, listened=True)
    return Receipt(place, written, listed, rejects, noted), content.counts


def _finished(record: str, place: ShardPlace, build: Build) -> tuple[Receipt, ShardCounts] | None:
    """The receipt of an earlier attempt, if its shard is still whole."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        written, offsets, has_rejects, length, counts = json.loads(storage.read(record))
        rejects = f"{build.folder}/{written['path']}.rejects" if has_rejects else None
        noted = SpilledRows(f"{build.folder}/{written['path']}.noted", 0, length) if length else None
        is_whole = not any(damage(build.folder, own, not storage.is_remote(record)) for own in (written, offsets))
        if is_whole and (not noted or storage.stat(noted.path)):
            return Receipt(place, written, offsets, rejects, noted), ShardCounts.from_json(counts)
    return None
