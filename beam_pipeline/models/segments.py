"""From what was heard in one recording to its segments, and to an account of every other second and word."""

import bisect
import dataclasses
import itertools
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from beam_pipeline.models import alignment
from beam_pipeline.models.alignment import Match, Word
from beam_pipeline.models.cutting import Piece, best_cuts, with_margins
from beam_pipeline.models.hearing import Heard, Sound
from beam_pipeline.models.recordings import VOICE_FRAME, Recording
from beam_pipeline.models.spelling import language_of, letters_of
from tpuprep.audio import BadAudio

KEPT, SILENT, NO_TEXT, NOT_SPOKEN, LOW_SCORE, BAD_LENGTH = (
    "kept",
    "silent",
    "no_text",
    "not_spoken",
    "low_score",
    "bad_length",
)
_SENTENCE_END = re.compile(r"[.!?\u2026\u3002\uff01\uff1f\u0964\u061f]\W*$")
_CLAUSE_END = re.compile(r"[,;:\u2013\u2014\u3001\uff0c]\W*$")
_PAUSE_WORTH_A_CUT = 0.8
# What a cut between two words is worth, in seconds of pause.
_COST_OF_A_CUT, _LONGEST_PAUSE_THAT_COUNTS, _GAIN_AFTER_A_CLAUSE, _GAIN_AFTER_A_SENTENCE = 1.5, 1.2, 0.2, 1.4
_LETTERS_OF_A_TITLE = 4  # Without a pause, the full stop of "Prof." ends no sentence.
_LEAST_ALIGNED_SCORE = 0.75
_LEAST_SHARE_FOUND, _WORDS_OF_A_SURE_PASSAGE = 0.1, 5
_CHARACTERS_OF_A_FAST_SECOND = 20
_THRICE_IN_A_ROW = re.compile(r"(.+?)\1{2,}")
# What Whisper has learned from subtitles, and says where it hears nothing.
_STOCK_PHRASE = re.compile(
    r"thanks?(you)?(somuch)?forwatching|pleasesubscribe|subtitlesby|amaraorg|untertitelimauftrag"
)


class Stretch(NamedTuple):
    """Some of a recording or of its text. `fate` is KEPT or why it is not. Text that nobody speaks has no length."""

    start: float
    end: float
    fate: str
    text: str = ""
    score: float | None = None
    detail: str = ""
    location: str = ""
    speaker: str | None = None
    language: str | None = None


@dataclasses.dataclass(frozen=True)
class Limits:
    least: float
    most: float

    def stretch(self, start: float, end: float, fits: bool) -> Stretch:
        detail = f"it lasts {end - start:.2f} s, and cannot be made to last from {self.least:g} to {self.most:g} s"
        return Stretch(start, end, KEPT) if fits else Stretch(start, end, BAD_LENGTH, detail=detail)


def of_voice(speech: Sequence[tuple[float, float]], odds: np.ndarray, seconds: float, limits: Limits) -> list[Stretch]:
    """A score is the mean odds of speech."""
    ends, starts = [-math.inf, *(end for _, end in speech)], [*(start for start, _ in speech[1:]), math.inf]
    pieces = []
    for (start, end), before, after in zip(speech, ends, starts, strict=False):
        start, padded_end = with_margins(before, start, end, after)
        pieces.append(Piece(start, min(padded_end, seconds), min(after - end, 2) - _PAUSE_WORTH_A_CUT))
    stretches = []
    for first, end, fits in best_cuts(pieces, limits.least, limits.most):
        frames = odds[round(speech[first][0] / VOICE_FRAME) : math.ceil(speech[end - 1][1] / VOICE_FRAME)]
        stretches.append(
            limits.stretch(pieces[first].start, pieces[end - 1].end, fits)._replace(score=float(frames.mean()))
        )
    return stretches


