"""Indexing: rows go through the job's steps, a pass at a time, and are left in files beside a survey of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton, TaggedOutput

from beam_pipeline.dataset import rejects
from beam_pipeline.dataset.indexed import IndexedRows, Totals, finish
from beam_pipeline.dataset.older.matching import with_slow_steps
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.jobs.job import Job
from beam_pipeline.jobs.steps.base import Corpus, in_passes
from beam_pipeline.jobs.steps.training import trained_in
from beam_pipeline.readers.base import Reader
from beam_pipeline.rows.counts import Census, IndexCounts, Occurrences
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.stages.base import COUNTS, Broadcast, Sum, WorkspaceTask
from beam_pipeline.stages.cross_check import CrossCheck
from beam_pipeline.stages.held import ReadHeld
from beam_pipeline.stages.passes import run_pass


class IndexRows(beam.PTransform):
    """Takes `ReadRows`, and writes the survey. Files in the inputs of `readers` that no row names are counted.

    If the job changes a dataset, that one's rows go along with those of the corpus.
    """

    def __init__(self, job: Job, readers: Sequence[Reader], workspace: Workspace) -> None:
        super().__init__()
        self._job, self._readers, self._workspace = job if job.has_catalog else with_slow_steps(job), readers, workspace

    def expand(self, reads: beam.PCollection) -> beam.PCollection:
        workspace, passes = self._workspace, in_passes(self._job.steps)
        job = AsSingleton(reads.pipeline | "Job" >> Broadcast(self._job, workspace.shared))
        if self._job.changed:
            reads = (reads, reads.pipeline | ReadHeld(job)) | "AllRead" >> beam.Flatten()
        known: list[Any] = [job, Census()]
        rows, counted = run_pass(reads, 0, passes, known, workspace)
        known[1] = census = AsSingleton(counted | "TakeCensus" >> beam.CombineGlobally(Sum(Census)))
        for number in range(1, len(passes)):
            rows, _ = run_pass(rows, number, passes, known, workspace)

        indexed, totals = rows | "Count" >> beam.ParDo(_Count(workspace), job, census).with_outputs(COUNTS, main="rows")
        crossed = rows | CrossCheck(job, census, self._readers, workspace) | "AsTotals" >> beam.Map(Totals)
        total = (totals, crossed) | "AllCounts" >> beam.Flatten() | "SumCounts" >> beam.CombineGlobally(Sum(Totals))
        write = _WriteSurvey(Occurrences.total(reader.unused for reader in self._readers), workspace)
        return total | "WriteSurvey" >> beam.ParDo(write, AsIter(indexed), *known[1:])


class _Count(WorkspaceTask):
    def run(self, spilled: SpilledRows, job: Job, census: Census) -> Iterator[IndexedRows | TaggedOutput]:
        indexed, totals = finish(spilled, job, census, self.workspace)
        for (_, reason), count in totals.counts.rejected.items():
            self.workspace.count_rejects(reason, count)
        yield indexed
        yield TaggedOutput(COUNTS, totals)


class _WriteSurvey(WorkspaceTask):
    def __init__(self, unused: Occurrences, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._unused = unused

    def run(
        self, totals: Totals, indexed: Iterable[IndexedRows], census: Census, *tallies: Mapping[str, Any]
    ) -> Iterator[None]:
        tables = list(indexed)
        files = [table.rejects for table in tables if table.rejects]
        if files:  # For the user, should the run stop on them, and to tell whether they have changed.
            rejects.gather(files, rejects.listed_at(self.workspace), self.workspace)
        Survey(
            rows=[table.rows for table in tables if table.rows and not table.are_held],
            held=[table.rows for table in tables if table.rows and table.are_held],
            rejects=files,
            left_out=[table.left_out for table in tables if table.left_out],
            census=census,
            counts=IndexCounts.total([totals.counts, IndexCounts(unused=self._unused)]),
            held_counts=totals.held_counts,
            changes=totals.changes,
            digest=sum(table.digest for table in tables),
            trained=trained_in(Corpus.of(census, tallies)),
        ).save(self.workspace)
        yield None
