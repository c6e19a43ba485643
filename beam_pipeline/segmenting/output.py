"""`segments.csv`, the account of what is left out, the rejects and the report."""

import collections
import csv
import dataclasses
import heapq
import io
import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from beam_pipeline.dataset.report import words
from beam_pipeline.dataset.report.templates import filled, playable
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.models.alignment import words_of
from beam_pipeline.models.hearing import RATE
from beam_pipeline.models.recordings import Recording
from beam_pipeline.models.segments import BAD_LENGTH, KEPT, LOW_SCORE, NO_TEXT, NOT_SPOKEN, SILENT, Stretch
from beam_pipeline.readers.audio.segments import LEFT_OUT, SEGMENTS, SILENCE_BEFORE
from beam_pipeline.rows.table import Row
from beam_pipeline.settings.segment import SegmentSettings
from beam_pipeline.stages.segment import outcome_of
from tpuprep.audio import BadAudio
from tpuprep.errors import TpuprepError, counted
from tpuprep.manifest import REJECTS, REPORT, STAGING, TRAIN

_TITLES = {
    KEPT: "Kept",
    SILENT: "Silent",
    NO_TEXT: "Speech with no text",
    NOT_SPOKEN: "Text with no speech",
    LOW_SCORE: "Scored too low",
    BAD_LENGTH: "Too short or too long",
}
_SHOWN = {KEPT: 8, LOW_SCORE: 4, NO_TEXT: 3, NOT_SPOKEN: 5}
_LONGEST_PLAYED = 20
_REJECTS_SHOWN = 10


@dataclasses.dataclass
class Totals:
    """By fate. `worst` has those to show, as a heap of how bad each is, its recording's number and itself."""

    rejects: list[Row]
    recordings: int = 0
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    seconds: dict[str, float] = dataclasses.field(default_factory=lambda: collections.defaultdict(float))
    words: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    worst: dict[str, list[Any]] = dataclasses.field(default_factory=lambda: {fate: [] for fate in _SHOWN})

    def add(self, number: int, stretch: Stretch) -> None:
        self.counts[stretch.fate] += 1
        self.seconds[stretch.fate] += (seconds := stretch.end - stretch.start)
        self.words[stretch.fate] += len(words_of(stretch.text))
        if (shown := self.worst.get(stretch.fate)) is not None:
            badness = seconds + len(stretch.text) if stretch.score is None else -stretch.score
            heapq.heappush(shown, (badness, number, self.counts[stretch.fate], stretch))
            if len(shown) > _SHOWN[stretch.fate]:
                heapq.heappop(shown)


def check_folder(settings: SegmentSettings) -> None:
    if storage.stat(settings.output):
        raise TpuprepError(f"--output {settings.output} is a file. Give a new or empty folder.")
    names = {name for some in storage.children(settings.output, 100) for name in some}
    if SEGMENTS in names and not settings.overwrite:
        raise TpuprepError(
            f"{settings.output} has segments already, which you may have corrected. "
            "Pass --overwrite to replace them, or use another --output."
        )
    if SEGMENTS not in names and (others := sorted(names - {LEFT_OUT, REJECTS, REPORT, STAGING, ".DS_Store"})):
        raise TpuprepError(f"{settings.output} holds other files, such as {others[0]}. Give a new or empty folder.")


def reject_of(recording: Recording, reason: str, detail: str) -> Row:
    path = recording.file.path
    return {"id": storage.name_of(path), "location": path, "reason": reason, "detail": detail, **recording.cells}


def write(
    settings: SegmentSettings, recordings: Sequence[Recording], rejects: list[Row], workspace: Workspace
) -> Totals:
    """`segments.csv` comes last, and is whole once it is there."""
    totals, staged = Totals(list(rejects)), f"{workspace.scratch}/output"
    with storage.creating(f"{staged}/{SEGMENTS}") as table, storage.creating(f"{staged}/{LEFT_OUT}") as account:
        columns = _columns(settings, recordings)
        table.write(_as_csv([columns]))
        for number, recording in enumerate(recordings):
            try:
                stretches = outcome_of(number, workspace)
            except BadAudio as error:
                totals.rejects.append(reject_of(recording, error.reason, str(error)))
                continue
            totals.recordings += 1
            for stretch in stretches:
                totals.add(number, stretch)
            table.write(_as_csv([[row.get(name) for name in columns] for row in _rows(recording, stretches)]))
            account.write(b"".join(_line(recording, stretch) for stretch in stretches if stretch.fate != KEPT))
    if not totals.counts[KEPT]:
        raise TpuprepError("No segment is left, so nothing is written.", *_account(totals), *_reject_lines(totals))
    listed = ({name: row[name] for name in ("id", "location", "reason", "detail", "split")} for row in totals.rejects)
    storage.write(f"{staged}/{REJECTS}", "".join(json.dumps(row) + "\n" for row in listed).encode())
    storage.write(f"{staged}/{REPORT}", _report(settings, recordings, totals).encode())
    storage.remove(f"{settings.output}/{SEGMENTS}")
    for name in (LEFT_OUT, REJECTS, REPORT, SEGMENTS):
        storage.move(f"{staged}/{name}", f"{settings.output}/{name}")
    return totals


