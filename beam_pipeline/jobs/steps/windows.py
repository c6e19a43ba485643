"""`--timestamps`: the segments of a recording, joined into windows of the length that Whisper takes."""

import collections
import dataclasses
import json
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.fields.transcript import TimedTranscript
from beam_pipeline.jobs.fields.translations import ORIGINAL
from beam_pipeline.jobs.steps.base import Corpus, GroupedStep, Step
from beam_pipeline.readers.audio.segments import SILENCE_BEFORE
from beam_pipeline.rows.content import FOLLOWS, STRETCH, WORDING
from beam_pipeline.rows.findings import warn
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import (
    MEMBER_DETAILS,
    MEMBERS,
    OTHER_COLUMN,
    Row,
    Rows,
    equal,
    flags,
    numbers,
    present,
    with_columns,
)
from transforms.tokenizers import count_tokens
from transforms.whisper_labels import PREVIOUS, TIMES

_ORDER = ("audio", "track", "channel", "start", "duration", "input", "line", "id")
OF_A_SEGMENT = {
    MEMBERS: ("id", "location", "speaker", "start", "transcript"),
    MEMBER_DETAILS: ("line", "duration", STRETCH, WORDING),
}
_MOST_OVERLAP_SECONDS = 0.1  # Times that were rounded may overlap a little.
_LONG_GAP_SECONDS = 5
_ROUNDING_SECONDS = 0.005
_OF_A_LONG_GAP = (
    f"In {{count}}, such as {{example}}, over {_LONG_GAP_SECONDS} s lie between two segments. "
    "If that may be speech without a transcript, pass --max-gap 1."
)


@dataclasses.dataclass
class _Window:
    """Its segments, their texts before any cleaning, the tokens that they need, and the window before it."""

    rows: list[Row]
    texts: list[str]
    tokens: int
    previous: str
    follows: int | None


class PlaceMalformed(Step):
    """A row that is too malformed to name its recording is taken to be of that of the row above it."""

    reads = writes = ("audio",)

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        if not (lost := equal(rows, "reason", "malformed_row") & ~present(rows, "audio")).any():
            return rows
        files = pc.replace_substring_regex(rows["location"], r":\d+$", "")
        files_above = pc.fill_null_forward(pc.if_else(present(rows, "audio"), files, None))
        lost &= flags(pc.equal(files, files_above))
        return with_columns(rows, audio=pc.if_else(lost, pc.fill_null_forward(rows["audio"]), rows["audio"]))


class JoinWindows(GroupedStep):
    """A window's transcript has a line for each segment, and its MEMBERS list them.

    `most_gap` is the longest pause that it may span. It has one value of each of the `others`, which are columns of
    the corpus, so its segments must agree in them.
    """

    adds = {SILENCE_BEFORE: pa.float64()}  # A reader may know it.

    def __init__(self, transcript: TimedTranscript, most_gap: float | None, others: Collection[str]) -> None:
        self._transcript, self._most_gap = transcript, most_gap
        self._seconds = transcript.clip.step.samples / transcript.clip.reader.rate
        self._alike = ["audio", "track", "channel", "split", "input", *(OTHER_COLUMN + name for name in others)]
        self.reads = {
            STRETCH,
            WORDING,
            SILENCE_BEFORE,
            *_ORDER,
            *self._alike,
            *transcript.made_from,
            *transcript.columns,
        }
        self.writes = ["duration", "speaker", *transcript.columns]

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        return hashes(rows["audio"])

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        transcript, (side,) = self._transcript, self._transcript.sides
        rows = rows.sort_by([(name, "ascending") for name in _ORDER])
        lines = [text and " ".join(text.splitlines()).strip() for text in rows["transcript"].to_pylist()]
        rows = with_columns(rows, transcript=[line or "" for line in lines])
        texts = transcript.raw_text(rows, side.column)
        needs = count_tokens(transcript.texts(rows, side), side.tokenizer)[0].numpy() + 2
        listed, windows = rows.to_pylist(), list[_Window]()
        # A segment whose times could not be read is taken to lie where its line does.
        untimed = collections.defaultdict(list)
        for row in (row for row in listed if row["reason"] and row["start"] is None and row["line"]):
            untimed[row["audio"], row["input"]].append(row["line"])
        for row, text, need in zip(listed, texts.numpy(), needs.tolist(), strict=True):
            lost_lines = untimed.get((row["audio"], row["input"]), [])
            row[TIMES] = "" if need == 2 and transcript.options.keep_empty else None  # No speech has no times.
            last = windows[-1] if windows and _follows(row, windows[-1].rows[-1], self._alike, lost_lines) else None
            if last is None or not self._has_room(last, row, need):
                previous, follows = (" ".join(last.texts), last.rows[0][STRETCH]) if last else ("", None)
                windows.append(_Window([], [], side.specials, previous, follows))
            windows[-1].rows.append(row)
            windows[-1].texts.append(text.decode())
            windows[-1].tokens += need
        rows = pa.Table.from_pylist([_as_row(window) for window in windows], rows.schema)
        if self._most_gap is None:
            rows = warn(
                rows,
                (numbers(rows, "gap") > _LONG_GAP_SECONDS) & ~present(rows, SILENCE_BEFORE),
                _OF_A_LONG_GAP,
                "window",
            )
        return rows

    def _has_room(self, window: _Window, row: Row, tokens: int) -> bool:
        return (
            round(_end(row) - _start(window.rows[0]), 6) <= self._seconds
            and window.tokens + tokens <= (self._transcript.most_tokens or 0)
            and (self._most_gap is None or round(_start(row) - _end(window.rows[-1]), 6) <= self._most_gap)
        )