def with_transcript(segment: Stretch, heard: Heard) -> Stretch:
    """A score is the geometric mean of its tokens' probabilities."""
    segment = segment._replace(text=heard.text, score=math.exp(heard.confidence), language=heard.language)
    words, rate = heard.text.split(), len(heard.text) / (segment.end - segment.start)
    doubts = {
        "the model hears no words": not letters_of(re.sub(r"\[.*?\]|\(.*?\)|\*.*?\*", "", heard.text)),
        "the model takes it for no speech": heard.silence > 0.6 and heard.confidence < -0.5,
        "the model is unsure of its words": heard.confidence < -1,
        "its words repeat": _is_caught_in_a_loop(heard.text, rate),
        "it has more words than can be said in that time": rate > 2 * _CHARACTERS_OF_A_FAST_SECOND,
        "it has a word that no language has": bool(re.search("[a-z]{36}", heard.text, re.I)),
        "it is a phrase that the model makes up": len(words) < 12
        and bool(_STOCK_PHRASE.search(letters_of(heard.text))),
    }
    return next((segment._replace(fate=LOW_SCORE, detail=why) for why, holds in doubts.items() if holds), segment)


def _is_caught_in_a_loop(text: str, characters_a_second: float) -> bool:
    """People repeat themselves too, as in a knitting pattern. But they vary the order, and speak at a usual pace."""
    words, content, letters = text.casefold().split(), text.encode(), letters_of(text)
    is_repetitive = len(content) > 2.4 * len(zlib.compress(content)) or 0 < len(set(words)) <= 0.4 * len(words) > 2
    return is_repetitive and (
        characters_a_second > _CHARACTERS_OF_A_FAST_SECOND or 2 * len(_THRICE_IN_A_ROW.sub("", letters)) < len(letters)
    )


