"""Choosing where to cut a run of speech."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

MARGIN = 0.25  # Seconds that are kept before and after speech, where the pause allows it.
LONGEST_PAUSE = 2.0  # Inside a segment.
_COST_OF_A_LOST_SECOND = 20


class Piece(NamedTuple):
    """Speech that is never cut. Its times include their margins, and `gain` is that of a cut after it."""

    start: float
    end: float
    gain: float


def with_margins(before: float, start: float, end: float, after: float) -> tuple[float, float]:
    """`before` is where the speech before it ends, and `after` where the next starts. They share a short pause."""
    return round(max(start - MARGIN, (before + start) / 2, 0), 3), round(min(end + MARGIN, (end + after) / 2), 3)


def best_cuts(pieces: Sequence[Piece], least: float, most: float) -> Iterator[tuple[int, int, bool]]:
    """Divides the pieces into runs: each one's first, its end, and whether it lasts from `least` to `most` seconds."""
    totals, choices = [0.0], [(0, True)]
    for end, last in enumerate(pieces, 1):
        options = []
        for first in range(end - 1, -1, -1):
            seconds = round(last.end - pieces[first].start, 3)
            if first < end - 1 and (seconds > most or pieces[first + 1].start - pieces[first].end > LONGEST_PAUSE):
                break
            fits = least <= seconds <= most
            options.append(
                (totals[first] + (last.gain if fits else -_COST_OF_A_LOST_SECOND * (1 + seconds)), first, fits)
            )
        total, first, fits = max(options)
        totals.append(total)
        choices.append((first, fits))
    runs, end = [], len(pieces)
    while end:
        runs.append((choices[end][0], end, choices[end][1]))
        end = choices[end][0]
    return reversed(runs)
