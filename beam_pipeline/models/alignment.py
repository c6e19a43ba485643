"""Finding where a loose text is spoken, by matching its words with those that a recogniser has heard.

Runs of three equal words anchor the two, in the longest chain that keeps their order. Between those, single words are
matched. What is then left over on both sides counts as misheard if it is alike. Anything else is unread text or
untranscribed speech, and ends a passage.
"""

import bisect
import collections
import difflib
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein

from beam_pipeline.models.hearing import Sound
from beam_pipeline.models.spelling import comparable, letters_of

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+?(?:[\u2013\u2014]+|--+|(?=[\s{_UNSPACED}]|$))")
_ANCHOR_WORDS, _PLACES_OF_AN_ANCHOR = 3, 8
_MOST_COMPARED = 4_000_000  # Words of one side times those of the other, between two anchors.
_MOST_MISHEARD_WORDS, _MOST_PASSED_OVER_LETTERS = 12, 2
_LETTERS_OF_A_SYMBOL = 8
PAUSE = 0.2  # Seconds between two words that are more than speaking leaves.
_WORDS_GIVEN_BACK = 3


class Word(NamedTuple):
    """Where a word lies in the text, with the punctuation around it."""

    start: int
    end: int
    letters: str


class Match(NamedTuple):
    """The written words that are those heard ones, with their letters and how many of them differ."""

    written: range
    heard: range
    letters: int
    errors: int = 0


def words_of(text: str) -> list[Word]:
    """Punctuation that stands alone goes with the word before it or, if it opens something, with the next."""
    words: list[Word] = []
    start = None
    for found in WORD.finditer(text):
        if letters := letters_of(found[0]):
            words.append(Word(found.start() if start is None else start, found.end(), letters))
            start = None
        elif words and start is None and unicodedata.category(found[0][0]) not in ("Ps", "Pi"):
            words[-1] = words[-1]._replace(end=found.end())
        elif start is None:
            start = found.start()
    return words


def heard_words(sounds: Sequence[Sound]) -> list[Sound]:
    """From letters and spaces to words."""
    owners = [sound for sound in sounds for _ in sound.text]
    text = "".join(sound.text for sound in sounds)
    return [Sound(text[start:end], owners[start].start, owners[end - 1].end) for start, end, _ in words_of(text)]


def passages(text: str, words: Sequence[Word], heard: Sequence[Sound], language: str) -> list[list[Match]]:
    """The stretches in which every word is both written and spoken."""
    found: list[list[Match]] = [[]]
    written_at = heard_at = 0
    equal = _equal_words([word.letters for word in words], [letters_of(word.text) for word in heard])
    for written_end, heard_end in [*equal, (len(words), len(heard))]:
        ours, theirs = range(written_at, written_end), range(heard_at, heard_end)
        if ours or theirs:
            as_written = text[words[ours[0]].start : words[ours[-1]].end] if ours else ""
            counts = _misheard(as_written, [heard[n].text for n in theirs], language)
            found[-1] += [Match(ours, theirs, *counts)] if counts else []
            found += [] if counts else [[]]
        if written_end < len(words):
            written_at, heard_at = written_end + 1, heard_end + 1
            found[-1].append(
                Match(range(written_end, written_at), range(heard_end, heard_at), len(words[written_end].letters))
            )
    trimmed = (_trimmed(passage, heard) for passage in found)
    return [passage for passage in trimmed if any(match.written and match.heard for match in passage)]


def _equal_words(written: Sequence[str], heard: Sequence[str]) -> Iterator[tuple[int, int]]:
    ours = theirs = 0
    for anchor in [*_anchors(written, heard), (len(written), len(heard))]:
        if 0 < (anchor[0] - ours) * (anchor[1] - theirs) <= _MOST_COMPARED:
            matcher = difflib.SequenceMatcher(
                None, written[ours : anchor[0]], heard[theirs : anchor[1]], autojunk=False
            )
            for first, second, size in matcher.get_matching_blocks():
                yield from ((ours + first + step, theirs + second + step) for step in range(size))
        if anchor[0] < len(written):
            yield anchor
        ours, theirs = anchor[0] + 1, anchor[1] + 1


