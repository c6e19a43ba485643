"""Looking inputs up in the catalog. Each of its rows accounts for one input, so repeats are counted rightly."""

import collections
import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.catalog import ANY_TEXT, DROPPED
from beam_pipeline.jobs.fields import sound
from beam_pipeline.jobs.identity import Identity
from beam_pipeline.jobs.steps.base import Corpus, GroupedStep, Step
from beam_pipeline.jobs.steps.clips import INPUT_SAMPLES
from beam_pipeline.jobs.steps.labels import DRAW
from beam_pipeline.rows.content import CORPUS_SPLIT, WORDING, combined, content_hashes, pair_off
from beam_pipeline.rows.fates import FILE_CHANGED, IS_GIVEN, RECALLED, WAS_REJECTED, Fate, is_tombstone, with_fate
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import (
    Row,
    Rows,
    alive,
    is_held,
    is_noise,
    is_set,
    numbers,
    present,
    unjoined,
    with_cells,
    with_columns,
)

_ROW = "row"  # The number of the row that an input is, or is a member of.


class RecallInputs(GroupedStep):
    """With `cuts_windows`, a file that has grown may give further windows, so an append leaves it to `MatchRecords`."""

    needs_held = True

    def __init__(self, identity: Identity, updates: bool, cuts_windows: bool) -> None:
        self._identity, self._updates, self._cuts_windows = identity, updates, cuts_windows

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        return self._identity.files(rows)

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        inputs = _one_for_each_input(rows)
        twins, are_removed = self._twins(inputs)
        places, everyone = numbers(inputs, _ROW), np.arange(len(rows))
        # From here on, these are by row. A row of the corpus is one input.
        twin_of = everyone.copy()
        twin_of[places[twins >= 0]] = places[twins[twins >= 0]]
        is_reworded = np.isin(
            everyone, places[(twins >= 0) & (numbers(inputs, WORDING) != numbers(inputs, WORDING)[twins])]
        )
        rows = with_fate(rows, np.isin(everyone, places[are_removed]), Fate.REMOVED_BEFORE)
        is_known = twin_of != everyone
        rows = with_cells(rows, is_known & ~alive(rows)[twin_of] & ~is_reworded, **{WAS_REJECTED: True})
        if self._updates:
            return self._for_update(rows, twin_of, is_known)

        is_written, is_dropped = alive(rows)[twin_of], is_set(rows, DROPPED)[twin_of]
        is_moved = (
            is_written
            & (_corpus_splits(rows) != _corpus_splits(rows)[twin_of])
            & (_splits(rows) != _splits(rows)[twin_of])
        )
        rows = with_cells(rows, np.isin(everyone, twin_of[is_known]), **{IS_GIVEN: True})
        rows = with_fate(rows, np.isin(everyone, twin_of[is_known & ~is_written & ~is_dropped]), Fate.OUTDATED)
        for chosen, fate in (
            (is_written, Fate.KNOWN),
            (is_moved, Fate.MOVED),
            (is_reworded, Fate.REWORDED),
            (is_dropped, Fate.DROPPED_BEFORE),
        ):
            rows = with_fate(rows, is_known & chosen, fate)
        return rows

    def _twins(self, inputs: Rows) -> tuple[np.ndarray, np.ndarray]:
        """For each input of the corpus, the catalog's that it is, or -1; and which of the others have been removed."""
        given, tombstones = ~is_held(inputs), is_tombstone(inputs)
        known = ~given & ~tombstones & present(inputs, WORDING)
        if self._cuts_windows and not self._updates:
            known &= ~is_set(inputs, FILE_CHANGED)
        sounds = self._identity.sounds(inputs)
        same = combined(sounds, numbers(inputs, WORDING))

        def likenesses() -> Iterator[np.ndarray]:
            yield combined(same, _splits(inputs), hashes(inputs["location"]))
            yield combined(same, _splits(inputs))
            yield combined(same, _corpus_splits(inputs))

        twins = pair_off(likenesses(), given, known)
        are_removed = given & (twins < 0) & np.isin(same, same[tombstones])
        if not self._identity.clips:
            return twins, are_removed

        # The same sound under the same name has been corrected, or has changed splits. Under another it is a copy.
        languages = content_hashes(inputs, {"language"} & set(inputs.schema.names))
        names = ("id", self._identity.clips[0].path_column)
        keys = [combined(sounds, languages, hashes(pc.replace_substring_regex(inputs[n], "^.*/", ""))) for n in names]
        if self._updates:
            twins = pair_off([*keys, sounds], given & ~are_removed, known, twins)
        else:
            twins = pair_off(keys, given & ~are_removed, known & alive(inputs), twins)
        return twins, are_removed | (given & (twins < 0) & np.isin(sounds, sounds[is_set(inputs, ANY_TEXT)]))

    def _for_update(self, rows: Rows, twin_of: np.ndarray, is_known: np.ndarray) -> Rows:
        held, sounds = is_held(rows), self._identity.sounds(rows)
        is_given = np.isin(np.arange(len(rows)), twin_of[is_known])
        if "window" in rows.schema.names:
            is_given |= held & present(rows, "window") & np.isin(sounds, sounds[is_given])
        rows = with_cells(rows, is_given, **{IS_GIVEN: True})
        # What was drawn by an id is not drawn again when the id changes.
        is_drawn = present(rows, CORPUS_SPLIT) & ~present(rows, "speaker")
        rows = with_cells(rows, is_known & is_drawn & is_drawn[twin_of], split=rows["split"].take(twin_of))
        lasting = {DRAW, INPUT_SAMPLES} & set(rows.schema.names)
        rows = with_cells(rows, is_known, **{name: rows[name].take(twin_of) for name in lasting})
        if self._identity.clips:
            rows = with_cells(rows, ~held, **{RECALLED: self._measures(rows, sounds.tolist())})
        return with_fate(rows, held & ~alive(rows) & ~is_tombstone(rows), Fate.OUTDATED)

    def _measures(self, rows: Rows, sounds: list[int]) -> list[str | None]:
        """For each row, what is known of the clips that have begun with an input of its sound."""
        names = [n for clip in self._identity.clips for n in (clip.samples_column, *sound.columns(clip.options.prefix))]
        places, known = np.flatnonzero(is_held(rows) & ~is_tombstone(rows)), collections.defaultdict[int, dict](dict)
        held = rows.take(places)
        for row, times, measures in zip(places.tolist(), _times(held), held.select(names).to_pylist(), strict=True):
            known[sounds[row]].setdefault(times, {}).update(item for item in measures.items() if item[1] is not None)
        cells = {key: json.dumps(by_times) for key, by_times in known.items()}
        return list(map(cells.get, sounds))


