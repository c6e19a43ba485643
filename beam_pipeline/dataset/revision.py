"""What a change makes of the shards that a dataset has. Records are copied, and nothing is decoded again."""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.dataset import stored
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.examples import encode
from beam_pipeline.dataset.layout import ShardPlace, shard_count
from beam_pipeline.dataset.records import in_records
from beam_pipeline.dataset.shards import Receipt, write_records
from beam_pipeline.files.ahead import batched
from beam_pipeline.jobs import packing
from beam_pipeline.jobs.job import Job
from beam_pipeline.rows import spill
from beam_pipeline.rows.byte_columns import joined
from beam_pipeline.rows.fates import Changes, Fate, has_fate
from beam_pipeline.rows.table import Rows, equal, numbers
from tpuprep.graph import user_outputs
from tpuprep.manifest import Manifest
from tpuprep.manifest_types import File
from transforms.whisper_labels import PREVIOUS

_BYTES_AT_ONCE = 8 << 20


class Revision(NamedTuple):
    """One shard of the changed dataset, and the old ones that it is made of.

    `size` is about the bytes that it has to write. With none, it is an old one as that is.
    """

    place: ShardPlace
    olds: list[File]
    size: float


def plan_revisions(job: Job, changes: Changes) -> list[Revision]:
    """A subset's shards may be small, so it joins them. Otherwise one is written again only if it loses something."""
    assert job.changed is not None
    groups = []
    for name, split in job.changed["splits"].items():
        staying = [shard for shard in split["shards"] if changes.staying[shard["path"]]]
        groups += [
            (name, olds) for olds in (_joined(staying, changes) if job.change == "subset" else batched(staying, 1))
        ]
    return [
        Revision(
            ShardPlace(number - len(groups), split, olds[0]["bucket"], olds[0].get("language", "")),
            olds,
            _sizes(olds, changes).sum() if job.change == "subset" or changes.edited[olds[0]["path"]] else 0,
        )
        for number, (split, olds) in enumerate(groups)
    ]


def _joined(shards: Sequence[File], changes: Changes) -> Iterator[list[File]]:
    alike = collections.defaultdict[tuple[int, str | None], list[File]](list)
    for shard in shards:
        alike[shard["bucket"], shard.get("language")].append(shard)
    for some in alike.values():
        sizes = _sizes(some, changes)
        places = ((np.cumsum(sizes) - sizes / 2) / sizes.sum() * shard_count(sizes.sum())).astype(int)
        yield from ([some[number] for number in np.flatnonzero(places == place)] for place in np.unique(places))


def _sizes(shards: Sequence[File], changes: Changes) -> np.ndarray:
    staying, edited = (
        np.array([counts[shard["path"]] for shard in shards]) for counts in (changes.staying, changes.edited)
    )
    return staying / (staying + edited) * [shard["bytes"] for shard in shards]


def in_their_order(rows: Rows, shard: File) -> Rows:
    """Those of the rows that lie in one shard."""
    return rows.filter(equal(rows, "shard", shard["path"])).sort_by(
        [("record", "ascending"), ("place_in_record", "ascending")]
    )


def revise(rows: Rows, revision: Revision, build: Build) -> Receipt:
    """`rows` are those that stay in the revision's old shards."""
    tables, file, offsets = [in_their_order(rows, old) for old in revision.olds], revision.olds[0], None
    rows = pa.concat_tables(tables)
    if revision.size:
        batches = (
            batch for table, old in zip(tables, revision.olds, strict=True) for batch in _records(table, old, build)
        )
        file, offsets = write_records(batches, revision.place, build)
        file |= {"append": old} if (old := revision.olds[0].get("append")) and build.job.change != "subset" else {}
        sizes = [np.unique(numbers(table, "record"), return_counts=True)[1] for table in tables]
        rows = in_records(rows, np.concatenate(sizes))
    build.workspace.report("copied", len(rows))
    return Receipt(revision.place, file, offsets, None, spill.save_filled(rows, build.workspace.new_file("held")))


def _records(rows: Rows, shard: File, build: Build) -> Iterator[list[pa.Array]]:
    earlier = build.job.earlier
    assert earlier is not None
    wanted, firsts, sizes = np.unique(numbers(rows, "record"), return_index=True, return_counts=True)
    is_thinned, is_unprompted = (
        sizes < numbers(rows, "pairs_in_record")[firsts],
        has_fate(rows, Fate.UNPROMPTED)[firsts],
    )
    records = stored.records_of(earlier.directory, earlier.manifest, shard, wanted.tolist())
    places = numbers(rows, "place_in_record")

    def revised(number: int, record: bytes) -> bytes:
        if not (is_thinned[number] or is_unprompted[number]):
            return record
        features = stored.parsed([record], earlier.manifest, shard["bucket"])
        if is_thinned[number]:
            pairs = places[firsts[number] :][: sizes[number]]
            features = packing.with_only(features, pairs, earlier.manifest["features"])
        if is_unprompted[number]:
            features = _without_prompt(features, earlier.manifest)
        return joined(encode(features))[0].as_py()

    for some in batched(
        itertools.starmap(revised, enumerate(records)), _BYTES_AT_ONCE * shard["examples"] // shard["bytes"] + 1
    ):
        yield [pa.array(some, pa.large_binary())]


def _without_prompt(features: Mapping[str, np.ndarray], manifest: Manifest) -> dict[str, np.ndarray]:
    """Any features that the user has made from it are blanked too."""
    graph, blanked = manifest["graph"], dict(features)
    of_the_user = [name for name, inputs in user_outputs(graph).items() if PREVIOUS in inputs]
    for name in (*graph["inputs"][PREVIOUS]["outputs"], *of_the_user):
        nothing = b"" if features[name].dtype == object else manifest["features"][name].get("padding", 0)
        blanked[name] = np.full_like(features[name], nothing)
    return blanked
