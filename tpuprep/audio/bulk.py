"""Many clips into one tensor, for the pipeline. The tensor takes the samples where they lie, without a copy."""

import os
import struct
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

HEADER_BYTES = 44
_SCALE = np.float32(2.0**-15)
_ALIGNMENT = 64  # TensorFlow's ops assume it, and `from_dlpack` does not check.


def joined(clips: Sequence[np.ndarray]) -> tf.RaggedTensor:
    splits = np.cumsum([0, *map(len, clips)]).tolist()
    return _tensor(np.concatenate([np.zeros(0, np.float32), *clips], out=_room(splits[-1])), splits)


def read_plain_wavs(
    paths: Sequence[str], rate: int, most: int, see: Callable[[memoryview], object] = len
) -> tuple[np.ndarray, tf.RaggedTensor]:
    """Which files are whole 16-bit mono WAVs at this rate, of just `most` samples or fewer, and their samples.

    That takes one read and no decoder. The samples are those that `decode` gives, and any other file is left to it.
    `see` is shown the bytes of each such file.
    """
    layout = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16) + b"data"
    content = bytearray(HEADER_BYTES + 2 * most + 1)  # The last byte shows a file that is longer.
    integers = np.frombuffer(content, "<i2", most, HEADER_BYTES)
    samples = _room(len(paths) * most)
    plain, splits = np.zeros(len(paths), bool), [0]
    for number, path in enumerate(paths):
        size = _read_into(content, path) - HEADER_BYTES
        # Bytes 4 to 8, the RIFF size, are often wrong.
        if size > 0 and size % 2 == 0 and content[:4] == b"RIFF" and content[8:44] == layout + struct.pack("<I", size):
            splits.append(splits[-1] + size // 2)
            np.multiply(integers[: size // 2], _SCALE, out=samples[splits[-2] : splits[-1]])
            plain[number] = True
            see(memoryview(content)[: HEADER_BYTES + size])
    return plain, _tensor(samples, splits)


def _room(count: int) -> np.ndarray:
    """`count` floats, not cleared, that start on a boundary, which NumPy does not promise."""
    spare = np.empty(4 * count + _ALIGNMENT, np.uint8)
    return np.frombuffer(spare, np.float32, count, -spare.ctypes.data % _ALIGNMENT)


def _tensor(room: np.ndarray, splits: list[int]) -> tf.RaggedTensor:
    values = tf.experimental.dlpack.from_dlpack(room[: splits[-1]].__dlpack__())
    return tf.RaggedTensor.from_row_splits(values, np.array(splits, np.int64), validate=False)


def _read_into(content: bytearray, path: str) -> int:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.readv(descriptor, [content])
        finally:
            os.close(descriptor)
    except OSError:  # `decode` will say why.
        return 0