class RecallMeasures(Step):
    """Gives each clip the measures that were recalled for its times, so that no later step opens its file."""

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        cells = zip(rows[RECALLED].to_pylist(), _times(rows), strict=True)
        found: list[Row] = [json.loads(cell).get(times, {}) if cell else {} for cell, times in cells]
        columns = {name: [measures.get(name) for measures in found] for name in set().union(*found)}
        return with_cells(rows, np.array(list(map(bool, found))), **columns)


def _times(rows: Rows) -> list[str]:
    return list(map(str, content_hashes(rows, ["start", "duration"]).tolist()))


def _splits(rows: Rows) -> np.ndarray:
    """Noise is shared out among the splits, and has none of its own."""
    return np.where(is_noise(rows), np.uint64(0), hashes(rows["split"]))


def _corpus_splits(rows: Rows) -> np.ndarray:
    return np.where(present(rows, CORPUS_SPLIT), hashes(rows[CORPUS_SPLIT]), _splits(rows))


def _one_for_each_input(rows: Rows) -> Rows:
    """With the members of a window in its place, and one window of each clip that was cut. Rejects come last."""
    names = [field.name for field in rows.schema if not pa.types.is_fixed_size_list(field.type)]
    inputs = unjoined(with_columns(rows.select(names), **{_ROW: np.arange(len(rows))}))
    inputs = inputs.take(np.argsort(~alive(inputs), kind="stable"))
    if "window" not in rows.schema.names or not (is_cut := present(inputs, "window") & ~is_tombstone(inputs)).any():
        return inputs
    keys = np.where(
        is_cut, content_hashes(inputs, ["location", "batch", "input"]), np.arange(len(inputs), dtype=np.uint64)
    )
    return inputs.take(np.sort(np.unique(keys, return_index=True)[1]))
