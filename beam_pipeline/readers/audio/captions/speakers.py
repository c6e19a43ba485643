"""The labels by which captions say who speaks. Nobody says them."""

import collections
import dataclasses
import re

from beam_pipeline.readers.audio.captions.cues import Cue

_CHEVRONS = re.compile(r">>+\s*")
_CHANGE = re.compile(r"(>>+|[-\u2010-\u2014])\s*")
_NUMBERED = r"(?i:speaker|spk)[ _-]?(\d+|[A-Z]\b)"
_CERTAIN = re.compile(rf"([\[(][^\[\]()]{{1,40}}[\])]\s*[:\uff1a]|[\[(]{_NUMBERED}[\])]|{_NUMBERED}\s*[:\uff1a])\s*")
_POSSIBLE = re.compile(r"(?:([^\W\d_][\w .'#-]{0,39}?)(?: \([^()]*\))?\s?(?::(?!\S)|\uff1a)|\[([^\[\]]{1,40})\] )\s*")
_MOST_WORDS = 4
_OFTEN = 3


def without_speaker_labels(cues: list[Cue]) -> list[Cue]:
    """`>>`, `[SPEAKER_00]:` and `JOHN:` always go. `Anna:` may be said, so it takes a file that has many."""
    found = [name for cue in cues for line in cue.lines if (name := _name_in(_past(_CHANGE, line)))]
    counts = collections.Counter(found)
    names = {name for name, count in counts.items() if count >= _OFTEN}
    if len(counts) < len(found) and 2 * len(found) >= sum(bool(cue.lines) for cue in cues):
        names = set(counts)
    elif len(names) < 2:
        names = set()

    def said(line: str) -> str:
        text = _past(_CHANGE, line)
        if _CERTAIN.match(text):
            return _past(_CERTAIN, text)
        name, rest = _name_in(text), _past(_POSSIBLE, text)
        is_set_apart = name.isupper() and (not rest.isupper() or line.startswith(">>"))
        return rest if name in names or is_set_apart else _past(_CHEVRONS, line)  # A dash is punctuation.

    return [dataclasses.replace(cue, lines=tuple(filter(None, map(said, cue.lines)))) for cue in cues]


def _past(pattern: re.Pattern[str], text: str) -> str:
    return text[match.end() :] if (match := pattern.match(text)) else text


def _name_in(line: str) -> str:
    """What stands at its start as a name would, or nothing."""
    name = (match[1] or match[2]) if (match := _POSSIBLE.match(line)) else ""
    words = name.split()
    return name if 0 < len(words) <= _MOST_WORDS and not (words[0][0].islower() or words[-1][0].islower()) else ""
