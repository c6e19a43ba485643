"""The cues of an SRT or WebVTT file, without their markup.

The libraries pass over what they cannot read. So the file is divided here, and they get only its lines of times.
"""

import dataclasses
import html
import itertools
import re
from collections.abc import Iterator

import srt
import webvtt

from beam_pipeline.readers.audio.times import parse_time

_CLOCK = r"\d+:\d\d(:\d\d)?[.,]\d{3}"
# A line that is meant to give times, however badly.
_TIMING = re.compile(rf"\s*([\d:.,]+\s*-->|\S*\d:\d\S*\s*-->|\S*\s*-->\s*\S*\d:\d|{_CLOCK}\W*(({_CLOCK}|\d+:\d).*)?$)")
_NOTE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_READING = re.compile(r"<(rt|rp)\b[^<>]*>.*?(</\1>|(?=</ruby>)|$)", re.I)
_LINE_BREAK = re.compile(r"<br\s*/?>|\\N", re.I)
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s+([^<>]*)>")
_WEBVTT_TAG = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")
# In SRT any other < is text. Converters leave WebVTT's tags in it, and those of ASS.
_SRT_TAG = re.compile(r"</?(?:[ibuscv]|font|span|ruby|rb|lang)(?:[\s.][^<>]*)?>|<\d+:[\d:.,]+>|\{\\[^{}]*\}", re.I)
_DIRECTION_MARK = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")


@dataclasses.dataclass(frozen=True)
class Cue:
    """`line` is its place in the file, and `lines` are what it shows.

    Attributes:
        highlight: Where in its text the tags stand, if they mark only a part of it.
        starts_blank: Whether its first line was empty, as when a screen of rolling lines has been cleared.
        problem: Why it has no times, if it has none.
    """

    line: int
    lines: tuple[str, ...]
    start: float = 0.0
    end: float = 0.0
    voice: str | None = None
    highlight: tuple[int, ...] = ()
    starts_blank: bool = False
    problem: str | None = None

    @property
    def text(self) -> str:
        return " ".join(self.lines)


def parse_cues(lines: list[str], is_webvtt: bool) -> list[Cue]:
    starts, cues = [place for place, text in enumerate(lines) if _TIMING.match(text[:200])], []
    if starts:
        for start, end in itertools.pairwise([-1, *starts, len(lines)]):
            end -= end < len(lines) and _ends_with_a_name(lines[start + 1 : end], is_webvtt)
            shown, strays = _divided(lines, start, end, is_webvtt)
            if start >= 0:
                cues.append(_timed(_shown(start + 1, shown, is_webvtt), lines[start].strip(), is_webvtt))
            for place, stray in strays:
                problem = f"{' '.join(stray)[:80]!r} has no line of times"
                cues.append(dataclasses.replace(_shown(place + 1, stray[-1:], is_webvtt), problem=problem))
    return cues


def _ends_with_a_name(between: list[str], is_webvtt: bool) -> bool:
    """Whether the last of the lines between two lines of times is the second cue's number or name."""
    if not (between and between[-1].strip()):
        return False
    is_apart = len(between) > 1 and (not between[-2] or (not between[-2].strip() and any(map(str.strip, between[:-2]))))
    return is_apart if is_webvtt else between[-1].strip("\ufeff \t").isdecimal()


def _divided(lines: list[str], start: int, end: int, is_webvtt: bool) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The text of the cue whose times are at `start`, and the paragraphs after it that are cues without times."""
    shown, strays = list[str](), []
    for place, paragraph in _paragraphs(lines, start + 1, end, is_webvtt):
        if place == start + 1 and start >= 0:
            shown += paragraph
        elif is_webvtt and _NOTE.match(paragraph[0]):
            continue
        elif paragraph[0].strip().isdecimal() or (is_webvtt and (start < 0 or any(map(str.strip, shown)))):
            strays.append((place, paragraph))
        else:  # An empty line inside a cue.
            shown += ["", *paragraph]
    return shown, strays


def _paragraphs(lines: list[str], start: int, end: int, is_webvtt: bool) -> Iterator[tuple[int, list[str]]]:
    """In WebVTT, a line of spaces is a line of its cue."""
    for _, run in itertools.groupby(range(start, end), lambda n: bool(lines[n] if is_webvtt else lines[n].strip())):
        places = list(run)
        if any(lines[place].strip() for place in places):
            yield places[0], [lines[place] for place in places]


def _shown(line: int, written: list[str], is_webvtt: bool) -> Cue:
    marked = _LINE_BREAK.sub("\n", "\n".join(_READING.sub("", text) for text in written))
    pieces = (_WEBVTT_TAG if is_webvtt else _SRT_TAG).split(marked)
    pieces = [_DIRECTION_MARK.sub("", html.unescape(piece)) for piece in pieces]
    lines = [text.strip() for text in "".join(pieces).split("\n")]
    places = list(itertools.accumulate(len("".join(piece.split())) for piece in pieces))
    line_ends = {0, *itertools.accumulate(len("".join(text.split())) for text in lines)}
    return Cue(
        line=line,
        lines=tuple(filter(None, lines)),
        voice=voice[1].strip() if (voice := _VOICE.search(marked)) else None,
        highlight=() if line_ends.issuperset(places) else tuple(places[:-1]),
        starts_blank=not lines[0],
    )


def _timed(cue: Cue, timing: str, is_webvtt: bool) -> Cue:
    try:
        if is_webvtt:
            (caption,) = webvtt.from_string(f"WEBVTT\n\n{timing}\ntext").captions
            return dataclasses.replace(cue, start=parse_time(caption.start), end=parse_time(caption.end))
        (subtitle,) = srt.parse(f"1\n{timing}\ntext\n")
        return dataclasses.replace(cue, start=subtitle.start.total_seconds(), end=subtitle.end.total_seconds())
    except (ValueError, OverflowError, srt.SRTParseError, webvtt.errors.MalformedCaptionError):
        return dataclasses.replace(cue, problem=f"{timing[:80]!r} is no pair of times")
