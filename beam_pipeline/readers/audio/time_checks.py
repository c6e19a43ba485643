"""Holding a table's times against its recordings, on a few rows, before any work is done."""

import collections
from collections.abc import Collection

from beam_pipeline.readers.audio.paths import Resolver
from beam_pipeline.readers.audio.times import UNITS, Times, recording, rising_pair, segment, speaks_of_time
from beam_pipeline.readers.tables import columns
from beam_pipeline.readers.tables.base import Table
from beam_pipeline.rows.table import Row
from tpuprep.audio import OVERSHOOT_SECONDS, ROUNDING_SECONDS
from tpuprep.errors import TpuprepError

_TRIED = 20
_SAME_LENGTH_SECONDS = 0.1  # An MP3's header gives its length only to within this.


class SampledSegments:
    """Some rows of a table that has times, each with its recording's length."""

    def __init__(self, table: Table, times: Times, audio_column: int, resolver: Resolver) -> None:
        self._table, self._times = table, times
        rows = [row for row in table.sample if audio_column < len(row) and row[audio_column]]
        self._paths_repeat = len({row[audio_column] for row in rows}) < len(rows)
        self._rows: list[tuple[Row, str, float]] = []
        for row in rows[:: len(rows) // _TRIED + 1]:
            path = resolver.locate(row[audio_column] or "")
            if (seconds := recording(path).seconds) is not None:
                self._rows.append(({role: row[n] for role, n in times.columns.items() if n < len(row)}, path, seconds))

    def cut_already(self) -> Times | None:
        """The times, in their unit, if they can only say where each clip came from: it is just as long as they are."""
        if not self._paths_repeat:
            for times in self._readings():
                spans = self._spans(times)
                same = sum(abs(duration - seconds) <= _SAME_LENGTH_SECONDS for _, duration, seconds in spans)
                overrun = any(
                    start + duration > seconds + _SAME_LENGTH_SECONDS + ROUNDING_SECONDS
                    for start, duration, seconds in spans
                )
                if overrun and same >= 0.9 * len(spans):
                    return times
        return None

    def check_unit(self) -> None:
        """Stops if most segments overrun their recordings in seconds, and all would fit in another unit."""
        shares = {times.units["start"]: self._share_that_fits(times) for times in self._readings()}
        if shares.get("seconds", 1) < 0.5 and (others := [unit for unit, share in shares.items() if share == 1]):
            cells, path, seconds = self._rows[-1]
            raise TpuprepError(
                f"{self._table.path}: its times do not fit as seconds. One row has "
                f"{', '.join(f'{role} {cell}' for role, cell in cells.items())}, and {path} lasts {seconds:.6g} s. "
                f"Say what they are with {' or '.join(f'--time-unit {unit}' for unit in others)}."
            )

    def _readings(self) -> list[Times]:
        return [self._times] if self._times.unit_is_known else [self._times.in_unit(unit) for unit in UNITS]

    def _spans(self, times: Times) -> list[tuple[float, float, float]]:
        spans = ((times.span(cells, path), seconds) for cells, path, seconds in self._rows)
        return [(span["start"], span["duration"] or 0, seconds) for span, seconds in spans if "start" in span]

    def _share_that_fits(self, times: Times) -> float:
        fits = [start + duration <= seconds + OVERSHOOT_SECONDS for start, duration, seconds in self._spans(times)]
        if not fits:
            return float(times.units["start"] == "seconds")
        whole_numbers = all(
            (cell or "0").strip().removesuffix(".0").isdecimal() for row in self._rows for cell in row[0].values()
        )
        return sum(fits) / len(fits) if whole_numbers or times.units["start"] == "seconds" else 0


def cropped(duration: str | None, path: str) -> Row:
    """The start of a file as a segment, if the file goes on after this duration. Otherwise nothing."""
    span = segment(duration=duration or "")
    is_shorter = span.get("duration") and span["duration"] + _SAME_LENGTH_SECONDS < (recording(path).seconds or 0)
    return span if is_shorter else {}


def refuse_unread_segments(table: Table, audio_column: int, text_column: int, free: Collection[int]) -> None:
    """Stops if rows share a recording and differ in their text, and a column that is not used may hold their times."""
    texts = collections.defaultdict(list)
    for row in (row for row in table.sample if max(audio_column, text_column) < len(row) and row[audio_column]):
        texts[row[audio_column]].append(row)
    path, rows = max(texts.items(), key=lambda item: len({row[text_column] for row in item[1]}), default=("", []))
    if len({row[text_column] for row in rows}) < 2:
        return
    varying = [n for n in free if columns.is_numeric(table, n) and len({row[n] for row in rows if n < len(row)}) > 1]
    pair = rising_pair(table, free)
    if suspects := pair or [n for n in varying if table.names and speaks_of_time(table.names[n])]:
        names = [columns.name_for_flag(table, column) for column in suspects]
        advice = f"--start-column {names[0]} --end-column {names[1]}" if pair else "--start-column and --end-column"
        raise TpuprepError(
            f"{table.path}: {len(rows):,} rows name {path} and differ in their text, so they are probably segments of "
            f"it. Their times may be in {columns.listing(table, suspects)}. Say so with {advice}, or pass "
            "--start-column none to read the whole file for each.",
            *columns.first_rows(table),
        )
