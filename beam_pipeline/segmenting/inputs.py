"""The recordings of the inputs, each with its text and with the cells that its segments are to have."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from beam_pipeline.files import archives, listing, storage
from beam_pipeline.jobs import inputs
from beam_pipeline.jobs.kinds import KINDS
from beam_pipeline.models.recordings import Line, Recording
from beam_pipeline.readers.audio import roles, times
from beam_pipeline.readers.audio.captions import spoken_cues
from beam_pipeline.readers.audio.clip_folder import ClipFolder
from beam_pipeline.readers.base import NO_EXAMPLES, Reader
from beam_pipeline.readers.rows import RowReading, in_groups
from beam_pipeline.readers.tables.base import key_of
from beam_pipeline.readers.tables.languages import matching_codes
from beam_pipeline.rows.table import COMMON_COLUMNS, OTHER_COLUMN, TEXT, Row, Rows
from beam_pipeline.settings import AsrSettings, AudioSettings
from beam_pipeline.settings.segment import SegmentSettings
from tpuprep.errors import TpuprepError, UsageError

_TEXTS, _SUBTITLES = (".txt", ".lab"), (".srt", ".vtt")
_OF_A_ROW = {"audio": TEXT, "transcript": TEXT, "start": pa.float64(), "channel": pa.int32(), "track": pa.int32()}
_OF_A_ROW |= dict.fromkeys(("bytes", "version"), pa.int64())  # A listing gives these, not the user.
_OUR_COLUMNS = ("path", "start", "end", "text", "score", "silencebefore", "speaker", "split", "channel")


class _WithAllColumns(RowReading):
    def finished(self, rows: Rows) -> Rows:
        return rows


def recordings_in(settings: SegmentSettings, scratch: str) -> tuple[list[Recording], list[Row]]:
    """The second list has the rejects."""
    for path in filter(archives.archive_in, settings.input_paths()):
        raise UsageError(f"{path} is an archive, and segments point into the recordings themselves. Unpack it first.")
    inputs.check_paths(settings.of_job(AudioSettings))
    recordings, rejects = [], []
    for reader in _readers(settings, AudioSettings):
        for rows in _by_recording(_rows_of(reader, settings)):
            usable = [row for row in rows if not row["reason"]]
            rejects += [row for row in rows if row["reason"] not in (None, *NO_EXAMPLES)]
            try:
                recordings += [_recording(usable, reader, settings, scratch)] if usable else []
            except _Unusable as error:
                rejects.append(usable[0] | {"reason": error.args[0], "detail": error.args[1]})
    return recordings, rejects


class _Unusable(Exception):
    """It has a reason and a detail."""


def _readers(settings: SegmentSettings, kind: type[AudioSettings | AsrSettings]) -> list[Reader]:
    of_job = settings.of_job(kind)
    return inputs.open_readers(of_job, KINDS[of_job.job], None, {}, None, all_columns=True)


def _rows_of(reader: Reader, settings: SegmentSettings) -> list[Row]:
    """A table's texts are read only where they are needed, since it may have none."""
    rows = _read(reader)
    if not settings.align_with or isinstance(reader, ClipFolder):
        return rows
    if settings.text_column or not all(_texts_beside(row["audio"], reader) for row in rows if row["audio"]):
        return _read(_readers(settings, AsrSettings)[reader.input.number])
    return [row | {"transcript": None} for row in rows]


def _read(reader: Reader) -> list[Row]:
    reading = _WithAllColumns(pa.schema(COMMON_COLUMNS | _OF_A_ROW), edit=lambda rows: rows)
    reads = (read for group in in_groups(reader.sections()) for read in reading.read(reader, group))
    return [row for read in reads for row in read.rows.to_pylist()]


def _by_recording(rows: Sequence[Row]) -> Iterator[list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault((row["audio"] or row["location"], row["channel"], row["track"]), []).append(row)
    for key in sorted(groups, key=str):
        yield sorted(groups[key], key=lambda row: (row["start"] or 0, row["line"] or 0))


def _recording(rows: list[Row], reader: Reader, settings: SegmentSettings, scratch: str) -> Recording:
    first = rows[0]
    if (file := storage.stat(first["audio"])) is None:
        raise _Unusable("missing", f"{first['audio']} does not exist")
    if len(splits := sorted({row["split"] for row in rows})) > 1:
        raise _Unusable("several_splits", f"its rows are in {' and '.join(splits)}. Put a recording into one split")
    alike = {name: value for name, value in first.items() if all(row.get(name) == value for row in rows)}
    others = {name.removeprefix(OTHER_COLUMN): value for name, value in alike.items() if name.startswith(OTHER_COLUMN)}
    kept = [text.partition(":")[0].strip() for text in settings.keep]
    cells = {name: value for name, value in others.items() if (name in kept if kept else _carries_over(name))}
    language = settings.language or others.get("language") or ""
    channel = first["channel"] or settings.channel
    cells |= {"speaker": alike.get("speaker"), "split": first["split"], "channel": channel}
    recording = Recording(file, channel, settings.track or first["track"], language, cells, scratch)
    return dataclasses.replace(recording, lines=_lines(rows, reader, language)) if settings.align_with else recording


def _carries_over(column: str) -> bool:
    is_ours = key_of(column) in _OUR_COLUMNS or times.speaks_of_time(column) or roles.is_of_interest(column)
    return column == "language" or not is_ours


def _lines(rows: list[Row], reader: Reader, language: str) -> list[Line]:
    lines = [Line(row["transcript"], row["location"], row["speaker"]) for row in rows if row["transcript"]]
    if not lines and (paths := _texts_beside(rows[0]["audio"], reader)):
        spoken = [path for path in paths if language and matching_codes(language, [path.split(".")[-2]])] or paths
        texts = [path for path in spoken if path.lower().endswith(_TEXTS)] or spoken
        if len({path.rpartition(".")[0] for path in texts}) > 1:
            raise _Unusable("ambiguous_partner", f"it has {' and '.join(texts[:2])}. Give --language, or remove one")
        lines = list(_lines_in(texts[0], reader))
    if not any(re.search(r"\w", line.text) for line in lines):
        raise _Unusable("no_transcript", "it has no text in a table, nor in a .txt, .srt or .vtt of its name beside it")
    return lines


def _texts_beside(audio: str, reader: Reader) -> list[str]:
    """talk.txt, talk.mp3.txt or talk.en.srt, for talk.mp3."""
    folder, name = storage.parent_of(audio), storage.name_of(audio)
    stem, names = name.rpartition(".")[0], reader.input.tree.visible(folder)[1]
    found = [
        other for other in names if other.startswith(f"{stem}.") and listing.suffix_of(other) in _TEXTS + _SUBTITLES
    ]
    plain = [other for other in found if other.rpartition(".")[0] in (stem, name)]
    marked = [other for other in found if re.fullmatch(r"\.[a-z]{2,3}([-_]\w+)?\.\w+", other.removeprefix(stem))]
    return [f"{folder}/{other}" for other in plain or marked]


def _lines_in(path: str, reader: Reader) -> Iterator[Line]:
    try:
        numbered = list(reader.input.text_file(path).with_old_line_ends().numbered())
    except TpuprepError as error:
        raise _Unusable("no_transcript", str(error)) from None
    if not path.lower().endswith(_SUBTITLES):
        yield from (Line(text, f"{path}:{number}") for number, text in numbered)
        return
    for cue in spoken_cues([text for _, text in numbered], path.lower().endswith(".vtt")):
        yield Line(cue.text, f"{path}:{cue.line}", cue.voice)
