"""The settings of `tpuprep segment`. It is no job, but it reads its inputs as they do."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeVar

from beam_pipeline.settings.base import Settings
from beam_pipeline.settings.options import COLUMN, DATA, RUN, convert, option
from beam_pipeline.settings.splits import parse_input
from tpuprep.errors import UsageError

S = TypeVar("S", bound=Settings)
_OF_READING = ("input", "output", "audio_root", "audio_column", "text_column", "speaker_column", "keep", "encoding")
_MOST_FOR_WHISPER = 30


@dataclasses.dataclass(frozen=True, kw_only=True)
class SegmentSettings:
    """Cut long recordings into segments, with the words of a text or of a model."""

    input: Sequence[str] = option(
        (),
        DATA,
        "A recording, a folder of them or a table; repeatable",
        metavar="[SPLIT=]PATH",
        repeated=True,
        path=True,
    )
    output: str = option("", RUN, "The folder for segments.csv and its report", metavar="DIR", path=True)
    align_with: str | None = option(
        None, DATA, "A CTC model, to find where each recording's text is spoken", metavar="NAME_OR_DIR"
    )
    transcribe_with: str | None = option(None, DATA, "A Whisper model, to write the text", metavar="NAME_OR_DIR")
    language: str | None = option(None, DATA, "The one that is spoken; by default it is detected", metavar="CODE")
    min_seconds: float = option(1.0, DATA, "The shortest segment", least=0, most=3600)
    max_seconds: float = option(20.0, DATA, "The longest segment", least=0.5, most=3600)
    audio_root: str | None = option(None, DATA, "Where a table's files are", metavar="DIR", path=True)
    audio_column: str | None = option(None, DATA, f"A table's recordings: {COLUMN}", metavar="COLUMN")
    text_column: str | None = option(None, DATA, f"Their texts: {COLUMN}", metavar="COLUMN")
    speaker_column: str | None = option(None, DATA, f"Their speakers: {COLUMN}", metavar="COLUMN")
    keep: Sequence[str] = option((), DATA, "Carry over only these of a table's other columns", metavar="A,B")
    encoding: str | None = option(None, DATA, "That of the texts, where it is not UTF-8", metavar="NAME")
    channel: int | None = option(None, DATA, "Take this channel, from 1; by default the average of all", least=1)
    track: int | None = option(None, DATA, "Take this audio track, from 1", least=1)
    report_audio: bool = option(True, RUN, "Put the worst segments into report.html, to be played")
    local_workers: int | None = option(None, RUN, "Workers of a local run; by default one for each core", least=1)
    overwrite: bool = option(False, RUN, "Replace the segments in --output, with any corrections that you have made")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) is not field.default:
                object.__setattr__(self, field.name, convert(field, value))
        if self.align_with and self.transcribe_with:
            raise UsageError("--align-with and --transcribe-with do not go together: the text comes from one of them.")
        if self.min_seconds >= self.max_seconds:
            raise UsageError(f"--min-seconds must be below --max-seconds, which is {self.max_seconds:g}.")
        if self.transcribe_with and self.max_seconds > _MOST_FOR_WHISPER:
            raise UsageError(f"Whisper hears {_MOST_FOR_WHISPER} s at a time. Lower --max-seconds to that.")
        if self.text_column and not self.align_with:
            raise UsageError("--text-column names a text to align. Give --align-with too, or leave it out.")

    def input_paths(self) -> list[str]:
        return [parse_input(text)[1] for text in self.input]

    def of_job(self, kind: type[S]) -> S:
        """Those of a job that reads the same inputs."""
        names = {*_OF_READING, "local_workers"} & {field.name for field in dataclasses.fields(kind)}
        values: dict[str, Any] = {name: getattr(self, name) for name in names if getattr(self, name)}
        return kind(**values)
