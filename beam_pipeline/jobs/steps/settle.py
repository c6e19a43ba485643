"""The last steps of a change: which records stay, and which ids the new ones get."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.catalog import RECORD_COLUMNS
from beam_pipeline.jobs.fields import sound
from beam_pipeline.jobs.fields.clip_reading import FILE_FAULTS
from beam_pipeline.jobs.identity import Identity
from beam_pipeline.jobs.steps.base import Corpus, GroupedStep
from beam_pipeline.rows.content import FORM, PROMPT, WORDING, combined, content_hashes, pair_off
from beam_pipeline.rows.fates import FILE_CHANGED, IS_GIVEN, WAS_REJECTED, Fate, has_fate, is_tombstone, with_fate
from beam_pipeline.rows.findings import FOUND
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import (
    HELD,
    MEMBERS,
    TEXT,
    Rows,
    alive,
    flags,
    is_held,
    is_set,
    numbers,
    present,
    text,
    with_cells,
    with_columns,
)


class MatchRecords(GroupedStep):
    """A row whose record the dataset holds is not written. In an update, a record that no row would give goes."""

    needs_held = True

    def __init__(self, identity: Identity, updates: bool) -> None:
        self._identity, self._updates = identity, updates

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        return self._records(self._with_form(rows))

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        rows, held, everyone = self._with_form(rows), is_held(rows), np.arange(len(rows))
        records, given = self._records(rows), ~held & alive(rows)
        same = combined(records, content_hashes(rows, ["split", *{PROMPT} & set(rows.schema.names)]))
        free = held & alive(rows) & (self._updates | is_set(rows, FILE_CHANGED))
        twins = pair_off([combined(same, hashes(rows["location"])), same], given, free)
        if "window" in rows.schema.names:  # Only some windows of a clip may have been removed.
            was_removed = np.isin(records, records[is_tombstone(rows) & present(rows, "window")])
            rows = with_fate(rows, given & (twins < 0) & was_removed, Fate.REMOVED_BEFORE)
        if not self._updates:
            return with_fate(rows, twins >= 0, Fate.KNOWN)

        is_taken = np.isin(everyone, twins)
        rows = with_fate(rows, free & ~is_taken & is_set(rows, IS_GIVEN), Fate.OUTDATED)
        rows = with_fate(rows, free & ~is_taken & ~is_set(rows, IS_GIVEN), Fate.LOST)
        return self._with_records(rows, twins >= 0, rows.take(np.where(twins < 0, everyone, twins))).filter(~is_taken)

    def _with_form(self, rows: Rows) -> Rows:
        if (held := is_held(rows)).all():
            return rows
        formed = self._identity.with_form(rows)
        return with_cells(rows, ~held, **{name: formed[name] for name in {FORM, PROMPT} & set(rows.schema.names)})

    def _records(self, rows: Rows) -> np.ndarray:
        return combined(self._identity.files(rows), numbers(rows, FORM))

    def _with_records(self, rows: Rows, chosen: np.ndarray, twins: Rows) -> Rows:
        """The chosen rows become the held ones: with the corpus's places, and with all that is of their records."""
        places = [*{"location", "speaker", FOUND, "leak"} & set(rows.schema.names)]
        differs = (content_hashes(rows, places) != content_hashes(twins, places)) | is_set(twins, FILE_CHANGED)
        for clip in self._identity.clips:
            has_file = numbers(rows, clip.version_column) > 0
            differs |= has_file & (hashes(rows[clip.path_column]) != hashes(twins[clip.path_column]))
        if MEMBERS in rows.schema.names:
            members = list(map(_with_ids_of, rows[MEMBERS].to_pylist(), twins[MEMBERS].to_pylist()))
            rows = with_columns(rows, **{MEMBERS: members})
            differs |= hashes(rows[MEMBERS]) != hashes(twins[MEMBERS])
        heard = [name for clip in self._identity.clips for name in sound.columns(clip.options.prefix)]
        of_record = {name: twins[name] for name in ("id", "batch", *RECORD_COLUMNS, *heard, *self._identity.measures)}
        rows = with_cells(rows, chosen, **of_record, **{HELD: True})
        return with_fate(rows, chosen & differs, Fate.REFRESHED)


def _with_ids_of(members: str | None, earlier: str | None) -> str | None:
    if not (members and earlier):
        return members
    pairs = zip(json.loads(members), json.loads(earlier), strict=True)
    return json.dumps([member | {"id": before["id"]} for member, before in pairs])


class FreeIds(GroupedStep):
    """A new example whose id is taken gains the number of its batch. Where the other one goes, it replaces it."""

    needs_held = True

    def __init__(self, identity: Identity, batch: int) -> None:
        self._identity, self._prefix = identity, f"append-{batch}/"

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        return np.where(is_tombstone(rows), self._identity.files(rows), hashes(rows["id"]))

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        rows, held, ids = self._without_mended_rejects(rows), is_held(rows), hashes(rows["id"])
        is_new, goes = ~held & alive(rows), has_fate(rows, Fate.OUTDATED, Fate.LOST) & present(rows, "shard")
        rows = with_fate(rows, pair_off([ids], is_new & ~is_set(rows, WAS_REJECTED), goes) >= 0, Fate.REPLACING)
        if not self._identity.clips:  # A pair with one side as it was has been corrected, and is no loss.
            sides = [combined(ids, hashes(rows[name])) for name in ("source", "target") if name in rows.schema.names]
            rows = with_fate(rows, pair_off(sides, goes, is_new) >= 0, Fate.OUTDATED)
        clashes = is_new & np.isin(ids, ids[held & alive(rows)])
        rows = with_cells(rows, clashes, id=pc.binary_join_element_wise(text(self._prefix), rows["id"], text("")))
        return with_fate(rows, clashes, Fate.RENAMED)

    def _without_mended_rejects(self, rows: Rows) -> Rows:
        """A file that could not be read has no content to be known by, and nor has a reject without a catalog."""
        held = is_held(rows)
        listed = held & ~alive(rows) & ~is_tombstone(rows) & ~has_fate(rows, Fate.OUTDATED)
        failed = listed & flags(pc.is_in(rows["reason"], pa.array(FILE_FAULTS, TEXT)))
        unknown = listed & ~present(rows, WORDING)
        twins = pair_off([content_hashes(rows, ["id", WORDING])], ~held, failed)
        twins = pair_off([content_hashes(rows, ["id", "reason", "detail"])], ~held, unknown, twins)
        twins = pair_off([hashes(rows["id"])], ~held, failed & unknown, twins)
        rows = with_cells(rows, (twins >= 0) & ~alive(rows), **{WAS_REJECTED: True})
        return with_fate(rows, np.isin(np.arange(len(rows)), twins), Fate.OUTDATED)


def with_ids_as_read(rows: Rows) -> Rows:
    """For rejects, which need no id of their own after all."""
    if not (are_renamed := has_fate(rows, Fate.RENAMED)).any():
        return rows
    return with_cells(rows, are_renamed, id=pc.replace_substring_regex(rows["id"], r"^append-\d+/", ""))