def _columns(settings: SegmentSettings, recordings: Sequence[Recording]) -> list[str]:
    filled_in = [
        name
        for recording in recordings
        for name, cell in recording.cells.items()
        if cell and (name, cell) != ("split", TRAIN)
    ]
    speakers = any(line.speaker for recording in recordings for line in recording.lines)
    more = [*["speaker"] * speakers, *["language"] * bool(settings.transcribe_with), *filled_in]
    return list(dict.fromkeys(["path", "start", "end", "text", "score", SILENCE_BEFORE, *more]))


def _rows(recording: Recording, stretches: Sequence[Stretch]) -> Iterator[Row]:
    silence = 0.0
    for stretch in stretches:
        if stretch.fate == KEPT:
            numbers = {"start": stretch.start, "end": stretch.end, "score": stretch.score, SILENCE_BEFORE: silence}
            row = {**recording.cells, "path": recording.file.path, "text": stretch.text}
            row |= {name: cell for name in ("speaker", "language") if (cell := getattr(stretch, name))}
            yield row | {name: f"{number:.3f}" for name, number in numbers.items()}
        if stretch.fate != NOT_SPOKEN:
            silence = stretch.end - stretch.start if stretch.fate == SILENT else 0.0


def _as_csv(rows: Sequence[Sequence[Any]]) -> bytes:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _line(recording: Recording, stretch: Stretch) -> bytes:
    line: Row = {"path": recording.file.path, "start": stretch.start, "end": stretch.end, "reason": stretch.fate}
    line |= {name: cell for name in ("text", "location", "detail") if (cell := getattr(stretch, name))}
    line |= {"channel": recording.channel} if recording.channel else {}
    return json.dumps(line, ensure_ascii=False).encode() + b"\n"


def _report(settings: SegmentSettings, recordings: Sequence[Recording], totals: Totals) -> str:
    def shown(number: int, stretch: Stretch) -> dict[str, Any]:
        recording, end = recordings[number], min(stretch.end, stretch.start + _LONGEST_PLAYED)
        plays = settings.report_audio and end > stretch.start
        sound = playable(recording.samples(stretch.start, end), RATE) if plays else None
        return stretch._asdict() | {"path": recording.file.path, "sound": sound}

    worst = {
        fate: [shown(n, stretch) for _, n, _, stretch in sorted(some, reverse=True)]
        for fate, some in totals.worst.items()
    }
    values = {"name": storage.name_of(settings.output), "job": "segment", "totals": totals, "titles": _TITLES}
    return filled("segments.html", values | {"worst": worst, "next": _next_command(settings)})


def _account(totals: Totals) -> Iterator[str]:
    for fate, title in ((fate, title) for fate, title in _TITLES.items() if totals.counts[fate]):
        amounts = [words.duration(totals.seconds[fate])] * (fate != NOT_SPOKEN)
        amounts += [counted(totals.words[fate], "word")] * bool(totals.words[fate])
        places = counted(totals.counts[fate], "segment" if fate == KEPT else "place")
        yield f"  {title}: {' and '.join(amounts)}, in {places}"


def _reject_lines(totals: Totals) -> Iterator[str]:
    for row in totals.rejects[:_REJECTS_SHOWN]:
        yield f"Rejected {row['location']} as {row['reason']}: {row['detail'].removesuffix('.')}."
    if totals.rejects[_REJECTS_SHOWN:]:
        yield f"In all, {counted(len(totals.rejects), 'recording')} had to be rejected."


def _next_command(settings: SegmentSettings) -> str:
    job = "asr" if settings.align_with or settings.transcribe_with else "audio"
    track = ["--track", str(settings.track)] if settings.track else []
    return shlex.join(["tpuprep", job, "--input", settings.output, *track, "--output", f"{settings.output}-dataset"])


def summary(settings: SegmentSettings, totals: Totals) -> Iterator[str]:
    yield f"Of {counted(totals.recordings, 'recording')}:"
    yield from _account(totals)
    yield from _reject_lines(totals)
    yield f"The segments are in {settings.output}/{SEGMENTS}, and all the rest is listed in {LEFT_OUT}."
    yield f"Open {REPORT} there to hear the worst. Then: {_next_command(settings)}"
    if settings.align_with or settings.transcribe_with:
        yield "To fine-tune a pretrained model such as Whisper, add its --model and --language to that."
