"""The second pipeline: the indexed rows are analysed, written to shards and committed."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from beam_pipeline.dataset import commit, shards
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.layout import Layout, plan_layout
from beam_pipeline.dataset.shards import Receipt
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.files import storage
from beam_pipeline.rows import spill
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import kept
from beam_pipeline.stages.analyse import AnalyseGraph
from beam_pipeline.stages.base import Broadcast, Spread, Step, WorkspaceStep


class WriteBuild(beam.PTransform):
    """Its one output is the dataset's folder. `temporary` is a folder for tf.Transform that every worker sees."""

    def __init__(self, build: Build, temporary: str) -> None:
        super().__init__()
        self._build, self._temporary = build, temporary

    def expand(self, start: Any) -> beam.PCollection:
        build = AsSingleton(start | "Build" >> Broadcast(self._build))
        rows = start | beam.Impulse() | "ListRows" >> beam.ParDo(_ListRows(self._build.workspace)) | Spread()
        graph = rows | AnalyseGraph(self._build, build, self._temporary)
        layout = AsSingleton(graph | "PlanLayout" >> beam.ParDo(_PlanLayout(), build))
        receipts = rows | WriteShards(build, layout)
        return graph | "Commit" >> beam.ParDo(_Commit(), AsIter(receipts), build)


class WriteShards(beam.PTransform):
    """Takes spilled rows, and gives a `Receipt` for each shard.

    One call decodes, transforms and writes a whole shard.
    """

    def __init__(self, build: AsSingleton, layout: AsSingleton) -> None:
        super().__init__()
        self._side_inputs = build, layout

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        return (
            rows
            | "KeyToShards" >> beam.ParDo(_KeyToShards(), *self._side_inputs)
            | beam.GroupByKey()
            | "Write" >> beam.ParDo(_Write(), *self._side_inputs)
        )


class _ListRows(WorkspaceStep):
    def run(self, _: bytes) -> Iterator[tuple[int, SpilledRows]]:
        yield from enumerate(Survey.load(self.workspace).rows)


class _PlanLayout(Step):
    def run(self, graph: Mapping[str, Any], build: Build) -> Iterator[Layout]:
        layout = plan_layout(build.fitted, graph, Survey.load(build.workspace).counts)
        layout.check_room(build.folder, build.job.shards)
        commit.check_folders(
            build.workspace.output, [*layout.splits, *(storage.parent_of(own["path"]) for own in graph["files"])]
        )
        yield layout


class _KeyToShards(Step):
    def run(self, spilled: SpilledRows, build: Build, layout: Layout) -> Iterator[tuple[int, SpilledRows]]:
        rows = shards.with_shards(kept(spill.load([spilled])), build, layout)
        yield from build.workspace.scatter(rows, rows["shard"].to_numpy() // layout.shards_in_a_group)
        build.workspace.report("shuffled", len(rows))


class _Write(Step):
    def run(self, group: tuple[int, Iterable[SpilledRows]], build: Build, layout: Layout) -> Iterator[Receipt]:
        return shards.write_shards(spill.load(group[1]), build, layout)


class _Commit(Step):
    def run(self, graph: Mapping[str, Any], receipts: Iterable[Receipt], build: Build) -> Iterator[str]:
        commit.commit(graph, receipts, build)
        yield build.workspace.output
