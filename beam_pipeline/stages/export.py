"""Exporting: each shard's examples become one Parquet file."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from beam_pipeline.dataset import exported
from beam_pipeline.dataset.revision import Revision, in_their_order, plan_revisions
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.jobs.job import Job
from beam_pipeline.rows import spill
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.stages.base import Broadcast, WorkspaceTask
from beam_pipeline.stages.held import HeldByShard
from beam_pipeline.stages.regroup import Route


class ExportParquet(beam.PTransform):
    """It leaves the files where `exported.publish` finds them."""

    def __init__(self, job: Job, survey: Survey, workspace: Workspace) -> None:
        super().__init__()
        self._job, self._revisions, self._workspace = job, plan_revisions(job, survey.changes), workspace

    def expand(self, start: Any) -> beam.PCollection:
        job = AsSingleton(start | "Job" >> Broadcast(self._job, self._workspace.shared))
        revisions = AsSingleton(start | "Shards" >> Broadcast(self._revisions, self._workspace.shared))
        groups = start | HeldByShard(revisions, self._workspace)
        return groups | "Write" >> beam.ParDo(_WritePart(self._workspace), job, revisions)


class _WritePart(WorkspaceTask):
    def run(self, group: tuple[str, Iterable[SpilledRows]], job: Job, revisions: list[Revision]) -> Iterator[int]:
        revision = revisions[number := Route.of(group[0]).first]
        rows = in_their_order(spill.load(group[1]), revision.olds[0])
        exported.write_part(rows, revision, job, exported.staged_at(self.workspace, number), self.workspace)
        yield number
