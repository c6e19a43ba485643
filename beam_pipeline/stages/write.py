"""Writing: rows are keyed to shards and grouped, and one call then writes each shard."""

import contextlib
import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline import graph_files, storage
from beam_pipeline.build import Build
from beam_pipeline.hashing import hashes, shares
from beam_pipeline.layout import Layout, Slot, plan_layout
from beam_pipeline.output import damage
from beam_pipeline.records import ShardContent
from beam_pipeline.rows import Tally, kept, under
from beam_pipeline.stages import spill
from beam_pipeline.stages.spill import Piece
from beam_pipeline.stages.steps import step
from beam_pipeline.survey import Survey, tally_from_json, tally_to_json
from beam_pipeline.tfrecords import RecordWriter
from beam_pipeline.uncached import UncachedFile


class Receipt(NamedTuple):
    """A finished shard. `file` has the `path`, `examples`, `bytes` and `crc32c` of one attempt's file in the build."""

    slot: Slot
    file: dict[str, Any]
    rejects: str | None
    tally: Tally


def write_shards(blocks: beam.PCollection, graph: beam.PCollection, build: Any) -> beam.PCollection:
    layout = beam.pvalue.AsSingleton(graph | step("Layout", _layout, build))
    groups = blocks | step("KeyToShards", _key, build, layout) | "GroupShards" >> beam.GroupByKey()
    return groups | step("WriteShards", write_shard, build, layout)


def _layout(graph: Mapping[str, Any], build: Build) -> Iterator[Layout]:
    layout = plan_layout(build.job, graph, Survey.load(build.workspace).tally)
    layout.check_room(build.folder, build.job)
    yield layout


def _key(piece: Piece, build: Build, layout: Layout) -> Iterator[tuple[int, Piece]]:
    """Each shard is a range of hashes, so the order of a split does not depend on the number of its shards."""
    rows = kept(spill.load([piece]))
    order = hashes(rows["id"], f"order {build.job.settings.seed}")
    buckets = build.job.bucket_of(rows)
    splits = pc.index_in(rows["split"], pa.array(layout.splits, pa.large_string())).to_numpy()
    counts, firsts = layout.counts[splits, buckets], layout.firsts[splits, buckets]
    yield from spill.scatter(
        rows.append_column("order", pa.array(order)), firsts + (shares(order) * counts).astype(int), build.workspace
    )
    build.workspace.report("shuffled", len(rows))


def write_shard(group: tuple[int, Iterable[Piece]], build: Build, layout: Layout) -> Iterator[Receipt]:
    slot = layout.slot(group[0])
    record = f"{build.folder}/receipts/{group[0]}.json"
    if receipt := _finished(record, slot, build):
        build.workspace.report("resumed", receipt.tally["rows",])
        yield receipt
        return

    graph = graph_files.load(build, layout.graph)
    content = ShardContent(build.job, layout, slot, graph.transform_fn, build.workspace.report)
    # Each attempt has its own file, so that two at once cannot mix, and the receipt names the one that counts.
    name = f"shards/{group[0]}-{uuid.uuid4().hex}"
    with storage.creating(f"{build.folder}/{name}", UncachedFile) as file:
        writer = RecordWriter(file, build.job.settings.compression)
        for records in content.records(spill.load(group[1])):
            writer.write(records)
        written = {"path": name, **writer.close()}
    rejects = f"{build.folder}/{name}.rejects" if content.rejects else None
    if rejects:
        storage.write(rejects, b"".join(content.rejects))
    for reason, count in under(content.tally, "rejected").items():
        build.workspace.count_rejects(reason, count)
    storage.write(record, json.dumps([written, bool(rejects), tally_to_json(content.tally)]).encode())
    yield Receipt(slot, written, rejects, content.tally)


def _finished(record: str, slot: Slot, build: Build) -> Receipt | None:
    """The receipt of an earlier attempt, if its shard is still whole."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        written, has_rejects, tally = json.loads(storage.read(record))
        rejects = f"{build.folder}/{written['path']}.rejects" if has_rejects else None
        if not damage(build.folder, written, thorough=not storage.is_remote(record)):
            return Receipt(slot, written, rejects, tally_from_json(tally))
    return None