class Alignment:
    """A recording's text, held against the letters that were heard in it."""

    def __init__(self, recording: Recording, sounds: Sequence[Sound], seconds: float) -> None:
        self._lines, self._seconds = recording.lines, seconds
        self._text = "\n".join(line.text for line in self._lines)
        self._line_starts = list(itertools.accumulate((len(line.text) + 1 for line in self._lines), initial=0))
        self._words, self._heard = alignment.words_of(self._text), alignment.heard_words(sounds)
        language = recording.language or language_of(self._text)
        self._passages = alignment.passages(self._text, self._words, self._heard, language)

    def stretches(self, limits: Limits) -> list[Stretch]:
        """All but the silent ones. A score is the share of letters that were heard as they are written."""
        self._check_belonging()
        stretches: list[Stretch] = []
        written_at = heard_at = 0
        for turn in (list(some) for passage in self._passages for _, some in itertools.groupby(passage, self._speaker)):
            if not (matches := _with_times(turn)):
                continue
            stretches += self._unmatched(
                range(written_at, matches[0].written.start), range(heard_at, matches[0].heard.start)
            )
            pieces = list(map(self._piece, matches))
            for first, end, fits in best_cuts(pieces, limits.least, limits.most):
                segment = limits.stretch(pieces[first].start, pieces[end - 1].end, fits)
                stretches.append(self._with_text(segment, matches[first:end]))
            written_at, heard_at = matches[-1].written.stop, matches[-1].heard.stop
        return [*stretches, *self._unmatched(range(written_at, len(self._words)), range(heard_at, len(self._heard)))]

    def _check_belonging(self) -> None:
        shorter = min(len(self._words), len(self._heard))
        sure = sum(len(some) for some in self._passages if len(some) >= min(_WORDS_OF_A_SURE_PASSAGE, shorter))
        if not self._heard:
            raise BadAudio("no_speech", "the model hears no words in it")
        if sure <= _LEAST_SHARE_FOUND * shorter:
            start = " ".join(word.text for word in self._heard[:12])
            raise BadAudio(
                "other_text",
                f"only {sure:,} of the {len(self._words):,} words of {self._lines[0].location.rpartition(':')[0]} are "
                f"spoken in it, where the model hears {start!r}. That text may belong to another recording, or the "
                "model may lack its language",
            )

    def _line(self, word: int) -> int:
        return bisect.bisect_right(self._line_starts, self._words[min(word, len(self._words) - 1)].start) - 1

    def _speaker(self, match: Match) -> str | None:
        return self._lines[self._line(match.written.start)].speaker

    def _times(self, heard: range) -> tuple[float, float]:
        before = self._heard[heard.start - 1].end if heard.start else -math.inf
        after = self._heard[heard.stop].start if heard.stop < len(self._heard) else math.inf
        start, end = with_margins(before, self._heard[heard.start].start, self._heard[heard[-1]].end, after)
        return start, min(end, self._seconds)

    def _piece(self, match: Match) -> Piece:
        """Only the end of a sentence is worth a cut by itself. Others are made where needed, at the best pauses."""
        last, pause = self._words[match.written[-1]], 1.0
        if match.heard.stop < len(self._heard):
            pause = self._heard[match.heard.stop].start - self._heard[match.heard[-1]].end
        ending, gain = self._text[last.start : last.end], min(pause, _LONGEST_PAUSE_THAT_COUNTS) - _COST_OF_A_CUT
        if _SENTENCE_END.search(ending) and (pause >= alignment.PAUSE or len(last.letters) > _LETTERS_OF_A_TITLE):
            gain += _GAIN_AFTER_A_SENTENCE
        elif _CLAUSE_END.search(ending) or self._text[last.end : last.end + 1] == "\n":
            gain += _GAIN_AFTER_A_CLAUSE
        return Piece(*self._times(match.heard), gain)

    def _written(self, words: Sequence[Word]) -> str:
        return re.sub(r"\s*\n\s*", " ", self._text[words[0].start : words[-1].end])

    def _with_text(self, segment: Stretch, matches: Sequence[Match]) -> Stretch:
        first, end = matches[0].written.start, matches[-1].written.stop
        score = 1 - sum(match.errors for match in matches) / sum(match.letters for match in matches)
        line, text = self._lines[self._line(first)], self._written(self._words[first:end])
        segment = segment._replace(text=text, score=score, location=line.location, speaker=line.speaker)
        if segment.fate == KEPT and score < _LEAST_ALIGNED_SCORE:
            heard = " ".join(word.text for word in self._heard[matches[0].heard.start : matches[-1].heard.stop])
            return segment._replace(fate=LOW_SCORE, detail=f"the model hears {heard!r}")
        return segment

    def _unmatched(self, written: range, heard: range) -> Iterator[Stretch]:
        if written:
            near = self._times(range(heard.start - 1, heard.start))[1] if heard.start else 0.0
            text, line = (
                self._written(self._words[written.start : written.stop]),
                self._lines[self._line(written.start)],
            )
            yield Stretch(near, near, NOT_SPOKEN, text, location=line.location)
        pauses = [n for n in heard[1:] if self._heard[n].start - self._heard[n - 1].end > _PAUSE_WORTH_A_CUT]
        for first, end in itertools.pairwise([heard.start, *pauses, heard.stop] if heard else []):
            said = " ".join(word.text for word in self._heard[first:end])
            yield Stretch(*self._times(range(first, end)), NO_TEXT, detail=f"the model hears {said!r}")


def _with_times(matches: Sequence[Match]) -> list[Match]:
    """A match that has only one side has no times or no text, so it joins the one before it."""
    joined: list[Match] = []
    for match in matches:
        if match.written and match.heard:
            joined.append(match)
        elif joined:
            last = joined[-1]
            ranges = range(last.written.start, match.written.stop), range(last.heard.start, match.heard.stop)
            joined[-1] = Match(*ranges, last.letters + match.letters, last.errors + match.errors)
    return joined


def with_silences(stretches: Sequence[Stretch], seconds: float) -> Iterator[Stretch]:
    """The stretches, which are in order, with all that lies between them."""
    reached = 0.0
    for stretch in [*stretches, Stretch(seconds, seconds, SILENT)]:
        if stretch.start > reached:
            yield Stretch(reached, stretch.start, SILENT)
        if stretch.fate != SILENT:
            yield stretch
        reached = max(reached, stretch.end)
