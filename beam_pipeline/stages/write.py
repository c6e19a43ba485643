"""The second pipeline: the indexed rows are analysed, written to shards and committed."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsDict, AsIter, AsSingleton, TaggedOutput

from beam_pipeline.dataset import moves, shards
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.layout import Layout, plan_layout
from beam_pipeline.dataset.shards import Receipt
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.rows import spill
from beam_pipeline.rows.counts import ShardCounts
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import kept
from beam_pipeline.stages.analyse import AnalyseGraph
from beam_pipeline.stages.base import COUNTS, Broadcast, Spread, Step, SumCounts, WorkspaceStep
from beam_pipeline.stages.commit import Commit
from beam_pipeline.stages.findings import ListFindings
from beam_pipeline.stages.regroup import RELAYED_BYTES, Keyed, Regroup, cut


class WriteBuild(beam.PTransform):
    """Its one output is the dataset's folder. `temporary` is a folder for tf.Transform that every worker sees."""

    def __init__(self, build: Build, temporary: str) -> None:
        super().__init__()
        self._build, self._temporary = build, temporary

    def expand(self, start: Any) -> beam.PCollection:
        workspace = self._build.workspace
        build = AsSingleton(start | "Build" >> Broadcast(self._build, workspace.shared))
        rows = start | beam.Impulse() | "ListRows" >> beam.ParDo(_ListRows(workspace)) | Spread()
        graph = rows | AnalyseGraph(self._build, build, self._temporary)
        layout = AsSingleton(graph | "PlanLayout" >> beam.ParDo(_PlanLayout(), build))
        receipts, counts = rows | WriteShards(build, layout, workspace)
        totals = counts | "SumCounts" >> beam.CombinePerKey(SumCounts(ShardCounts))
        listed = AsSingleton((receipts, counts) | ListFindings(self._build, build, layout))
        return graph | Commit(AsIter(receipts), AsDict(totals), listed, build, workspace)


class WriteShards(beam.PTransform):
    """Takes spilled rows, and gives a `Receipt` for each shard, and its counts under its split and language.

    One call decodes, transforms and writes a whole shard.
    """

    def __init__(self, build: AsSingleton, layout: AsSingleton, workspace: Workspace) -> None:
        super().__init__()
        self._side_inputs, self._workspace = (build, layout), workspace

    def expand(self, rows: beam.PCollection) -> tuple[beam.PCollection, beam.PCollection]:
        receipts, counts = (
            rows
            | "KeyToShards" >> beam.ParDo(_KeyToShards(), *self._side_inputs)
            | Regroup(self._workspace)
            | "Write" >> beam.ParDo(_Write(), *self._side_inputs).with_outputs(COUNTS, main="receipts")
        )
        return receipts, counts


class _ListRows(WorkspaceStep):
    def run(self, _: bytes) -> Iterator[tuple[int, SpilledRows]]:
        yield from enumerate(Survey.load(self.workspace).rows)


class _PlanLayout(Step):
    def run(self, graph: Mapping[str, Any], build: Build) -> Iterator[Layout]:
        layout = plan_layout(build.fitted, graph, Survey.load(build.workspace).counts)
        layout.check_room(build.folder, build.job.shards)
        moves.check_folders(
            build.workspace.output, [*layout.splits, *(storage.parent_of(own["path"]) for own in graph["files"])]
        )
        yield layout


class _KeyToShards(Step):
    def run(self, spilled: SpilledRows, build: Build, layout: Layout) -> Iterator[Keyed]:
        rows = shards.with_shards(kept(spill.load([spilled])), build, layout)
        numbers, lanes = rows["shard"].to_numpy() // layout.shards_in_a_group, layout.spilled // RELAYED_BYTES + 1
        yield from cut(rows, numbers, layout.groups, lanes, build.workspace)
        build.workspace.report("shuffled", len(rows))


class _Write(Step):
    def run(
        self, group: tuple[str, Iterable[SpilledRows]], build: Build, layout: Layout
    ) -> Iterator[Receipt | TaggedOutput]:
        for receipt, counts in shards.write_shards(spill.load(group[1]), build, layout):
            yield receipt
            yield TaggedOutput(COUNTS, ((receipt.place.split, receipt.place.language), counts))
