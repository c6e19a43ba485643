"""Rows wait in files, and only references to them cross Beam's shuffle, which the local runner holds in memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline import storage
from beam_pipeline.rows import Rows
from beam_pipeline.workspace import Workspace

# Smaller pieces cross the shuffle themselves. They arise only when there are thousands of blocks and shards,
# which is on a runner whose shuffle is on disk, and there a request for each would cost more than it saves.
_INLINE_BYTES = 1 << 14


class Piece(NamedTuple):
    """An Arrow stream: in a file, or in `inline`."""

    path: str
    offset: int
    length: int
    inline: bytes = b""


def _serialised(rows: Rows) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue()


def save(rows: Rows, path: str) -> Piece:
    content = _serialised(rows)
    storage.write(path, content)
    return Piece(path, 0, content.size)


def scatter(rows: Rows, keys: np.ndarray, workspace: Workspace) -> Iterator[tuple[int, Piece]]:
    """The rows of each key, as pieces of one file."""
    if not len(rows):
        return
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    path, offset, stored, pieces = workspace.new_file("shuffle"), 0, [], []
    for key, chosen in zip(values.tolist(), np.split(order, starts[1:]), strict=True):
        content = _serialised(rows.take(chosen))
        if content.size < _INLINE_BYTES:
            pieces.append((key, Piece("", 0, content.size, content.to_pybytes())))
        else:
            pieces.append((key, Piece(path, offset, content.size)))
            stored.append(content)
            offset += content.size
    if stored:
        with storage.creating(path) as file:
            file.writelines(stored)
    yield from pieces


def load(pieces: Iterable[Piece]) -> Rows:
    def one(piece: Piece) -> Rows:
        return pa.ipc.open_stream(piece.inline or storage.read(piece.path, piece.offset, piece.length)).read_all()

    pieces = list(pieces)
    return pa.concat_tables(storage.each(one, pieces, any(storage.is_remote(piece.path) for piece in pieces)))
