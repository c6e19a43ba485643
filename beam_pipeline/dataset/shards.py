"""Writing shards: which one a row goes to, the receipt that says that one is finished, and the names that they get."""

import collections
import contextlib
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.dataset import graph_files
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.layout import Layout, ShardPlace
from beam_pipeline.dataset.output import damage, write_listed
from beam_pipeline.dataset.records import ShardContent
from beam_pipeline.dataset.tfrecords import RecordWriter
from beam_pipeline.files import storage
from beam_pipeline.jobs.job import Job
from beam_pipeline.rows import spill
from beam_pipeline.rows.hashing import hashes, shares
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import TEXT, Rows, conformed, count_by, reject_lines, rejected_inputs
from tpuprep.manifest import CATALOG
from tpuprep.manifest_types import File

SHARD_NUMBER = "shard number"  # A column, while rows are on their way to their shard.


class Receipt(NamedTuple):
    """A finished shard.

    Attributes:
        file: The `path`, `examples`, `bytes` and `crc32c` of one attempt's file in the build.
        offsets: The entry of the file that goes with it. It is None for a shard that stays where it is in the dataset.
        rejects: A file of lines for `rejects.jsonl`.
        rows: Its rows for the catalog, with those that were rejected as it was written. None once they are there.
    """

    place: ShardPlace
    file: File
    offsets: File | None
    rejects: str | None
    rows: SpilledRows | None

    @property
    def is_new(self) -> bool:
        """Whether its examples are, and not only its file."""
        return self.place.number >= 0


class NamedShard(NamedTuple):
    """A shard's entry in `dataset.json`, and the index of its first record."""

    split: str
    entry: File
    first: int


def with_shards(rows: Rows, build: Build, layout: Layout) -> Rows:
    """Adds each kept row's `order` and SHARD_NUMBER.

    A shard is a range of hashes, so the order of a split does not depend on the number of its shards.
    """
    order, kinds = hashes(rows["id"], f"order {build.job.seed}"), build.fitted.bucket_of(rows)
    if layout.languages:
        kinds = kinds + layout.buckets * pc.index_in(rows["language"], pa.array(layout.languages, TEXT)).to_numpy()
    splits = pc.index_in(rows["split"], pa.array(layout.splits, TEXT)).to_numpy()
    shards = layout.firsts[splits, kinds] + (shares(order) * layout.counts[splits, kinds]).astype(np.int64)
    return rows.append_column("order", pa.array(order)).append_column(SHARD_NUMBER, pa.array(shards))


def write_shards(rows: Rows, build: Build, layout: Layout) -> Iterator[Receipt]:
    """The shards that these rows make up, whole."""
    numbers = rows[SHARD_NUMBER].to_numpy()
    for number in (different := np.unique(numbers)).tolist():
        place, record = layout.place(number), f"{build.folder}/receipts/{number}.json"
        if receipt := _finished(record, place, build):
            build.workspace.report("resumed", int((numbers == number).sum()))
        else:
            receipt = _write(rows if len(different) == 1 else rows.filter(numbers == number), place, build, layout)
            assert receipt.rows is not None
            saved = [receipt.file, receipt.offsets, bool(receipt.rejects), receipt.rows.length]
            storage.write(record, json.dumps(saved).encode())
        yield receipt


def write_records(batches: Iterable[Sequence[pa.Array]], place: ShardPlace, build: Build) -> tuple[File, File]:
    """Gives the entries of a shard's file and of its offsets.

    Each attempt has its own file, so that two at once cannot mix, and the receipt names the one that counts.
    """
    name = f"shards/{place.number}-{uuid.uuid4().hex}"
    with storage.creating(f"{build.folder}/{name}") as file:
        writer = RecordWriter(file, build.job.shards.compression)
        for records in batches:
            writer.write(records)
            storage.release(file)
        written: File = {"path": name, **writer.close()}
    return written, write_listed(build.folder, f"{name}.offsets", writer.offsets())


def _write(rows: Rows, place: ShardPlace, build: Build, layout: Layout) -> Receipt:
    transform: Callable[..., Any] = graph_files.load(build, layout.graph).transform_fn
    content = ShardContent(build.fitted, layout, place, transform, build.workspace.report)
    written, offsets = write_records(content.records(rows), place, build)
    rows, path, rejects = content.rows(), f"{build.folder}/{written['path']}", None
    if lines := reject_lines(rows):
        storage.write(rejects := f"{path}.rejects", b"".join(lines))
        for reason, count in count_by(rejected_inputs(rows), "reason").items():
            build.workspace.count_rejects(reason, count)
    return Receipt(place, written, offsets, rejects, spill.save_filled(rows, f"{path}.rows"))


def _finished(record: str, place: ShardPlace, build: Build) -> Receipt | None:
    """The receipt of an earlier attempt, if its shard is still whole."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        written, offsets, has_rejects, length = json.loads(storage.read(record))
        path = f"{build.folder}/{written['path']}"
        is_whole = not any(damage(build.folder, file, not storage.is_remote(record)) for file in (written, offsets))
        if is_whole and (rows := storage.stat(f"{path}.rows")) and rows.size == length:
            return Receipt(
                place, written, offsets, f"{path}.rejects" if has_rejects else None, SpilledRows(rows.path, 0, length)
            )
    return None


def rows_of(receipt: Receipt, job: Job) -> Rows:
    assert receipt.rows is not None
    return conformed(spill.load([receipt.rows]), pa.schema(job.catalog.held_columns))


def named_shards(receipts: Iterable[Receipt], job: Job) -> Mapping[int, NamedShard]:
    """The shards that have records, by their numbers and in their order."""
    alike = collections.defaultdict[tuple[str, str], list[Receipt]](list)
    for receipt in sorted(receipts, key=lambda receipt: receipt.place):
        if receipt.file["examples"]:
            alike[receipt.place.split, _kind_in_name(receipt, job)].append(receipt)
    entries = {}
    for (split, kind), some in alike.items():
        for number, receipt in enumerate(some):
            entry: File = receipt.file | {"bucket": receipt.place.bucket}
            if receipt.offsets:
                entry["path"] = f"{split}/part-{kind}{number:05}-of-{len(some):05}.tfrecord"
            entry |= {"append": job.batch} if receipt.is_new and job.batch else {}
            entry |= {"language": receipt.place.language} if receipt.place.language else {}
            entries[receipt.place] = entry

    firsts, records = {}, collections.Counter[str]()
    for place in sorted(entries, key=lambda place: (place.bucket, place.number)):
        firsts[place] = records[place.split]
        records[place.split] += entries[place]["examples"]
    if job.has_catalog:
        for number, place in enumerate(sorted(entries)):
            entries[place]["catalog"] = f"{CATALOG}/{job.revision:04}-{place.split}-{number:05}.parquet"
    return {place.number: NamedShard(place.split, entries[place], firsts[place]) for place in sorted(entries)}


def _kind_in_name(receipt: Receipt, job: Job) -> str:
    if not job.changed or job.change == "subset":
        return ""
    return f"append-{job.batch:04}-" if receipt.is_new else f"revised-{job.revision:04}-" if receipt.offsets else "kept"
