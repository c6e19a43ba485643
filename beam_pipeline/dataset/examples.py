"""Batches of features to serialised `tf.train.Example`s, a column at a time.

tfx-bsl's encoder takes 1.7 times as long on ids and five times as long on a spectrogram, and its bytes differ
from call to call. An Example is nested length-prefixed fields, so here each feature's values become a
column of bytes, and each prefix is looked up by its length.

    Example{1: Features{1: entry{1: name, 2: Feature{kind: List{1: values}}}, ...}}
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from beam_pipeline.rows.byte_columns import by_length, column, joined, lengths_of, offsets_of

_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3
_LOOKED_UP_BELOW = 1 << 18


def encode(features: Mapping[str, Any]) -> list[pa.Array]:
    """Columns whose rows, joined, are Examples. A feature is a NumPy array or an Arrow column of strings."""
    columns: list[pa.Array] = []
    for name, value in features.items():
        kind, values = _values(value)
        packed = kind != _BYTES_LIST
        columns += by_length(lengths_of(values), _entry_prefix, name, kind, packed), values
    return [by_length(lengths_of(*columns), _field, 1), *columns]


def _values(value: Any) -> tuple[int, pa.Array]:
    """The kind of list, and each row's content."""
    rows = np.arange(len(value) + 1)
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        floats = np.ascontiguousarray(value, "<f4")
        return _FLOAT_LIST, column(floats, rows * floats[:1].nbytes)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return _INT64_LIST, _varints(value.reshape(len(value), -1))
    if isinstance(value, np.ndarray):
        strings = pa.array(value.ravel(), pa.large_binary())
    else:
        strings = (value.combine_chunks() if isinstance(value, pa.ChunkedArray) else value).cast(pa.large_binary())
    fields = joined([by_length(lengths_of(strings), _field, 1), strings])
    return _BYTES_LIST, column(fields.buffers()[2], offsets_of(fields)[rows * (len(strings) // len(value))])


def _varints(numbers: np.ndarray) -> pa.Array:
    least, most = numbers.min(), numbers.max()
    if least >= 0 and most < 0x80:
        return column(numbers.astype(np.uint8), np.arange(len(numbers) + 1) * numbers.shape[1])
    if least >= 0 and most < _LOOKED_UP_BELOW:
        each = _small_varints().take(numbers.ravel())
    else:
        each = _each_varint(numbers.ravel(), 10)
    return column(each.buffers()[2], offsets_of(each)[:: numbers.shape[1]].copy())


def _each_varint(numbers: np.ndarray, most_bytes: int) -> pa.Array:
    rests = numbers.astype(np.int64).view(np.uint64)[:, None] >> (7 * np.arange(most_bytes, dtype=np.uint64))
    used = rests > 0
    used[:, 0] = True
    groups = ((rests & 0x7F) + (rests > 0x7F) * np.uint64(0x80)).astype(np.uint8)
    return column(groups[used], np.concatenate([[0], np.cumsum(used.sum(1))]))


@functools.cache
def _small_varints() -> pa.Array:
    return _each_varint(np.arange(_LOOKED_UP_BELOW), 3)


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
