"""The steps of `remove` and `subset`. They see only a catalog's rows, and mark those that go."""

import dataclasses
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.catalog import ANY_TEXT, CatalogFormat
from beam_pipeline.jobs.fields import sound
from beam_pipeline.jobs.fields.clip import ClipField
from beam_pipeline.jobs.identity import Identity
from beam_pipeline.jobs.steps.base import Corpus, GroupedStep, Step, TallyingStep
from beam_pipeline.rows.content import FOLLOWS, FORM, PROMPT, REPEATS, STRETCH, WORDING, combined
from beam_pipeline.rows.fates import Fate, has_fate, is_tombstone, with_fate
from beam_pipeline.rows.findings import FOUND, findings_of
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.selection import Selection, names_in
from beam_pipeline.rows.table import TEXT, Rows, alive, equal, numbers, present, with_cells, with_columns
from tpuprep.errors import TpuprepError, counted
from tpuprep.manifest import TRAIN

_IDS_FOUND, _LOWEST_DRAWS, _REMOVED_STARTS = "ids found", "lowest draws", "removed starts of drifts"


class ChooseRows(TallyingStep):
    """An example goes if any of its inputs is selected or, with `keeps_selected`, if any is not."""

    needs_held = True

    def __init__(self, catalog: CatalogFormat, selection: Selection, keeps_selected: bool) -> None:
        self._catalog, self._selection, self._keeps_selected = catalog, selection, keeps_selected

    def tally(self, rows: Rows, corpus: Corpus) -> Mapping[str, Any]:
        if not self._selection.ids:
            return {}
        wanted, columns = pa.array(self._selection.ids, TEXT), names_in(self._catalog.table_of(rows))
        return {_IDS_FOUND: [name for ids in columns for name in ids.filter(pc.is_in(ids, wanted)).to_pylist()]}

    def conclude(self, name: str, total: list[str], is_sample: bool) -> None:
        if missing := sorted(set(self._selection.ids) - set(total)):
            raise TpuprepError(
                f"The dataset lacks {counted(len(missing), 'id')} of --ids, such as {missing[0]!r}. "
                "Nothing is removed. Give one id on each line, as `tpuprep inspect --where` shows them."
            )

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        table, places = self._catalog.numbered_table_of(rows, left_out=False)
        goes = np.isin(np.arange(len(rows)), places[self._selection.of(table) != self._keeps_selected])
        # What is removed for a finding may come back once it has been corrected.
        return _removed(rows, goes, any_text=not self._selection.findings)


def _removed(rows: Rows, chosen: np.ndarray, any_text: bool) -> Rows:
    chosen = chosen & ~is_tombstone(rows) & ~has_fate(rows, Fate.REMOVED)
    return with_fate(with_cells(rows, chosen, **{ANY_TEXT: any_text}), chosen, Fate.REMOVED)


@dataclasses.dataclass
class _Lowest:
    """The lowest draws, in order, up to the first whose amount goes past the `budget`."""

    draws: np.ndarray
    amounts: np.ndarray
    budget: float

    def __post_init__(self) -> None:
        order = np.argsort(self.draws)
        order = order[: np.searchsorted(np.cumsum(self.amounts[order]), self.budget, side="right") + 1]
        self.draws, self.amounts = self.draws[order], self.amounts[order]

    def __add__(self, other: Self) -> "_Lowest":
        return _Lowest(np.append(self.draws, other.draws), np.append(self.amounts, other.amounts), self.budget)


