"""The rows of a dataset that is being changed: read from its catalog, and brought back together by their shards."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton

from beam_pipeline.dataset import catalog
from beam_pipeline.dataset.older import matching
from beam_pipeline.dataset.revision import Revision
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.jobs.job import Job
from beam_pipeline.readers.rows import ReadRows
from beam_pipeline.rows import spill
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import TEXT
from beam_pipeline.stages.base import Spread, Task, WorkspaceTask
from beam_pipeline.stages.regroup import Keyed, Regroup, cut
from tpuprep.manifest import REJECTS
from tpuprep.manifest_types import File


class ReadHeld(beam.PTransform):
    """Gives `ReadRows`, as the readers of a corpus do."""

    def __init__(self, job: AsSingleton) -> None:
        super().__init__()
        self._job = job

    def expand(self, start: Any) -> beam.PCollection:
        files = start | beam.Impulse() | "ListFiles" >> beam.ParDo(_ListFiles(), self._job) | Spread()
        return files | "Read" >> beam.ParDo(_ReadFile(), self._job)


class _ListFiles(Task):
    def run(self, _: bytes, job: Job) -> Iterator[tuple[str, tuple[str | None, File]]]:
        assert job.changed is not None
        if job.has_catalog:
            yield from ((file["path"], (None, file)) for file in catalog.catalog_files(job.changed))
            return
        yield from ((file["path"], (None, file)) for file in job.changed["files"] if file["path"] == REJECTS)
        for name, split in job.changed["splits"].items():
            yield from ((shard["path"], (name, shard)) for shard in split["shards"])


class _ReadFile(Task):
    def run(self, listed: tuple[str | None, File], job: Job) -> Iterator[ReadRows]:
        for rows in [catalog.read(listed[1], job)] if job.has_catalog else matching.held_in(*listed, job):
            yield ReadRows(rows, collections.Counter(), 1.0)


class HeldByShard(beam.PTransform):
    """Gives a group for each of the `revisions`, with the survey's held rows that lie in its old shards.

    `Route.of` the group's key has the number of the revision as its `first`.
    """

    def __init__(self, revisions: AsSingleton, workspace: Workspace) -> None:
        super().__init__()
        self._revisions, self._workspace = revisions, workspace

    def expand(self, start: Any) -> beam.PCollection:
        pieces = start | beam.Impulse() | "ListRows" >> beam.ParDo(_ListHeld(self._workspace)) | Spread()
        return pieces | "Key" >> beam.ParDo(_KeyByShard(self._workspace), self._revisions) | Regroup(self._workspace)


class _ListHeld(WorkspaceTask):
    def run(self, _: bytes) -> Iterator[tuple[int, SpilledRows]]:
        yield from enumerate(Survey.load(self.workspace).held)


class _KeyByShard(WorkspaceTask):
    def run(self, spilled: SpilledRows, revisions: Sequence[Revision]) -> Iterator[Keyed]:
        rows = spill.load([spilled])
        numbers = {old["path"]: number for number, revision in enumerate(revisions) for old in revision.olds}
        places = pc.index_in(rows["shard"], pa.array(numbers, TEXT)).to_numpy()
        return cut(rows, np.array(list(numbers.values()))[places], len(revisions), len(revisions), self.workspace)
