"""A long recording, and the tasks that listen to it a stretch at a time."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.files import storage
from beam_pipeline.jobs.fields.recording_cache import cache_of
from beam_pipeline.models.hearing import RATE, Heard, Sound
from beam_pipeline.models.tasks import ModelTask, name_for
from tpuprep import audio

CHUNK_SECONDS = 64  # A whole number of Silero's frames, and of windows.
VOICE_FRAME = 512 / RATE
_VOICE_LEAD = 64 * VOICE_FRAME  # The detector has a memory, which this fills.
_WINDOW_SECONDS, _CONTEXT_SECONDS = 16, 0.8


class Line(NamedTuple):
    """A line of a text, or a cue, and where it came from."""

    text: str
    location: str
    speaker: str | None = None


@dataclasses.dataclass(frozen=True)
class Recording:
    """`cells` are those that each of its segments gets, such as its split. `scratch` is a folder for seek points."""

    file: storage.Entry
    channel: int | None
    track: int | None
    language: str
    cells: Mapping[str, Any]
    scratch: str
    lines: Sequence[Line] = ()

    def seconds(self) -> float:
        with storage.reading(*self.file[:2]) as file:
            return audio.length_of(file, self.file.size, self._span(0, 1), self._seek_points())

    def samples(self, start: float, end: float) -> np.ndarray:
        with storage.reading(*self.file[:2]) as file:
            span = self._span(start, end)
            return audio.decode(file, self.file.size, RATE, None, span, self._seek_points()).samples

    def _span(self, start: float, end: float) -> audio.Span:
        return audio.Span(start, end - start, self.channel, False, self.track)

    def _seek_points(self) -> Any:
        return cache_of(self.file, self.track, f"{self.scratch}/recordings")


class _Chunk(ModelTask):
    """The chunk of this `number` of a recording that lasts `seconds`."""

    stage = "heard"

    def __init__(self, group: int, recording: Recording, number: int, seconds: float) -> None:
        self.group, self._recording, self._seconds = group, dataclasses.replace(recording, lines=()), seconds
        self._start, self._end = number * CHUNK_SECONDS, min((number + 1) * CHUNK_SECONDS, seconds)
        self.amount = round(self._end - self._start)
        self.name = name_for(*recording.file, recording.channel, recording.track, recording.language, number)


class FindVoice(_Chunk):
    method = "odds"

    def arguments(self) -> tuple[Any, ...]:
        return (self._recording.samples(max(self._start - _VOICE_LEAD, 0), self._end),)

    def result(self, output: np.ndarray) -> dict[str, Any]:
        odds = output[round(min(self._start, _VOICE_LEAD) / VOICE_FRAME) :]
        return {"start": self._start, "odds": np.rint(odds * 255).astype(np.uint8).tobytes().hex()}


class HearLetters(_Chunk):
    """Each window is heard with some of what lies around it."""

    method = "sounds"

    def _windows(self) -> list[tuple[float, float, float]]:
        """Each one's start with its context, and its own start and end."""
        starts = np.arange(self._start, self._end, _WINDOW_SECONDS).tolist()
        return [(max(start - _CONTEXT_SECONDS, 0), start, min(start + _WINDOW_SECONDS, self._end)) for start in starts]

    def arguments(self) -> tuple[Any, ...]:
        first = self._windows()[0][0]
        samples = self._recording.samples(first, min(self._end + _CONTEXT_SECONDS, self._seconds))
        bounds = ((lead - first, end + _CONTEXT_SECONDS - first) for lead, _, end in self._windows())
        return [samples[round(start * RATE) : round(end * RATE)] for start, end in bounds], self._recording.language

    def result(self, output: list[list[Sound]]) -> dict[str, Any]:
        sounds = [
            (sound.text, round(lead + sound.start, 3), round(min(lead + sound.end, self._seconds), 3))
            for (lead, start, end), some in zip(self._windows(), output, strict=True)
            for sound in some
            if start <= lead + sound.start < end
        ]
        return {"start": self._start, "sounds": sounds}


class Transcribe(ModelTask):
    """`spans` are the start and the end of some segments."""

    method, stage = "transcribe", "transcribed"

    def __init__(self, group: int, recording: Recording, spans: Sequence[tuple[float, float]]) -> None:
        self.group, self._recording, self._spans = group, recording, spans
        self.amount = round(spans[-1][1] - spans[0][0])
        self.name = name_for(*recording.file, recording.channel, recording.track, recording.language, *spans)

    def arguments(self) -> tuple[Any, ...]:
        return [self._recording.samples(*span) for span in self._spans], self._recording.language

    def result(self, output: list[Heard]) -> dict[str, Any]:
        return {"heard": [(start, heard) for (start, _), heard in zip(self._spans, output, strict=True)]}
