"""What becomes of each row when a dataset is changed. Steps mark it on the row, and the end of indexing acts on it."""

import collections
import dataclasses
import enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.rows.counts import Counts, Occurrences
from beam_pipeline.rows.table import (
    HELD,
    TEXT,
    Rows,
    alive,
    as_inputs,
    count_by,
    flags,
    is_held,
    is_set,
    present,
    rejected_inputs,
    with_cells,
)

FATE = "fate"
WAS_REJECTED = "was_rejected"  # Of an input: the catalog has it as a reject, so rejecting it again is no new loss.
IS_GIVEN = "is_given"  # Of a held row: the corpus still has its input, or a correction of it.
FILE_CHANGED = "file_changed"  # Of a held row: its file has other bytes now, and still gives the same clip.
RECALLED = "recalled"  # Of an input: what the catalog has measured of its clips, as JSON by their times.
CHANGE_COLUMNS = {
    **dict.fromkeys((HELD, WAS_REJECTED, IS_GIVEN, FILE_CHANGED), pa.bool_()),
    **dict.fromkeys((FATE, RECALLED), TEXT),
}


class Fate(enum.StrEnum):
    # Inputs that are not written, and are no rejects.
    KNOWN = "the dataset holds it"
    REWORDED = "the dataset holds its sound with another text"
    MOVED = "the dataset holds it in another split"
    DROPPED_BEFORE = "an earlier batch has dropped it"
    REMOVED_BEFORE = "it has been removed"
    # Inputs that are written.
    RENAMED = "an example that stays has its id"
    REPLACING = "an example that goes has its id"
    # Held rows that stay.
    REFRESHED = "its place in the corpus has changed"
    UNPROMPTED = "the text of its prompt is removed"
    # Held rows that go. Only those that are REMOVED are remembered.
    OUTDATED = "its input has changed, or is judged again"
    LOST = "the corpus lacks its input"
    REMOVED = "the user removes it"


PASSED_OVER = (Fate.KNOWN, Fate.REWORDED, Fate.MOVED, Fate.DROPPED_BEFORE, Fate.REMOVED_BEFORE)
GONE = (Fate.OUTDATED, Fate.LOST, Fate.REMOVED)


def with_fate(rows: Rows, chosen: np.ndarray, fate: Fate) -> Rows:
    """A row that goes no further also gets a reason, so that later steps leave it alone."""
    return with_cells(rows, chosen, **{FATE: fate.value}, **{"reason": "removed"} if fate in PASSED_OVER + GONE else {})


def has_fate(rows: Rows, *fates: Fate) -> np.ndarray:
    if FATE not in rows.schema.names:
        return np.zeros(len(rows), bool)
    return flags(pc.is_in(rows[FATE], pa.array(fates, TEXT)))


def is_tombstone(rows: Rows) -> np.ndarray:
    """Which rows are the hashes that are left of something that was removed."""
    return ~present(rows, "id")


def new_rejects(rows: Rows) -> collections.Counter[tuple[str, str]]:
    """By split and reason, without those that the catalog has already."""
    return count_by(rejected_inputs(rows.filter(~alive(rows) & ~is_set(rows, WAS_REJECTED))), "split", "reason")


class _Examples(Occurrences):
    MOST_SHOWN = 10


@dataclasses.dataclass
class Changes(Counts):
    """What a change does to a dataset. The first two count inputs, and the others the rows of records."""

    fates: Occurrences = dataclasses.field(default_factory=_Examples)  # With some ids, or an input's locations.
    rejected: collections.Counter[tuple[str, str]] = dataclasses.field(default_factory=collections.Counter)
    tried_again: int = 0  # Inputs that are to be written, though that has failed before.
    forgotten_rejects: int = 0
    removes_noise: int = 0
    staying: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)  # By shard.
    edited: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)  # By shard.
    held: collections.Counter[tuple[str, int]] = dataclasses.field(default_factory=collections.Counter)  # Split, batch.
    lost: collections.Counter[tuple[str, int]] = dataclasses.field(default_factory=collections.Counter)  # Likewise.
    gone: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)  # By split.

    @classmethod
    def of(cls, rows: Rows) -> "Changes":
        """For rows that have been through every step."""
        changes, held, in_record = cls(), is_held(rows), present(rows, "shard")
        goes, is_new = has_fate(rows, *GONE), ~held & ~has_fate(rows, *PASSED_OVER)
        for fate in Fate:
            some = rows.filter(has_fate(rows, fate) & (in_record | ~held))
            shown = as_inputs(some)["location"] if fate in PASSED_OVER else some["id"]
            changes.fates.add(fate.value, *shown.sort()[: _Examples.MOST_SHOWN].to_pylist(), count=len(shown))
        changes.rejected = new_rejects(rows.filter(is_new))
        changes.tried_again = int((is_new & alive(rows) & is_set(rows, WAS_REJECTED)).sum())
        changes.forgotten_rejects = int((has_fate(rows, Fate.REMOVED) & ~in_record).sum())
        changes.removes_noise = int((has_fate(rows, Fate.REMOVED) & is_set(rows, "noise")).sum())
        places = rows.select(["shard", "split", "batch"])
        changes.staying = count_by(places.filter(in_record & ~goes), "shard")
        changes.edited = count_by(places.filter(in_record & (goes | has_fate(rows, Fate.UNPROMPTED))), "shard")
        changes.held = count_by(places.filter(in_record), "split", "batch")
        changes.lost = count_by(places.filter(has_fate(rows, Fate.LOST)), "split", "batch")
        changes.gone = count_by(places.filter(in_record & goes), "split")
        return changes
