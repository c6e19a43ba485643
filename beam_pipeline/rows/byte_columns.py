"""Arrow columns of bytes. Records are put together from these a batch at a time, with the GIL released."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NOTHING = pa.scalar(b"", pa.large_binary())
_TABLED_BELOW = 1 << 12


def column(content: Any, offsets: np.ndarray) -> pa.Array:
    """The stretches of a buffer between offsets, without a copy."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int64, copy=False)), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def offsets_of(values: pa.Array) -> np.ndarray:
    return np.frombuffer(values.buffers()[1], np.int64, len(values) + 1, 8 * values.offset)


def lengths_of(*columns: pa.Array) -> np.ndarray:
    """The bytes in each row of the columns together."""
    return np.diff(np.add.reduce([offsets_of(values) for values in columns]))


def joined(columns: Sequence[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*columns, _NOTHING)


def by_length(lengths: np.ndarray, prefix: Callable[..., bytes], *arguments: Any) -> pa.Array:
    """`prefix(*arguments, length)` for each row."""
    if (most := int(lengths.max())) < min(_TABLED_BELOW, 4 * len(lengths)):
        return _table(1 << most.bit_length(), prefix, *arguments).take(lengths)
    different, places = np.unique(lengths, return_inverse=True)
    return pa.array([prefix(*arguments, length) for length in different.tolist()], pa.large_binary()).take(places)


@functools.lru_cache(maxsize=256)
def _table(size: int, prefix: Callable[..., bytes], *arguments: Any) -> pa.Array:
    return pa.array([prefix(*arguments, length) for length in range(size)], pa.large_binary())