def _anchors(written: Sequence[str], heard: Sequence[str]) -> list[tuple[int, int]]:
    """Where a text repeats itself, only the places near the expected one are tried, so the time stays linear."""
    places = collections.defaultdict[tuple[str, ...], list[int]](list)
    for number in range(len(written) - _ANCHOR_WORDS + 1):
        places[tuple(written[number : number + _ANCHOR_WORDS])].append(number)
    ends: list[int] = []  # The least last place of a chain of each length.
    chains: list[tuple | None] = []
    for number in range(len(heard) - _ANCHOR_WORDS + 1):
        some = places.get(tuple(heard[number : number + _ANCHOR_WORDS]), [])
        middle = bisect.bisect_left(some, number * len(written) // len(heard))
        for place in reversed(some[max(middle - _PLACES_OF_AN_ANCHOR // 2, 0) :][:_PLACES_OF_AN_ANCHOR]):
            length = bisect.bisect_left(ends, place)
            if length == len(ends) or place < ends[length]:
                chain = (place, number, chains[length - 1] if length else None)
                ends[length : length + 1], chains[length : length + 1] = [place], [chain]
    anchors, link = [], chains[-1] if chains else None
    while link:
        anchors.append((link[0] + 1, link[1] + 1))  # The middle word, which has an equal one on either side.
        link = link[2]
    return anchors[::-1]


def _misheard(written: str, heard: Sequence[str], language: str) -> tuple[int, int] | None:
    """The letters and the errors, if those may be the same words."""
    if max(len(written.split()), len(heard)) > _MOST_MISHEARD_WORDS:
        return None
    ours, theirs = comparable(written, " ".join(heard), language)
    longest, errors = max(len(ours), len(theirs)), Levenshtein.distance(ours, theirs)
    if not (ours and theirs):
        return (longest, errors) if longest <= _MOST_PASSED_OVER_LETTERS and not (written and not ours) else None
    is_abbreviation = len(heard) <= len(written.split()) + 1 and len(ours) <= 4 and written.rstrip(",;:").endswith(".")
    if is_abbreviation and ours[0] == theirs[0] and Indel.distance(ours, theirs) == len(theirs) - len(ours):
        return longest, 0
    unspelt = _LETTERS_OF_A_SYMBOL * sum(unicodedata.category(c)[0] == "S" or c in "%&#@" for c in written)
    errors = max(errors - min(unspelt, max(len(theirs) - len(ours), 0)), 0)
    # A word more or less shows in the length, and a word that is misheard hardly does.
    is_as_long = len(ours) - len(theirs) <= 3 and len(theirs) - len(ours) <= 3 + unspelt
    return (longest, errors) if is_as_long and errors <= max(0.6 * longest, 3) else None


def _trimmed(passage: list[Match], heard: Sequence[Sound]) -> list[Match]:
    """The speech next to a passage may start with its next word by chance, so an edge moves to a pause nearby."""

    def is_pause(before: int) -> bool:
        return not 0 < before < len(heard) or heard[before].start - heard[before - 1].end >= PAUSE

    def is_sure(match: Match) -> bool:
        return bool(match.written and match.heard)

    passage = list(itertools.dropwhile(lambda match: not is_sure(match), passage))
    while passage and not is_sure(passage[-1]):
        passage.pop()
    near = range(min(_WORDS_GIVEN_BACK, len(passage)))
    first = next((n for n in near if is_sure(passage[n]) and is_pause(passage[n].heard.start)), 0)
    last = next((n for n in near if is_sure(passage[-1 - n]) and is_pause(passage[-1 - n].heard.stop)), 0)
    return passage[first : len(passage) - last]
