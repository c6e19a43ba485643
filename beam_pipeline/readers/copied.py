"""Audio that comes as bytes, from a container in which it cannot be reached again without decompressing its neighbours.

Rows are shuffled before their clips are decoded, so such bytes are copied once, many clips to a file, and rows refer
to their slices. A file is named for what it holds, so a later run gives the same rows.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import google_crc32c

from beam_pipeline.files import storage
from beam_pipeline.files.slices import Slice
from beam_pipeline.rows.table import Row
from tpuprep.errors import TpuprepError

_BYTES_IN_A_FILE = 16 << 20


def in_batches(rows: Iterable[Row], size: int, columns: Sequence[str], folder: str | None) -> Iterator[list[Row]]:
    """Up to `size` rows at a time, with a path in place of any bytes in these columns."""
    batch: list[Row] = []
    held = 0
    for row in rows:
        batch.append(row)
        held += sum(len(row[name]) for name in columns if isinstance(row.get(name), bytes))
        if len(batch) == size or held >= _BYTES_IN_A_FILE:
            yield _with_paths(batch, columns, folder)
            batch, held = [], 0
    if batch:
        yield _with_paths(batch, columns, folder)


def _with_paths(rows: list[Row], columns: Sequence[str], folder: str | None) -> list[Row]:
    """The segments of one recording share its bytes, and so its slice."""
    clips = {id(row[name]): row[name] for row in rows for name in columns if isinstance(row.get(name), bytes)}
    if not clips:
        return rows
    if folder is None:
        raise TpuprepError(
            f"{rows[0]['location']} holds its audio as bytes, and this needs a file for each recording. "
            "Save them as files, and give those."
        )
    held = [rows[0]["location"], *((len(clip), google_crc32c.value(clip)) for clip in clips.values())]
    path, paths, offset = f"{folder}/{hashlib.sha256(repr(held).encode()).hexdigest()[:32]}", {}, 0
    for key, clip in clips.items():
        paths[key] = Slice(path, offset, len(clip)).path
        offset += len(clip)
    if not ((entry := storage.stat(path)) and entry.size == offset):
        with storage.creating(path) as file:
            file.writelines(clips.values())
    return [row | {name: paths[id(row[name])] for name in columns if isinstance(row.get(name), bytes)} for row in rows]
