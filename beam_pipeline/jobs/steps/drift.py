"""Stretches of parallel text in which one side is some lines ahead of the other.

A sentence and its translation have lengths in proportion, and are both questions or neither. So each source is held
against its own target and against those nearby, and a stretch is where one other offset keeps fitting better.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.findings.base import Inspection, by_language
from beam_pipeline.jobs.steps.base import Corpus, Step
from beam_pipeline.rows.findings import Finding, Found
from beam_pipeline.rows.table import Rows, alive, flags
from tpuprep.errors import counted

MOST_LINES_APART = 10
_USUAL_MISFIT = 0.15  # Of the logarithm of a length.
_MOST_COST, _COST_OF_A_QUESTION = 3, 2
# In standard deviations: what a line must gain in order to count, and what a stretch must gain in all.
_LEAST_GAIN_OF_A_LINE, _LEAST_GAIN = 0.35, 25


class FindDrift(Step):
    """It needs the rows as they were read, with the rejected ones in their places."""

    def __init__(self, inspection: Inspection, has_languages: bool) -> None:
        self._inspection, self.reads = inspection, ["source", "target", *["language"] * has_languages]

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        usable = alive(rows)
        return self._inspection.noted(rows, ((row, finding) for row, finding in _drifted(rows) if usable[row]))


def _drifted(rows: Rows) -> Iterator[Found]:
    for _, places, some in by_language(rows):
        for first, end, offset in stretches(some["source"], some["target"]):
            start, line = some["location"][first].as_py(), some["line"][first].as_py() or 0
            detail = (
                f"from {start} on, each target seems to belong to the source "
                f"{counted(abs(offset), 'line')} {'above' if offset > 0 else 'below'} it"
            )
            for number, row in enumerate(places[first:end].tolist()):
                yield row, Finding("drift", offset, detail, -1e12 * number - line, {"starts_at": start})


def stretches(sources: pa.ChunkedArray, targets: pa.ChunkedArray) -> Iterator[tuple[int, int, int]]:
    """The first row of each, the row after its last, and how many rows later than its source a target stands."""
    if (count := len(sources)) < _LEAST_GAIN:
        return
    (ours, we_ask), (theirs, they_ask) = _cues(sources), _cues(targets)
    theirs = theirs + np.median(ours - theirs)

    def costs(offset: int) -> np.ndarray:
        misfits = np.minimum(np.abs(ours - np.roll(theirs, -offset)), _MOST_COST)
        return misfits + np.float32(_COST_OF_A_QUESTION) * (we_ask != np.roll(they_ask, -offset))

    as_it_is, found = costs(0), []
    for offset in filter(None, range(-MOST_LINES_APART, MOST_LINES_APART + 1)):
        gains = as_it_is - costs(offset)
        found += [(*run, offset) for run in _best_runs(gains / max(gains.std(), 1) - _LEAST_GAIN_OF_A_LINE)]
    is_free = np.ones(count, bool)
    for _, first, end, offset in sorted(found, reverse=True):
        free = first + np.flatnonzero(is_free[first:end])
        if len(free) > (end - first) / 2 and free[-1] - free[0] == len(free) - 1:
            is_free[free] = False
            yield int(free[0]), int(free[-1]) + 1, offset


def _cues(texts: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    lengths = pc.utf8_length(texts).fill_null(0).to_numpy().astype(np.float32)
    asks = np.any([flags(pc.ends_with(texts, mark)) for mark in "?\uff1f\u061f"], axis=0)
    return np.log(lengths + 3) / _USUAL_MISFIT, asks


def _best_runs(gains: np.ndarray) -> Iterator[tuple[float, int, int]]:
    """The sum, the start and the end of the run with the largest sum, and so on for what lies to either side of it."""
    waiting = [(0, len(gains))]
    while waiting:
        start, stop = waiting.pop()
        sums = np.concatenate([[0], np.cumsum(gains[start:stop], dtype=np.float64)])
        rises = sums - np.minimum.accumulate(sums)
        if rises[end := int(rises.argmax())] > _LEAST_GAIN:
            first = int(sums[:end].argmin())
            yield float(rises[end]), start + first, start + end
            waiting += [(start, start + first), (start + end, stop)]
