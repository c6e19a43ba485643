"""What shows only over the whole corpus: leaks between splits, and files in the input that no row names."""

from collections.abc import Iterable, Iterator, Sequence

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_pipeline.dataset import unused
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import listing
from beam_pipeline.jobs.job import Job
from beam_pipeline.readers.base import Reader
from beam_pipeline.rows import spill
from beam_pipeline.rows.counts import Census, IndexCounts
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import Rows, kept
from beam_pipeline.stages.base import Spread, Task, WorkspaceTask
from beam_pipeline.stages.regroup import Keyed, Regroup, Route, cut

_ROWS_IN_A_GROUP = 2_000_000
_LISTINGS = 16
_FILES = "files"  # The kind of the rows that stand for audio files, in the input or in a row.
_TABLES = "tables"


class CrossCheck(beam.PTransform):
    """Takes spilled rows, and gives `IndexCounts`. Hashes of what belongs together meet in groups."""

    def __init__(self, job: AsSingleton, census: AsSingleton, readers: Sequence[Reader], workspace: Workspace) -> None:
        super().__init__()
        self._job, self._census, self._readers, self._workspace = job, census, readers, workspace

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        folders = unused.input_folders(self._readers)
        keyed = rows | "HashRows" >> beam.ParDo(_HashRows(bool(folders), self._workspace), self._job, self._census)
        count = "Count" >> (Regroup(self._workspace) | beam.ParDo(_CountGroup()))
        if not folders:
            return keyed | count
        listing_step = beam.ParDo(_ListFiles(self._readers, self._workspace), self._census)
        files, tables = (
            rows.pipeline
            | "Folders" >> beam.Create(folders, reshuffle=False)
            | "ListBranches" >> beam.ParDo(_ListBranches())
            | Spread()
            | "ListFiles" >> listing_step.with_outputs(_TABLES, main=_FILES)
        )
        counts = (keyed, files) | "AllHashes" >> beam.Flatten() | count
        return (counts, tables) | "AllCounts" >> beam.Flatten()


def _keyed(kind: str, rows: Rows, census: Census, workspace: Workspace) -> Iterator[Keyed]:
    groups = (census.rows.total() + census.held.total()) // _ROWS_IN_A_GROUP + 1
    return cut(rows, rows["key"].to_numpy() % np.uint64(groups), groups, groups, workspace, kind)


class _HashRows(WorkspaceTask):
    def __init__(self, counts_files: bool, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._counts_files = counts_files

    def run(self, spilled: SpilledRows, job: Job, census: Census) -> Iterator[Keyed]:
        if not (job.leak_check.has_links or job.file_columns):
            return
        rows = spill.load([spilled])
        if self._counts_files:
            yield from _keyed(_FILES, unused.used(rows, job.file_columns), census, self.workspace)
        if len(rows := kept(rows)):
            for link in job.leak_check.links(rows, census.splits):
                columns = {"key": link.keys, "value": link.values} | (
                    {} if link.examples is None else {"example": link.examples}
                )
                yield from _keyed(link.kind, pa.table(columns), census, self.workspace)


class _ListBranches(Task):
    def run(self, root: str) -> Iterator[tuple[str, tuple[str, list[listing.Branch]]]]:
        branches = list(listing.branches([root]))
        for number in range(min(_LISTINGS, len(branches))):
            yield f"{root}/{number}", (root, branches[number::_LISTINGS])


class _ListFiles(WorkspaceTask):
    def __init__(self, readers: Sequence[Reader], workspace: Workspace) -> None:
        super().__init__(workspace)
        self._readers = readers

    def run(self, work: tuple[str, list[listing.Branch]], census: Census) -> Iterator[Keyed | TaggedOutput]:
        clips, tables = unused.listed(*work, self._readers)
        yield from _keyed(_FILES, clips, census, self.workspace)
        yield TaggedOutput(_TABLES, IndexCounts(unused=tables))


class _CountGroup(Task):
    def run(self, group: tuple[str, Iterable[SpilledRows]]) -> Iterator[IndexCounts]:
        kind, rows, counts = Route.of(group[0]).kind, spill.load(group[1]), IndexCounts()
        if kind == _FILES:
            yield IndexCounts(unused=unused.never_used(rows))
            return
        pairs = rows.group_by(["key", "value"], use_threads=False).aggregate([])
        keys, values = np.unique(pairs["key"].to_numpy(), return_counts=True)
        found = keys[values > 1]
        if "example" in rows.schema.names:
            examples = rows["example"].filter(np.isin(rows["key"].to_numpy(), found)).unique().sort()
            counts.conflicts.add(kind, *examples[:3].to_pylist(), count=len(found))
        else:
            counts.leaks[kind] = len(found)
        yield counts
