"""Many local files of the plainest WAV at once, inside TensorFlow.

Clip by clip, each of five small calls hands the GIL over, and two workers run hardly faster than one.
The samples are those that `decode` gives; any file that is not exactly of this kind is left to it.
"""

import struct
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tpuprep.tracing import TEXTS, traced_once

HEADER_BYTES = 44


def read_plain_wavs(paths: Sequence[str], rate: int) -> tuple[np.ndarray, tf.RaggedTensor]:
    """Which files are whole 16-bit mono WAVs at this rate with nothing but samples, and the samples of those."""
    try:
        plain, clips = _read(tf.constant(paths, tf.string), rate)
    except tf.errors.OpError:  # `decode` will say which file it was, and why.
        return np.zeros(len(paths), bool), tf.RaggedTensor.from_row_splits(tf.zeros([0]), [0])
    return np.asarray(plain), clips


@traced_once(TEXTS)
def _read(paths: tf.Tensor, rate: int) -> tuple[tf.Tensor, tf.RaggedTensor]:
    layout = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16) + b"data"
    expected = np.frombuffer(b"RIFF" + bytes(4) + layout, "<i4")
    contents = tf.map_fn(tf.io.read_file, paths, parallel_iterations=1)
    words = tf.io.decode_raw(tf.strings.substr(contents, 0, HEADER_BYTES), tf.int32, fixed_length=HEADER_BYTES)
    sizes = tf.strings.length(contents) - HEADER_BYTES
    same = (words[:, :10] == expected) | (tf.range(10) == 1)  # Word 1, the RIFF size, is often wrong.
    plain = tf.reduce_all(same, 1) & (words[:, 10] == sizes) & (sizes > 0) & (sizes % 2 == 0)
    bodies = tf.strings.substr(contents, tf.where(plain, HEADER_BYTES, 0), tf.where(plain, sizes, 0))
    samples = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(bodies), tf.int16), tf.float32) * 2.0**-15
    lengths = tf.cast(tf.boolean_mask(sizes, plain) // 2, tf.int64)
    return plain, tf.RaggedTensor.from_row_lengths(samples, lengths, validate=False)
