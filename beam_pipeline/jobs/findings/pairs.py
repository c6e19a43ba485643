"""Findings in what the two sides of a pair are to each other."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.jobs.findings import ratios
from beam_pipeline.jobs.findings.base import Inspector, Kind, by_language, quoted
from beam_pipeline.rows.counts import Norms
from beam_pipeline.rows.findings import Finding, Found
from beam_pipeline.rows.table import Rows, flags

_TWO_WORDS = r"\pL\PL*\s\PL*\pL|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{4}"  # A name or a number may stay as it is.
_MOST_TIMES_THE_USUAL_RATIO = 2.5
_MOST_DEVIATIONS = 4
_SLACK_CHARACTERS = 8  # "Go." may be "Allez-y !".


class PairInspector(Inspector):
    kinds = {
        "drift": Kind("The sides have drifted apart", 20),  # Found by a step of its own, `FindDrift`.
        "copied_source": Kind("The target copies the source", 21),
        "length_ratio": Kind("One side is far too long for the other", 22),
    }
    reads = ("source", "target")

    def tally(self, rows: Rows, norms: Norms) -> None:
        for language, _, some in by_language(rows):
            sources, targets = _lengths(some)
            ratios.tally(language, targets / sources, norms)

    def judge(self, rows: Rows, norms: Norms) -> Iterator[Found]:
        yield from _copies(rows)
        for language, places, some in by_language(rows):
            if not (usual := ratios.usual(language, norms)):
                continue
            sources, targets = _lengths(some)
            slack = _SLACK_CHARACTERS * max(1, 1 / usual.ratio) ** 0.5
            distances = np.abs(np.log((targets / usual.ratio + slack) / (sources + slack)))
            most = max(np.log(_MOST_TIMES_THE_USUAL_RATIO), _MOST_DEVIATIONS * usual.spread)
            for row in np.flatnonzero(distances > most).tolist():
                ratio = round(float(targets[row] / sources[row]), 3)
                detail = (
                    f"the source has {sources[row]:,} characters and the target {targets[row]:,}, "
                    f"where {usual.ratio:.2f} times the source's is usual"
                )
                yield int(places[row]), Finding("length_ratio", ratio, detail, float(distances[row]))


def _lengths(rows: Rows) -> list[np.ndarray]:
    return [pc.utf8_length(rows[side]).to_numpy() for side in ("source", "target")]


def _copies(rows: Rows) -> Iterator[Found]:
    """Case, and spaces and punctuation at the ends, make no difference."""
    sizes = [pc.binary_length(rows[side]).to_numpy() for side in ("source", "target")]
    places = np.flatnonzero(np.abs(sizes[0] - sizes[1]) <= 3)
    sources, targets = (pc.utf8_lower(pc.utf8_trim(rows[side].take(places), " \t.!?")) for side in ("source", "target"))
    is_equal = flags(pc.equal(sources, targets))
    for row in places[is_equal][flags(pc.match_substring_regex(sources.filter(is_equal), _TWO_WORDS))].tolist():
        text = rows["source"][row].as_py()
        yield row, Finding("copied_source", len(text), f"both sides are {quoted(text)}", len(text))
