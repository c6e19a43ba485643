"""The .npy format as a stream of rows, so that an array need not fit in memory."""

import dataclasses
import math
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from tpuprep.errors import TpuprepError

_COLUMN_MAJOR_BYTES = 256 << 20


@dataclasses.dataclass(frozen=True)
class Header:
    """`place` names the array in messages, and `offset` is where its data starts."""

    place: str
    shape: tuple[int, ...]
    dtype: np.dtype
    column_major: bool
    offset: int

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize


def read_header(file: BinaryIO, place: str) -> Header:
    try:
        first = npy_format.read_magic(file)[0] == 1
        shape, column_major, dtype = (npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0)(
            file
        )
    except (ValueError, SyntaxError) as error:
        raise TpuprepError(f"{place} is not a NumPy array ({error}). Save it with np.save.") from None
    if dtype.hasobject:
        raise TpuprepError(
            f"{place} holds pickled Python objects, which tpuprep never loads. "
            "Pad its rows to one shape, and save it with a numeric dtype."
        )
    if dtype.kind not in "fiubSU":
        raise TpuprepError(f"{place} has dtype {dtype}. Save it as floats, integers, booleans or strings.")
    if not shape or not math.prod(shape[1:]) * dtype.itemsize:
        raise TpuprepError(f"{place} has shape {shape}, so it has no rows to store. Leave it out.")
    return Header(place, shape, dtype, column_major and len(shape) > 1, file.tell())


def read_rows(file: BinaryIO, header: Header, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
    """Rows `start` to `stop`, `step` at a time."""
    count, shape, item = header.shape[0], header.shape[1:], header.dtype.itemsize
    if not header.column_major:
        file.seek(header.offset + start * header.row_bytes)
        for low in range(start, stop, step):
            some = _exactly(file, min(step, stop - low) * header.row_bytes, header)
            yield np.frombuffer(some, header.dtype).reshape(-1, *shape)
        return
    # Each cell of a row lies in a run of its own, so many rows are gathered in each pass over the file.
    many = max(_COLUMN_MAJOR_BYTES // (header.row_bytes * step), 1) * step
    for low in range(start, stop, many):
        size, content = min(many, stop - low), bytearray()
        for run in range(math.prod(shape)):
            file.seek(header.offset + (run * count + low) * item)
            content += _exactly(file, size * item, header)
        rows = np.frombuffer(content, header.dtype).reshape((size, *shape), order="F")
        yield from (np.ascontiguousarray(rows[first : first + step]) for first in range(0, size, step))


def _exactly(file: BinaryIO, size: int, header: Header) -> bytes:
    content = file.read(size)
    if len(content) < size:
        raise TpuprepError(
            f"{header.place} is cut short: its header gives shape {header.shape}. Save or copy it again."
        )
    return content
