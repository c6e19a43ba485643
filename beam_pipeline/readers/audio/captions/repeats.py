"""Captions that show the same words in several cues.

    highlighted   [the] cat sat     the [cat] sat     the cat [sat]
    rolling       the cat           the cat/sat on    sat on/the mat
    growing       the               the cat           the cat sat
    sliding       the cat sat       cat sat on        sat on the

People repeat themselves too, so words count as shown again only with evidence: from the cue's tags or times, from its
neighbours, or from the whole file.
"""

import collections
import dataclasses
import itertools
import re
from typing import NamedTuple

from beam_pipeline.readers.audio.captions.cues import Cue

_TOUCHING_SECONDS = 0.1
_FLASH_SECONDS = 0.05  # A cue this short only holds the screen between two others.
_FASTEST_CHARACTERS_A_SECOND = 40
_LONGEST_SCREEN = 1000
_ROLLS, _GROWS, _SLIDES, _HOLDS = "rolls", "grows", "slides", "holds"


class _Overlap(NamedTuple):
    """How a cue starts with the end of the one before it, and with how many characters."""

    kind: str = ""
    length: int = 0


def without_repeats(cues: list[Cue], is_known_to_roll: bool) -> list[Cue]:
    # Only captions that roll hold their last line for an instant.
    is_known_to_roll |= any(
        cue.lines and cue.lines == before.lines[-1:] and 0 < cue.end - cue.start <= _FLASH_SECONDS
        for before, cue in itertools.pairwise(cues)
    )
    return _ending_as_the_next_starts(_only_new_words(_with_copies_joined(cues), is_known_to_roll))


def _touch(before: Cue, cue: Cue) -> bool:
    return bool(before.problem or cue.problem) or before.start <= cue.start <= before.end + _TOUCHING_SECONDS


def _is_hurried(cue: Cue) -> bool:
    return not cue.problem and len(cue.text) > _FASTEST_CHARACTERS_A_SECOND * (cue.end - cue.start) > 0


def _extended(before: Cue, cue: Cue, more: str = "") -> Cue:
    """One cue with the time of both."""
    is_flash = cue.end - cue.start <= _FLASH_SECONDS and not (more or cue.highlight)
    return dataclasses.replace(
        cue if cue.problem and not before.problem else before,
        lines=(*before.lines[:-1], before.lines[-1] + more),
        end=before.end if is_flash else max(before.end, cue.end),
        highlight=cue.highlight or before.highlight,
    )


def _with_copies_joined(cues: list[Cue]) -> list[Cue]:
    """Cues with the same text are one if a highlight moves through it, or if there is no time to say it in each."""
    joined, was_hurried = list[Cue](), False
    for cue in cues:
        before, is_copy = joined[-1] if joined else None, False
        if before and cue.lines and (cue.text, cue.voice) == (before.text, before.voice):
            if before.highlight and cue.highlight and before.highlight != cue.highlight:
                is_copy = cue.highlight > before.highlight
            elif _touch(before, cue):
                is_at_once = not (cue.problem or before.problem) and cue.start < before.end - _TOUCHING_SECONDS
                is_copy = before.highlight != cue.highlight or is_at_once or was_hurried or _is_hurried(cue)
        was_hurried = _is_hurried(cue) or (is_copy and was_hurried)
        joined.append(_extended(joined.pop(), cue) if is_copy else cue)
    return joined


def _overlap(before: Cue, cue: Cue) -> _Overlap:
    """The longest that leaves something new, if there is one."""
    earlier, text = before.text, cue.text
    if max(len(earlier), len(text)) > _LONGEST_SCREEN:
        return _Overlap()
    tails = [" ".join(before.lines[first:]) for first in range(len(before.lines))]
    heads = [" ".join(cue.lines[:count]) for count in range(1, len(cue.lines))]
    for tail in tails:
        if tail in heads:
            return _Overlap(_ROLLS, len(tail))
        if tail != text and text.startswith(tail) and _touch(before, cue):
            return _Overlap(_GROWS, len(tail))
    if text in tails:
        return _Overlap(_HOLDS, len(text)) if _touch(before, cue) and not cue.starts_blank else _Overlap()
    for tail in (earlier[space.end() :] for space in re.finditer(" ", earlier)):
        if text.startswith(f"{tail} ") and 2 * len(tail.split()) >= len(text.split()) and _touch(before, cue):
            return _Overlap(_SLIDES, len(tail))
    return _Overlap()


def _believed(overlaps: list[_Overlap], is_known_to_roll: bool) -> list[_Overlap]:
    """Without those that a speaker may have said twice."""
    kinds = [overlap.kind for overlap in overlaps if overlap.kind != _HOLDS]
    counts = collections.Counter(kinds)
    usual = {kind for kind, count in counts.items() if kind and count > 1 and 3 * count >= len(kinds)}
    if usual or is_known_to_roll or (kinds and counts[_ROLLS] == len(kinds)):
        usual |= {_ROLLS, _HOLDS}
    believed, place, padded = [], 0, ["", *kinds, ""]
    for overlap in overlaps:
        if overlap.kind == _HOLDS:
            has_neighbour = _ROLLS in padded[place : place + 2]
        else:
            place += 1
            has_neighbour = overlap.kind != _SLIDES and overlap.kind in (padded[place - 1], padded[place + 1])
        believed.append(overlap if overlap.kind in usual or has_neighbour else _Overlap())
    return believed


def _only_new_words(cues: list[Cue], is_known_to_roll: bool) -> list[Cue]:
    shown = [cue for cue in cues if cue.lines]
    overlaps = _believed([_overlap(*pair) for pair in itertools.pairwise(shown)], is_known_to_roll)
    if not (is_known_to_roll or any(overlap.kind for overlap in overlaps)):
        return cues
    new = shown[:1]
    for (before, cue), (kind, length) in zip(itertools.pairwise(shown), overlaps, strict=True):
        rest = cue.text[length:]
        if kind == _GROWS or (kind == _HOLDS and cue.lines == before.lines):
            new[-1] = _extended(new[-1], cue, rest)
        elif rest or cue.problem:
            new.append(dataclasses.replace(cue, lines=(rest.strip(),)))
    # In such a file, a cue without text only clears the screen.
    return sorted([*new, *(cue for cue in cues if cue.problem and not cue.lines)], key=lambda cue: cue.line)


def _ending_as_the_next_starts(cues: list[Cue]) -> list[Cue]:
    """Where lines roll by their times alone, each is still shown while the next is spoken, and until a third comes."""
    timed = [cue for cue in cues if not cue.problem]
    lingering = {
        cue.line: following.start
        for cue, following in itertools.pairwise(timed)
        if cue.start < following.start < cue.end and cue.voice == following.voice
    }
    pushed_out = sum(
        cue.line in lingering and abs(cue.end - third.start) <= _TOUCHING_SECONDS
        for cue, third in zip(timed, timed[2:], strict=False)
    )
    if 2 * len(lingering) < len(timed) or 3 * pushed_out < len(lingering):
        return cues
    return [dataclasses.replace(cue, end=lingering.get(cue.line, cue.end)) for cue in cues]
