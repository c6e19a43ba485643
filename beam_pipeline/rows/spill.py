"""Rows wait in files, and only references to them cross Beam's shuffle, which the local runner holds in memory."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.files import storage
from beam_pipeline.rows.table import Rows, joined_tables

_INLINE_BYTES = 1 << 14


class SpilledRows(NamedTuple):
    """An Arrow stream: in a file, or in `inline`."""

    path: str
    offset: int
    length: int
    inline: bytes = b""


def _append(rows: Rows, file: BinaryIO, path: str) -> SpilledRows:
    offset = file.tell()
    with pa.ipc.new_stream(file, rows.schema) as writer:
        writer.write_table(rows)
    return SpilledRows(path, offset, file.tell() - offset)


def save(rows: Rows, path: str) -> SpilledRows:
    with storage.creating(path) as file:
        return _append(rows, file, path)


def save_filled(rows: Rows, path: str) -> SpilledRows:
    """Without the columns that are all null, which `conformed` brings back."""
    return save(rows.select([name for name in rows.schema.names if rows[name].null_count < len(rows)]), path)


def scatter(rows: Rows, keys: np.ndarray, path: str, inline: bool) -> Iterator[tuple[int, SpilledRows]]:
    """The rows of each key, as pieces of one file.

    With `inline`, small pieces cross the shuffle themselves. That is for a bucket, where a request for each would cost
    more than it saves, and only with a runner whose shuffle is on disk.
    """
    if not len(rows):
        return
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    file, pieces = None, []
    with contextlib.ExitStack() as opened:
        for key, chosen in zip(values.tolist(), np.split(order, starts[1:]), strict=True):
            some = rows.take(chosen)
            if inline and some.get_total_buffer_size() < _INLINE_BYTES:
                piece = _append(some, content := io.BytesIO(), "")._replace(inline=content.getvalue())
            else:
                piece = _append(some, file := file or opened.enter_context(storage.creating(path)), path)
            pieces.append((key, piece))
    yield from pieces


def load(pieces: Iterable[SpilledRows]) -> Rows:
    def one(piece: SpilledRows) -> Rows:
        return pa.ipc.open_stream(piece.inline or storage.read(piece.path, piece.offset, piece.length)).read_all()

    pieces = list(pieces)
    return joined_tables(storage.each(one, pieces, any(storage.is_remote(piece.path) for piece in pieces)))
