"""The end of indexing: each row is sent on to be written, to stay, or to be left out, and is counted."""

import dataclasses
from typing import NamedTuple

import numpy as np

from beam_pipeline.dataset import catalog
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.jobs.job import Job
from beam_pipeline.rows import spill
from beam_pipeline.rows.counts import Census, Counts, IndexCounts
from beam_pipeline.rows.digest import digest
from beam_pipeline.rows.fates import PASSED_OVER, Changes, Fate, has_fate, is_tombstone
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import Rows, alive, is_held, joined_tables, kept, reject_lines, with_columns


class IndexedRows(NamedTuple):
    """What has come of one table.

    Attributes:
        rows: Those to be written or, if they `are_held`, those whose records stay.
        rejects: A file of lines for `rejects.jsonl`.
        left_out: The rejects and tombstones, for the catalog.
    """

    rows: SpilledRows | None
    are_held: bool
    digest: int
    rejects: str | None
    left_out: SpilledRows | None


@dataclasses.dataclass
class Totals(Counts):
    """What the survey has under these names."""

    counts: IndexCounts = dataclasses.field(default_factory=IndexCounts)
    held_counts: IndexCounts = dataclasses.field(default_factory=IndexCounts)
    changes: Changes = dataclasses.field(default_factory=Changes)


def finish(spilled: SpilledRows, job: Job, census: Census, workspace: Workspace) -> tuple[IndexedRows, Totals]:
    """The table's rows are all held, or none is."""
    given = rows = spill.load([spilled])
    changes, are_held, tombstones = Changes(), bool(is_held(rows[:1]).any()), list[Rows]()
    if job.changed:
        changes, are_removed = Changes.of(rows), has_fate(rows, Fate.REMOVED) | (are_held & is_tombstone(rows))
        if are_removed.any():
            tombstones.append(job.catalog.tombstones(rows.filter(are_removed)))
        rows = rows.filter(~are_removed & ~has_fate(rows, *PASSED_OVER, Fate.OUTDATED, Fate.LOST))
    if job.change == "update":  # It has read the input of every example that stays.
        rows = with_columns(rows, batch=np.full(len(rows), job.batch))

    rejects, left_out, counts = None, None, job.count(rows, census.splits)
    if lines := reject_lines(rows):
        storage.write(rejects := workspace.new_file("rejects"), b"".join(lines))
    if (lines or tombstones) and job.has_catalog:
        left_out = catalog.set_aside(joined_tables([rows.filter(~alive(rows)), *tombstones]), job, workspace)
    onward: SpilledRows | None = spilled
    if rows is not given:
        onward = spill.save(kept(rows), workspace.new_file("indexed")) if alive(rows).any() else None
    totals = Totals(held_counts=counts, changes=changes) if are_held else Totals(counts, changes=changes)
    return IndexedRows(onward, are_held, digest(rows), rejects, left_out), totals
