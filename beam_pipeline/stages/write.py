"""The second pipeline: the indexed rows are analysed, written to shards and committed."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsDict, AsIter, AsSingleton

from beam_pipeline.dataset import moves, shards
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.layout import Layout, check_room, plan_layout
from beam_pipeline.dataset.revision import Revision, plan_revisions, revise
from beam_pipeline.dataset.shards import Receipt
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.rows import spill
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import kept
from beam_pipeline.stages.analyse import AnalyseGraph
from beam_pipeline.stages.base import Broadcast, Spread, Task, WorkspaceTask
from beam_pipeline.stages.catalog import WriteCatalog
from beam_pipeline.stages.commit import Commit
from beam_pipeline.stages.held import HeldByShard
from beam_pipeline.stages.regroup import RELAYED_BYTES, Keyed, Regroup, Route, cut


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
        receipts = rows | WriteShards(build, layout, workspace)
        if self._build.job.changed and self._build.job.has_catalog:
            receipts = (receipts, start | ReviseShards(build, workspace)) | "AllShards" >> beam.Flatten()
        catalogued, counts, listed = receipts | WriteCatalog(self._build, build)
        return graph | Commit(AsIter(catalogued), AsDict(counts), AsSingleton(listed), build, workspace)


class WriteShards(beam.PTransform):
    """Takes spilled rows, and gives a `Receipt` for each shard. One call decodes, transforms and writes a whole one."""

    def __init__(self, build: AsSingleton, layout: AsSingleton, workspace: Workspace) -> None:
        super().__init__()
        self._side_inputs, self._workspace = (build, layout), workspace

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        return (
            rows
            | "KeyToShards" >> beam.ParDo(_KeyToShards(), *self._side_inputs)
            | Regroup(self._workspace)
            | "Write" >> beam.ParDo(_Write(), *self._side_inputs)
        )


class ReviseShards(beam.PTransform):
    """Gives a `Receipt` for each shard that a changed dataset keeps, as it is or without some of its examples."""

    def __init__(self, build: AsSingleton, workspace: Workspace) -> None:
        super().__init__()
        self._build, self._workspace = build, workspace

    def expand(self, start: Any) -> beam.PCollection:
        revisions = AsSingleton(start | beam.Impulse() | "Plan" >> beam.ParDo(_PlanRevisions(), self._build))
        return (
            start | HeldByShard(revisions, self._workspace) | "Revise" >> beam.ParDo(_Revise(), self._build, revisions)
        )


class _ListRows(WorkspaceTask):
    def run(self, _: bytes) -> Iterator[tuple[int, SpilledRows]]:
        yield from enumerate(Survey.load(self.workspace).rows)


class _PlanLayout(Task):
    def run(self, graph: Mapping[str, Any], build: Build) -> Iterator[Layout]:
        layout = plan_layout(build.fitted, graph, Survey.load(build.workspace).counts)
        layout.check_room(build.folder, build.job.shards)
        moves.check_folders(
            build.workspace.output, [*layout.splits, *(storage.parent_of(file["path"]) for file in graph["files"])]
        )
        yield layout


class _KeyToShards(Task):
    def run(self, spilled: SpilledRows, build: Build, layout: Layout) -> Iterator[Keyed]:
        rows = shards.with_shards(kept(spill.load([spilled])), build, layout)
        numbers, lanes = (
            rows[shards.SHARD_NUMBER].to_numpy() // layout.shards_in_a_group,
            layout.spilled // RELAYED_BYTES + 1,
        )
        yield from cut(rows, numbers, layout.groups, lanes, build.workspace)
        build.workspace.report("shuffled", len(rows))


class _Write(Task):
    def run(self, group: tuple[str, Iterable[SpilledRows]], build: Build, layout: Layout) -> Iterator[Receipt]:
        return shards.write_shards(spill.load(group[1]), build, layout)


class _PlanRevisions(Task):
    def run(self, _: bytes, build: Build) -> Iterator[list[Revision]]:
        revisions = plan_revisions(build.job, Survey.load(build.workspace).changes)
        if not storage.is_remote(build.folder):
            check_room(build.folder, sum(revision.size for revision in revisions))
        yield revisions


class _Revise(Task):
    def run(
        self, group: tuple[str, Iterable[SpilledRows]], build: Build, revisions: list[Revision]
    ) -> Iterator[Receipt]:
        yield revise(spill.load(group[1]), revisions[Route.of(group[0]).first], build)