class ClampTimes(Step):
    """Once clips are probed, the end of a whole file is known. No time lies past it, or before the one before it."""

    reads = ("samples", TIMES)
    writes = (TIMES,)

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        ends, cells = (numbers(rows, "samples") / self._sample_rate).tolist(), []
        for cell, end in zip(rows[TIMES].fill_null("").to_pylist(), ends, strict=True):
            times = np.maximum.accumulate(np.minimum(np.array(cell.split(), float), end))
            cells.append(" ".join(f"{time:.3f}" for time in times))
        return with_columns(rows, **{TIMES: cells})


def _start(row: Row) -> float:
    return row["start"] or 0.0


def _end(row: Row) -> float:
    return np.inf if row["duration"] is None else _start(row) + row["duration"]


def _follows(row: Row, before: Row, alike: Sequence[str], lost_lines: Sequence[int]) -> bool:
    """A rejected segment stands alone, so that no window has its speech without its text. So does an empty one."""
    return (
        not (row["reason"] or before["reason"] or "" in (row[TIMES], before[TIMES]))
        and all(row[name] == before[name] for name in alike)
        and _start(row) >= _end(before) - _MOST_OVERLAP_SECONDS
        and (row[SILENCE_BEFORE] is None or _start(row) - _end(before) <= row[SILENCE_BEFORE] + _ROUNDING_SECONDS)
        and not any(min(row["line"], before["line"]) < line < max(row["line"], before["line"]) for line in lost_lines)
    )


def _as_row(window: _Window) -> Row:
    rows, first = window.rows, window.rows[0]
    times = (time for segment in rows for time in (_start(segment), _end(segment)))
    row = first | {
        "transcript": "\n".join(segment["transcript"] for segment in rows),
        "window_text": " ".join(segment["transcript"] for segment in rows),
        TIMES: "" if first[TIMES] == "" else " ".join(str(time - _start(first)) for time in times),
        PREVIOUS: window.previous,
        FOLLOWS: window.follows,
    }
    if len(rows) == 1:
        return row
    if ORIGINAL in row:
        row[ORIGINAL] = " ".join(segment[ORIGINAL].strip() for segment in rows)
    return row | {
        "duration": round(max(map(_end, rows)) - _start(first), 6),
        "speaker": first["speaker"] if len({segment["speaker"] for segment in rows}) == 1 else None,
        "gap": max(_start(later) - _end(earlier) for earlier, later in zip(rows, rows[1:], strict=False)),
        **as_members(rows),
    }


def as_members(segments: Sequence[Row]) -> dict[str, str]:
    return {
        column: json.dumps([{name: segment[name] for name in names} for segment in segments])
        for column, names in OF_A_SEGMENT.items()
    }
