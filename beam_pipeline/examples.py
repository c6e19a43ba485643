"""Batches of features to serialised `tf.train.Example`s, a column at a time.

tfx-bsl's encoder takes 1.7 times as long on ids and five times as long on a spectrogram, and its bytes differ
from call to call. An Example is nested length-prefixed fields, so here each feature's values become a
column of bytes, each prefix is looked up by its length, and Arrow joins the columns.

    Example{1: Features{1: entry{1: name, 2: Feature{kind: List{1: values}}}, ...}}
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3
_NOTHING = pa.scalar(b"", pa.large_binary())
_LOOKED_UP_BELOW = 1 << 18


def encode(features: Mapping[str, Any]) -> list[bytes]:
    """One Example for each row. A feature is a NumPy array or an Arrow column of strings."""
    columns: list[pa.Array] = []
    for name, value in features.items():
        kind, values = _values(value)
        packed = kind != _BYTES_LIST
        columns += _prefixes(_lengths(values), functools.partial(_entry_prefix, name, kind, packed)), values
    outer = _prefixes(np.sum([_lengths(column) for column in columns], axis=0), functools.partial(_field, 1))
    return pc.binary_join_element_wise(outer, *columns, _NOTHING).to_numpy(zero_copy_only=False).tolist()


def _values(value: Any) -> tuple[int, pa.Array]:
    """The kind of list, and each row's content."""
    rows = np.arange(len(value) + 1)
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        floats = np.ascontiguousarray(value, "<f4")
        return _FLOAT_LIST, _column(floats, rows * floats[:1].nbytes)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return _INT64_LIST, _varints(value.reshape(len(value), -1))
    if isinstance(value, np.ndarray):
        strings = pa.array(value.ravel(), pa.large_binary())
    else:
        strings = (value.combine_chunks() if isinstance(value, pa.ChunkedArray) else value).cast(pa.large_binary())
    fields = pc.binary_join_element_wise(_prefixes(_lengths(strings), functools.partial(_field, 1)), strings, _NOTHING)
    return _BYTES_LIST, _column(fields.buffers()[2], _offsets(fields)[rows * (len(strings) // len(value))])


def _varints(numbers: np.ndarray) -> pa.Array:
    least, most = numbers.min(), numbers.max()
    if least >= 0 and most < 0x80:
        return _column(numbers.astype(np.uint8), np.arange(len(numbers) + 1) * numbers.shape[1])
    if least >= 0 and most < _LOOKED_UP_BELOW:
        groups, used = (table.take(numbers).view(np.uint8) for table in _small_varints())
    else:
        groups, used = (part.reshape(len(numbers), -1) for part in _seven_bit_groups(numbers, 10))
    lengths = used.sum(1, dtype=np.uint32)
    return _column(np.compress(used.ravel().view(bool), groups.ravel()), np.concatenate([[0], np.cumsum(lengths)]))


def _seven_bit_groups(numbers: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """[..., width] twice: each number's varint bytes, and which of them it has."""
    rests = numbers.astype(np.int64).view(np.uint64)[..., None] >> (7 * np.arange(width, dtype=np.uint64))
    used = rests > 0
    used[..., 0] = True
    return ((rests & 0x7F) + (rests > 0x7F) * np.uint64(0x80)).astype(np.uint8), used.view(np.uint8)


@functools.cache
def _small_varints() -> tuple[np.ndarray, ...]:
    return tuple(part.view(np.uint32)[:, 0] for part in _seven_bit_groups(np.arange(_LOOKED_UP_BELOW), 4))


def _column(content: Any, offsets: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int64)), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def _offsets(column: pa.Array) -> np.ndarray:
    return np.frombuffer(column.buffers()[1], np.int64, len(column) + 1, 8 * column.offset)


def _lengths(column: pa.Array) -> np.ndarray:
    return np.diff(_offsets(column))


def _prefixes(lengths: Any, prefix: Callable[[int], bytes]) -> pa.Array:
    codes = pa.array(lengths).dictionary_encode()
    return pa.array([prefix(length) for length in codes.dictionary.to_pylist()], pa.large_binary()).take(codes.indices)


@functools.lru_cache(maxsize=1 << 14)
def _field(number: int, length: int) -> bytes:
    """The start of a protobuf field of this length."""
    start = bytearray([number << 3 | 2])
    while length > 0x7F:
        start.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*start, length])


@functools.lru_cache(maxsize=1 << 14)
def _entry_prefix(name: str, kind: int, packed: bool, length: int) -> bytes:
    """All of a map entry but the `length` bytes of its values."""
    head = _field(1, length) if packed else b""
    for number in (kind, 2):
        head = _field(number, len(head) + length) + head
    head = _field(1, len(name.encode())) + name.encode() + head
    return _field(1, len(head) + length) + head
