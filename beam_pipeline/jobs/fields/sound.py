"""What is measured of a clip while its samples are at hand, for the findings and the report."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from beam_pipeline.rows.findings import MEASURED
from beam_pipeline.rows.table import TEXT, Rows, with_columns
from tpuprep.audio import Original

SILENT_DB = -60
_SHORTEST_WITH_PAUSES = 2  # Seconds.
_LEAST_DB = -120
_NEAR_FULL_SCALE = 0.98  # Lossy coding leaves a flat top uneven.
_FRAMES_A_SECOND = 10


class Sound(NamedTuple):
    """Each of these becomes a column of the clip's row.

    Attributes:
        format, rate: Those of its file.
        level: Its root mean square, in dB below full scale.
        silence: The seconds that are silent, in a clip long enough for that to matter.
        clipped: The share of its file's samples that are at full scale, or on a flat top.
        hash: Stands for its samples.
    """

    format: str
    rate: int
    seconds: float
    level: float
    silence: float
    clipped: float
    hash: int


_TYPES = (TEXT, pa.int32(), pa.float64(), pa.float64(), pa.float64(), pa.float64(), pa.uint64())


def column(prefix: str, name: str) -> str:
    return f"{MEASURED}{prefix}{name}"


def columns(prefix: str) -> dict[str, pa.DataType]:
    return {column(prefix, name): kind for name, kind in zip(Sound._fields, _TYPES, strict=True)}


def with_sounds(rows: Rows, prefix: str, sounds: Mapping[int, Sound]) -> Rows:
    nothing = (None,) * len(_TYPES)
    values = zip(*(sounds.get(row, nothing) for row in range(len(rows))), strict=True)
    return with_columns(rows, **dict(zip(columns(prefix), values, strict=True))) if sounds else rows


def measure(samples: np.ndarray, rate: int, source: Original) -> Sound:
    """`samples` are those that are kept, at `rate`."""
    top, bottom = float(source.samples.max(initial=-np.inf)), float(source.samples.min(initial=np.inf))
    # A constant offset has power, and makes no sound.
    power = min(float(np.dot(samples, samples)) / max(len(samples), 1), (top - bottom) ** 2 / 4)
    level = max(10 * np.log10(power), _LEAST_DB) if power else _LEAST_DB
    silence = 0.0
    if len(samples) >= _SHORTEST_WITH_PAUSES * rate:
        size = rate // _FRAMES_A_SECOND
        frames = samples[: len(samples) // size * size].reshape(-1, size)
        silence = np.count_nonzero(np.vecdot(frames, frames) < size * 10 ** (SILENT_DB / 10)) / _FRAMES_A_SECOND
    clipped = _clipped(source.samples, top, bottom) if level >= SILENT_DB else 0.0
    seconds = len(samples) / rate
    return Sound(source.format, source.rate, seconds, level, silence, clipped, xxhash.xxh3_64_intdigest(samples.data))


def _clipped(samples: np.ndarray, top: float, bottom: float) -> float:
    if max(top, -bottom) >= _NEAR_FULL_SCALE:
        return np.count_nonzero(np.abs(samples) >= _NEAR_FULL_SCALE) / len(samples)
    # It may have been made quieter since. Its peak then comes often, and several times in a row.
    at_peak = samples == (top if top >= -bottom else bottom)
    if np.count_nonzero(at_peak) < 3 or not (at_peak[2:] & at_peak[1:-1] & at_peak[:-2]).any():
        return 0.0
    return np.count_nonzero((samples == top) | (samples == bottom)) / len(samples)
