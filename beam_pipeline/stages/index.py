"""Indexing: rows are checked, compared, probed and measured, and left in files beside a survey of them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsList, AsSingleton, TaggedOutput

from beam_pipeline.dataset import rejects, retries
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.jobs.base import Trained
from beam_pipeline.jobs.job import Job
from beam_pipeline.readers.base import Reader
from beam_pipeline.readers.rows import ReadRows
from beam_pipeline.rows import spill
from beam_pipeline.rows.counts import Examples, IndexCounts, ReadCounts
from beam_pipeline.rows.digest import digest
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import in_input_order, is_held, reject_lines
from beam_pipeline.stages.append import FreeIds, ReadHeld, Sift
from beam_pipeline.stages.base import COUNTS, Broadcast, Step, SumCounts, WorkspaceStep
from beam_pipeline.stages.cross_check import CrossCheck
from beam_pipeline.stages.findings import JudgeClipsFirst
from beam_pipeline.stages.regroup import Regroup, Route, in_groups


class IndexedRows(NamedTuple):
    """Rows that are ready to be written, their digest, and the file of those that are rejected."""

    rows: SpilledRows
    digest: int
    rejects: str | None


class IndexRows(beam.PTransform):
    """Takes `ReadRows`, and writes the survey. Files in the inputs of `readers` that no row names are counted."""

    def __init__(self, job: Job, readers: Sequence[Reader], workspace: Workspace) -> None:
        super().__init__()
        self._job, self._readers, self._workspace = job, readers, workspace

    def expand(self, reads: beam.PCollection) -> beam.PCollection:
        pipeline, workspace = reads.pipeline, self._workspace
        job = AsSingleton(pipeline | "Job" >> Broadcast(self._job, workspace.shared))
        admitted, read_counts = reads | "Admit" >> beam.ParDo(_Admit(workspace), job).with_outputs(COUNTS, main="rows")
        if self._job.grown:
            held = pipeline | ReadHeld(job, workspace)
            read_counts = (read_counts, held.counts) | "AllRead" >> beam.Flatten()
        read = AsSingleton(read_counts | "SumRead" >> beam.CombineGlobally(SumCounts(ReadCounts)))
        if self._job.joining_field:
            admitted = (
                admitted
                | "KeyToJoins" >> beam.ParDo(_KeyToJoins(workspace), job, read)
                | "GroupJoins" >> Regroup(workspace)
                | "Join" >> beam.ParDo(_Join(workspace), job)
            )
        if self._job.grown:
            sifted = (admitted, held.rows) | Sift(job, read, workspace)
            admitted = (sifted.rows, *[sifted.held] * self._job.comparison.sees_held) | "ToCompare" >> beam.Flatten()
        compared, counts_of_held = (
            admitted
            | "KeyToGroups" >> beam.ParDo(_KeyToGroups(workspace), job, read)
            | "Group" >> Regroup(workspace)
            | "CompareAndProbe" >> beam.ParDo(_CompareAndProbe(workspace), job, read).with_outputs(COUNTS, main="rows")
        )
        if self._job.inspection and self._job.inspection.listens_first:
            compared |= JudgeClipsFirst(job, read, workspace)
        more_counts = []
        if self._job.grown:
            renamed = (compared, held.rows) | FreeIds(job, read, workspace)
            compared, more_counts = renamed.rows, [sifted.counts, counts_of_held, renamed.counts]
        trained = AsList(compared | TrainTokenizers(job, read)) if self._job.trained_fields else []
        measure = beam.ParDo(_Measure(workspace), job, read, trained).with_outputs(COUNTS, main="rows")
        indexed, counts = compared | "Measure" >> measure
        rows = indexed | "Rows" >> beam.Map(_rows_of)
        if self._job.grown:
            rows = (rows, sifted.held) | "ToCrossCheck" >> beam.Flatten()
        found = rows | CrossCheck(job, read, self._readers, workspace)
        total = (
            (counts, found, *more_counts)
            | "AllCounts" >> beam.Flatten()
            | "SumCounts" >> beam.CombineGlobally(SumCounts(IndexCounts))
        )
        write = _WriteSurvey(Examples.total(reader.unused for reader in self._readers), workspace)
        return total | "WriteSurvey" >> beam.ParDo(write, AsIter(indexed), read, trained)


class TrainTokenizers(beam.PTransform):
    """Takes spilled rows, and gives `Trained` for each tokeniser. One worker trains each, on a sample."""

    def __init__(self, job: AsSingleton, read: AsSingleton) -> None:
        super().__init__()
        self._job, self._read = job, read

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        samples = rows | "Sample" >> beam.ParDo(_Sample(), self._job, self._read) | beam.GroupByKey()
        return samples | "Train" >> beam.ParDo(_Train(), self._job)


def _rows_of(indexed: Any) -> Any:
    return indexed.rows


class _Admit(WorkspaceStep):
    def run(self, read: ReadRows, job: Job) -> Iterator[SpilledRows | TaggedOutput]:
        counts = ReadCounts(subsets=read.subsets)
        if len(read.rows):
            rows = job.admit(read.rows)
            counts.merge(job.tally(rows))
            yield spill.save(rows, self.workspace.new_file("read"))
        yield TaggedOutput(COUNTS, counts)


class _KeyToJoins(WorkspaceStep):
    def run(self, spilled: SpilledRows, job: Job, read: ReadCounts) -> Iterator[tuple[str, SpilledRows]]:
        assert job.joining_field is not None
        rows = spill.load([spilled])
        return in_groups(rows, hashes(job.joining_field.join_keys(rows)), job, read, self.workspace)


class _Join(WorkspaceStep):
    def run(self, group: tuple[str, Iterable[SpilledRows]], job: Job) -> Iterator[SpilledRows]:
        yield spill.save(job.join(spill.load(group[1])), self.workspace.new_file("joined"))


class _KeyToGroups(WorkspaceStep):
    """Texts are judged, and rows that have to be compared get the same key. If none have, tables stay apart."""

    def run(self, spilled: SpilledRows, job: Job, read: ReadCounts) -> Iterator[tuple[str, SpilledRows]]:
        if not (job.inspection or job.comparison.is_needed(read.rows)):
            yield Route(spilled.path, 0).key, spilled
            return
        rows = job.judge_texts(before := spill.load([spilled]), read)
        if not job.comparison.is_needed(read.rows):
            judged = spilled if rows is before else spill.save(rows, self.workspace.new_file("judged"))
            yield Route(spilled.path, 0).key, judged
            return
        yield from in_groups(rows, hashes(job.comparison.group_keys(rows)), job, read, self.workspace)


class _CompareAndProbe(WorkspaceStep):
    def run(
        self, group: tuple[str, Iterable[SpilledRows]], job: Job, read: ReadCounts
    ) -> Iterator[SpilledRows | TaggedOutput]:
        if not job.comparison.is_needed(read.rows):
            yield from (own for own in group[1] if not (job.grown and is_held(spill.load([own])).any()))
            return
        rows = job.comparison.compare(job.thin(in_input_order(spill.load(group[1])), read))
        if (held := is_held(rows)).any():
            job.comparison.count(rows.filter(held), counts := IndexCounts())
            yield TaggedOutput(COUNTS, counts)
            if not len(rows := rows.filter(~held)):
                return
        rows = job.locate(rows)
        if any(field.probes for field in job.file_fields):
            yield retries.probed(job, rows, dict(read.rows), self.workspace)
        else:
            yield spill.save(rows, self.workspace.new_file("compared"))
        self.workspace.report("checked", len(rows))


class _Sample(Step):
    def run(self, spilled: SpilledRows, job: Job, read: ReadCounts) -> Iterator[tuple[str, list[str]]]:
        yield from ((",".join(sides), some) for sides, some in job.training_sample(spill.load([spilled]), read))


class _Train(Step):
    def run(self, group: tuple[str, Iterable[list[str]]], job: Job) -> Iterator[Trained]:
        yield job.train(tuple(group[0].split(",")), [sentence for some in group[1] for sentence in some])


class _Measure(WorkspaceStep):
    def run(
        self, spilled: SpilledRows, job: Job, read: ReadCounts, trained: Sequence[Trained]
    ) -> Iterator[IndexedRows | TaggedOutput]:
        job, before = job.with_trained(_joined(trained)), spill.load([spilled])
        if (rows := job.measure(before)) is not before:
            spilled = spill.save(rows, self.workspace.new_file("measured"))
        path = None
        if lines := reject_lines(rows):
            storage.write(path := self.workspace.new_file("rejects"), b"".join(lines))
        counts = job.count(rows, read.rows)
        for (_, reason), count in counts.rejected.items():
            self.workspace.count_rejects(reason, count)
        yield IndexedRows(spilled, digest(rows), path)
        yield TaggedOutput(COUNTS, counts)


class _WriteSurvey(WorkspaceStep):
    def __init__(self, unused: Examples, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._unused = unused

    def run(
        self, counts: IndexCounts, indexed: Iterable[IndexedRows], read: ReadCounts, trained: Sequence[Trained]
    ) -> Iterator[None]:
        every = list(indexed)
        files = [own.rejects for own in every if own.rejects]
        if files:  # For the user, should the run stop on them.
            rejects.gather(files, rejects.listed_at(self.workspace), self.workspace)
        counts = IndexCounts.total([counts, IndexCounts(unused=self._unused)])
        total = sum(own.digest for own in every)
        Survey([own.rows for own in every], files, read, counts, total, _joined(trained)).save(self.workspace)
        yield None


def _joined(trained: Sequence[Trained]) -> Trained:
    return {side: files for some in trained for side, files in some.items()}
