"""`--store waveform` and `compact`: clips as 16-bit samples or frames, without padding."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline.jobs.base import Batch
from beam_pipeline.rows.byte_columns import column
from beam_pipeline.rows.findings import OF_RECORD, warn
from beam_pipeline.rows.table import Rows, alive
from tpuprep.errors import TpuprepError
from tpuprep.features import compact
from tpuprep.manifest import FULL_SCALE

_MOST_ERROR = 0.1  # The norm of what 16 bits change, as a share of the clip's own.
_OF_SPOILT_CLIPS = (
    "{count} went far past full scale or had almost no level, such as {examples}, and 16 bits cannot hold that. "
    "Scale the files, or use --store features."
)


def rounded(batch: Batch, name: str) -> Batch:
    """Adds the bytes of each clip to its row, in a column of the input's name. The graph gets what the loader will."""
    clips, is_alive = batch.tensors[name], alive(batch.rows)
    values, splits = np.asarray(clips.values), np.asarray(clips.row_splits)
    integers = np.clip(np.rint(values * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1).astype("<i2")
    restored = integers / np.float32(FULL_SCALE)
    sizes, spoilt = np.zeros(len(is_alive), np.int64), np.zeros(len(is_alive), bool)
    sizes[is_alive] = 2 * np.diff(splits)
    pairs = zip(np.split(values, splits[1:-1]), np.split(values - restored, splits[1:-1]), strict=True)
    if is_alive.any():
        spoilt[is_alive] = [np.linalg.norm(error) > _MOST_ERROR * np.linalg.norm(clip) for clip, error in pairs]
    rows = batch.rows.append_column(name, column(integers, np.concatenate([[0], np.cumsum(sizes)])))
    rows = warn(rows, spoilt, _OF_SPOILT_CLIPS, "clip", column=OF_RECORD)
    return Batch(rows, batch.tensors | {name: clips.with_values(tf.constant(restored))})


def compacted(spectrograms: np.ndarray, rows: Rows) -> pa.Array:
    """The bytes of each row's spectrogram."""
    try:
        with np.errstate(over="raise"):
            return pa.array([compact.compacted(frames) for frames in spectrograms], pa.large_binary())
    except FloatingPointError:
        row = int(np.abs(spectrograms).max((1, 2)).argmax())
        raise TpuprepError(
            f"{rows['location'][row]}: its features go past {compact.LARGEST:,.0f}, which 16 bits cannot hold. "
            "Scale the file, or use --store features."
        ) from None
