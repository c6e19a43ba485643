"""Hashes that are the same on every machine and in every release: they decide order, shards and holdouts."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline.rows.byte_columns import offsets_of


def string_tensor(column: pa.ChunkedArray) -> tf.Tensor:
    """TensorFlow cuts the texts out of one buffer. A Python object for each would hold the GIL."""
    texts = (column.fill_null("") if column.null_count else column).combine_chunks().cast(pa.large_binary())
    if not len(texts):
        return tf.zeros([0], tf.string)
    offsets = offsets_of(texts)
    content = bytes((texts.buffers()[2] or b"")[offsets[0] : offsets[-1]])
    return tf.strings.substr(content, offsets[:-1] - offsets[0], np.diff(offsets))


def mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def hashes(texts: pa.ChunkedArray | tf.Tensor, salt: str = "") -> np.ndarray:
    """A uint64 for each text, from FarmHash, whose values TensorFlow promises to keep."""
    if not len(texts):
        return np.zeros(0, np.uint64)
    plain = tf.fingerprint(texts if tf.is_tensor(texts) else string_tensor(texts)).numpy().view("<u8")[:, 0]
    return mixed(plain ^ tf.fingerprint([salt]).numpy().view("<u8")[0]) if salt else plain


def shares(keys: np.ndarray) -> np.ndarray:
    """Hashes as numbers in [0, 1), in the same order."""
    return (keys >> np.uint64(11)) * 2.0**-53
