"""The steps of clips: finding their files, and learning their lengths."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from beam_pipeline.jobs.fields.clip import ClipField
from beam_pipeline.jobs.steps.base import Corpus, Step
from beam_pipeline.readers.base import rejected
from beam_pipeline.rows.findings import MEASURED
from beam_pipeline.rows.table import Row, Rows, alive, is_noise, numbers, present, reject, with_columns
from tpuprep.manifest import TRAIN

INPUT_SAMPLES = f"{MEASURED}input_samples"  # The length of a clip before it is cut or trimmed.
_PROBED_AT_ONCE = 500  # A probe may decode its clip, so these groups are small, and many workers get some.


class CheckChannel(Step):
    """A row that names its channel must agree with the `--channel` of each clip."""

    reads = ("channel",)

    def __init__(self, *clips: ClipField) -> None:
        self._wanted = [clip.options.channel for clip in clips if clip.options.channel]

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        named = numbers(rows, "channel")
        disagrees = (named > 0) & (named[:, None] != self._wanted).any(1)
        return reject(rows, disagrees, "no_channel", lambda row: f"it is in channel {named[row]}; leave out --channel")


class LocateClips(Step):
    """Notes each file's size and version, by which a later run knows whether it has changed."""

    def __init__(self, *clips: ClipField) -> None:
        self._clips = clips
        self.writes = [clip.options.prefix + name for clip in clips for name in ("bytes", "version")]
        self.reads = [*self.writes, *(clip.path_column for clip in clips)]

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        for clip in self._clips:
            rows = clip.reader.with_versions(rows)
        return rows


class ProbeClips(Step):
    """Learns each clip's length. One that is too long is rejected, since what goes with it would no longer match."""

    rows_at_once = _PROBED_AT_ONCE
    is_costly = True

    def __init__(self, *clips: ClipField) -> None:
        self._clips = clips
        self.reads = [column for clip in clips for column in clip.columns]
        self.writes = ["needed", *(clip.samples_column for clip in clips)]
        self.filters = {reason for clip in clips for reason in clip.filters}

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        for clip in self._clips:
            rows = clip.reader.with_lengths(rows, alive(rows) & ~present(rows, clip.samples_column), thorough=False)
            rows = clip.refuse_short(clip.refuse_long(rows))
            rows = reject(rows, clip.frames(rows) < 1, "too_short", f"the {clip.noun} is shorter than one frame")
        return rows


class MeasureFrames(Step):
    """The clip's frames are the length that picks a row's bucket."""

    writes = ("length",)

    def __init__(self, clip: ClipField) -> None:
        self._clip, self.reads = clip, [clip.samples_column]

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        return with_columns(rows, length=self._clip.frames(rows))


class FitClipsToLength(Step):
    """For clips of a fixed length. `long_clips` is trim, window or reject, and noise is always cut into windows.

    The windows of ID are ID#0, ID#1, and so on.
    """

    writes = ("id", "split", "samples", "needed", "window", "start", "duration", INPUT_SAMPLES)
    adds = {INPUT_SAMPLES: pa.int64()}
    rows_at_once = _PROBED_AT_ONCE
    is_costly = True

    def __init__(self, clip: ClipField, long_clips: str) -> None:
        self._clip, self._long_clips = clip, long_clips
        self.reads, self.filters = [*clip.columns, "noise"], {*clip.filters, "too_long"}

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        clip, noise, unmeasured = self._clip, is_noise(rows), ~present(rows, INPUT_SAMPLES)
        rows = with_columns(rows, samples=rows[INPUT_SAMPLES])
        if self._long_clips == "reject" or clip.options.min_seconds:
            rows = clip.refuse_short(clip.reader.with_lengths(rows, alive(rows) & unmeasured & ~noise, thorough=False))
        if self._long_clips == "reject":
            rows = clip.refuse_long(rows)
        # Decoded whole, so that no window can fail after its input has been counted as written.
        windowed = alive(rows) & (noise | (self._long_clips == "window"))
        rows = clip.reader.with_lengths(rows, windowed & unmeasured, thorough=True)
        listed = with_columns(rows, **{INPUT_SAMPLES: rows["samples"]}, samples=[None] * len(rows)).to_pylist()
        windows = [window for row in listed for window in self._windows(row, corpus.census.rows)]
        return pa.Table.from_pylist(windows, rows.schema)

    def _windows(self, row: Row, splits: Mapping[str, int]) -> Iterator[Row]:
        size, rate, samples = self._clip.step.samples, self._clip.reader.rate, row[INPUT_SAMPLES]
        if row["reason"] or not (row["noise"] or (self._long_clips == "window" and samples > size)):
            yield row
            return
        # A last piece of under half a window would be a label on next to nothing.
        count = samples // size if row["noise"] else (samples + size // 2) // size
        if not count:
            yield rejected(row, "too_short", "the noise is shorter than one window")
        # Each split gets one unbroken stretch of a noise file, in proportion to its size.
        names = sorted(splits, key=lambda name: (name != TRAIN, name))
        ends = np.cumsum([splits[name] for name in names]) / max(sum(splits.values()), 1)
        for number in range(count):
            window = _window(row, number, size, rate)
            if row["noise"] and row["split"] == TRAIN and names:
                window["split"] = names[int(np.searchsorted(ends, (number + 0.5) / count))]
            yield row | window


class CutIntoWindows(Step):
    """For clips of any length with nothing to match them, so that even a short last window is of use."""

    writes = ("id", "samples", "needed", "window", "start", "duration", INPUT_SAMPLES)
    adds = {INPUT_SAMPLES: pa.int64()}
    rows_at_once = _PROBED_AT_ONCE
    is_costly = True

    def __init__(self, clip: ClipField, long_clips: str) -> None:
        self._clip, self._long_clips = clip, long_clips
        self.reads, self.filters = list(clip.columns), {*clip.filters, "too_long"}

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        clip, size, unmeasured = self._clip, self._clip.step.samples, ~present(rows, INPUT_SAMPLES)
        rows = clip.reader.with_lengths(
            with_columns(rows, samples=rows[INPUT_SAMPLES]), alive(rows) & unmeasured, False
        )
        rows = reject(clip.refuse_short(rows), clip.frames(rows) < 1, "too_short", "the clip is shorter than one frame")
        if self._long_clips == "reject":
            rows = clip.refuse_long(rows)
        elif self._long_clips == "window":
            # Decoded whole, so that no window can fail after its input has been counted as written.
            rows = clip.reader.with_lengths(rows, alive(rows) & unmeasured & (numbers(rows, "samples") > size), True)
        listed = with_columns(rows, **{INPUT_SAMPLES: rows["samples"]}).to_pylist()
        return pa.Table.from_pylist([window for row in listed for window in self._windows(row)], rows.schema)

    def _windows(self, row: Row) -> Iterator[Row]:
        step, rate, samples = self._clip.step, self._clip.reader.rate, row["samples"]
        if row["reason"] or samples <= step.samples or self._long_clips != "window":
            yield row | {"samples": samples and min(samples, step.samples)}
            return
        least = max(step.frontend.frame_length, min((self._clip.options.min_seconds or 0) * rate, step.samples))
        for number, first in enumerate(range(0, samples, step.samples)):
            if samples - first >= least:
                yield row | _window(row, number, step.samples, rate) | {"samples": min(samples - first, step.samples)}


def _window(row: Row, number: int, size: int, rate: int) -> Row:
    return {
        "id": f"{row['id']}#{number}",
        "window": number,
        "start": (row["start"] or 0) + number * size / rate,
        "duration": min(size, row[INPUT_SAMPLES] - number * size) / rate,
    }