class DrawExamples(TallyingStep):
    """Keeps so many examples of train or, with a `clip`, so many seconds. A smaller draw is part of a larger one."""

    needs_held = True

    def __init__(self, budget: float, clip: ClipField | None, seed: int) -> None:
        self._budget, self._seed = budget, seed
        self._seconds = clip and sound.column(clip.options.prefix, "seconds")

    def tally(self, rows: Rows, corpus: Corpus) -> Mapping[str, Any]:
        rows = rows.filter(alive(rows) & equal(rows, "split", TRAIN))
        amounts = numbers(rows, self._seconds) if self._seconds else np.ones(len(rows))
        return {_LOWEST_DRAWS: _Lowest(self._draws(rows), amounts, self._budget)}

    def conclude(self, name: str, total: _Lowest, is_sample: bool) -> np.uint64:
        if not len(fitting := total.draws[np.cumsum(total.amounts) <= self._budget]):
            raise TpuprepError("The subset would have no example of train. Ask for more, or loosen --where.")
        return fitting[-1]

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        is_drawn = alive(rows) & (self._draws(rows) <= corpus.tallies[_LOWEST_DRAWS])
        return _removed(rows, equal(rows, "split", TRAIN) & ~is_drawn, any_text=True)

    def _draws(self, rows: Rows) -> np.ndarray:
        return combined(hashes(rows["id"], f"subset {self._seed}"), numbers(rows, FORM))


class RemoveAlike(GroupedStep):
    """A reject goes with a removed row of the same `likeness`, as it names or repeats it. So may an example."""

    needs_held = True

    def __init__(self, likeness: Callable[[Rows], np.ndarray], with_examples: bool = False) -> None:
        self._likeness, self._with_examples = likeness, with_examples

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        return np.where(is_tombstone(rows), numbers(rows, WORDING), self._likeness(rows))

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        keys = self._likeness(rows)
        is_alike = np.isin(keys, keys[has_fate(rows, Fate.REMOVED)])
        return _removed(rows, is_alike & (self._with_examples | ~alive(rows)), any_text=False)


def _in_either_direction(rows: Rows) -> np.ndarray:
    return combined(hashes(rows["location"]), hashes(rows["source"]) + hashes(rows["target"]))


def _first_of_its_repeats(rows: Rows) -> np.ndarray:
    return np.where(present(rows, REPEATS), numbers(rows, REPEATS), numbers(rows, WORDING))


class RemovePrompts(GroupedStep):
    """A window's prompt is the text of the one before it, and goes with that."""

    needs_held = True

    def __init__(self, identity: Identity) -> None:
        self._identity = identity

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        return self._identity.files(rows)

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        files = self._identity.files(rows)
        removed = combined(files, numbers(rows, STRETCH))[has_fate(rows, Fate.REMOVED)]
        follows = alive(rows) & present(rows, FOLLOWS) & np.isin(combined(files, numbers(rows, FOLLOWS)), removed)
        return with_fate(with_cells(rows, follows, **{PROMPT: None, FOLLOWS: None}), follows, Fate.UNPROMPTED)


class RemoveStartsOfDrifts(TallyingStep):
    """Each finding of a drift names the line at which it starts."""

    needs_held = True

    def tally(self, rows: Rows, corpus: Corpus) -> Mapping[str, Any]:
        removed = rows.filter(has_fate(rows, Fate.REMOVED))
        starts = (
            (removed["location"][row].as_py(), found.more.get("starts_at")) for row, found in findings_of(removed)
        )
        return {_REMOVED_STARTS: [location for location, start in starts if location == start]}

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        for start in corpus.tallies[_REMOVED_STARTS]:
            for name, written in (("detail", start), (FOUND, json.dumps(start)[1:-1])):
                cells = pc.replace_substring_regex(rows[name], rf"{re.escape(written)}\b", "a removed line")
                rows = with_columns(rows, **{name: cells})
        return rows


def traces_of_removed(catalog: CatalogFormat, both_directions: bool) -> list[Step]:
    """The steps that leave nothing of the chosen rows in any other."""
    steps: list[Step] = [RemoveAlike(_in_either_direction, with_examples=True)] if both_directions else []
    if clips := catalog.identity.clips:
        steps += [RemoveAlike(catalog.identity.sounds), RemoveAlike(clips[0].sound_keys)]
    if REPEATS in catalog.columns:
        steps += [RemoveAlike(_first_of_its_repeats), RemoveStartsOfDrifts()]
    return [*steps, RemovePrompts(catalog.identity)] if PROMPT in catalog.columns else steps
