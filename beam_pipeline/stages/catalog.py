"""Cataloguing what has been written. Clips are judged here, for which equal ones have to meet."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import AsIter, AsSingleton, TaggedOutput

from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.findings import Listed
from beam_pipeline.dataset.shards import SHARD_NUMBER, NamedShard, Receipt, named_shards, rows_of
from beam_pipeline.dataset.written import catalogue
from beam_pipeline.rows import spill
from beam_pipeline.rows.counts import Norms, ShardCounts
from beam_pipeline.rows.findings import OF_SOUND
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import kept, present, with_columns
from beam_pipeline.stages.base import COUNTS, Sum, Task
from beam_pipeline.stages.regroup import Keyed, Regroup, cut

_JUDGED_AT_ONCE = 50_000
_NORMS, _LISTED = "norms", "listed"

Names = Mapping[int, NamedShard]
OfSound = list[tuple[int, str]]  # The number of a record, and the findings in its clips.


class WriteCatalog(beam.PTransform):
    """Takes the receipts. It gives a `Catalogued` for each, the sums of their counts, and one `Listed`."""

    def __init__(self, build: Build, broadcast: AsSingleton) -> None:
        super().__init__()
        inspection = build.job.inspection
        self._judges = bool(inspection and inspection.needs_audio and not inspection.drops_by_audio)
        self._build, self._workspace = broadcast, build.workspace

    def expand(self, receipts: beam.PCollection) -> Any:
        start, build = receipts.pipeline | beam.Impulse(), self._build
        names = AsSingleton(start | "NameShards" >> beam.ParDo(_NameShards(), AsIter(receipts), build))
        keyed = receipts | "KeyReceipts" >> beam.ParDo(_KeyReceipts())
        if self._judges:
            key_by_sound = beam.ParDo(_KeyBySound(), build, names).with_outputs(_NORMS, main="pieces")
            pieces, norms = receipts | "KeyBySound" >> key_by_sound
            total = AsSingleton(norms | "SumNorms" >> beam.CombineGlobally(Sum(Norms)))
            found = pieces | Regroup(self._workspace) | "Judge" >> beam.ParDo(_Judge(), build, total)
            keyed = (keyed, found) | "WithFindings" >> beam.Flatten() | "ByShard" >> beam.GroupByKey()
        write = beam.ParDo(_Catalogue(self._judges), build, names).with_outputs(COUNTS, _LISTED, main="shards")
        shards, counts, listed = keyed | "Catalogue" >> write
        return (
            shards,
            counts | "SumCounts" >> beam.CombinePerKey(Sum(ShardCounts)),
            listed | "SumListed" >> beam.CombineGlobally(Sum(Listed)),
        )


class _NameShards(Task):
    def run(self, _: bytes, receipts: Iterable[Receipt], build: Build) -> Iterator[Names]:
        yield named_shards(receipts, build.job)


class _KeyReceipts(Task):
    def run(self, receipt: Receipt) -> Iterator[tuple[int, Receipt]]:
        yield receipt.place.number, receipt


class _KeyBySound(Task):
    def run(self, receipt: Receipt, build: Build, names: Names) -> Iterator[Keyed | TaggedOutput]:
        assert build.job.inspection is not None
        rows = kept(rows_of(receipt, build.job))
        yield TaggedOutput(_NORMS, build.job.inspection.tally(rows, with_audio=True))
        rows = with_columns(rows, **{SHARD_NUMBER: np.full(len(rows), receipt.place.number)})
        groups = sum(shard.entry["examples"] for shard in names.values()) // _JUDGED_AT_ONCE + 1
        yield from cut(rows, build.job.clips[0].sound_keys(rows) % np.uint64(groups), groups, groups, build.workspace)


class _Judge(Task):
    def run(
        self, group: tuple[str, Iterable[SpilledRows]], build: Build, norms: Norms
    ) -> Iterator[tuple[int, OfSound]]:
        assert build.job.inspection is not None
        rows = build.job.inspection.judge(spill.load(group[1]), norms, with_audio=True)
        by_shard = collections.defaultdict[int, OfSound](list)
        for row in rows.select([SHARD_NUMBER, "record", OF_SOUND]).filter(present(rows, OF_SOUND)).to_pylist():
            by_shard[row[SHARD_NUMBER]].append((row["record"], row[OF_SOUND]))
        yield from by_shard.items()


class _Catalogue(Task):
    def __init__(self, has_judged: bool) -> None:
        self._has_judged = has_judged

    def run(self, keyed: tuple[int, Any], build: Build, names: Names) -> Iterator[Any]:
        receipt, of_sound = keyed[1], None
        if self._has_judged:
            parts = list(keyed[1])
            receipt = next(part for part in parts if isinstance(part, Receipt))
            of_sound = [found for part in parts if part is not receipt for found in part]
        catalogued, counts, listed = catalogue(receipt, of_sound, names.get(keyed[0]), build)
        yield catalogued
        yield TaggedOutput(COUNTS, ((receipt.place.split, receipt.place.language, receipt.is_new), counts))
        yield TaggedOutput(_LISTED, listed)
