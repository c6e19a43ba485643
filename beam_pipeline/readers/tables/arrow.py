"""An Arrow stream, as Hugging Face `datasets` saves a split."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.files import storage
from beam_pipeline.files.text import WHOLE_FILE, FileRange
from beam_pipeline.readers.tables.base import SAMPLE_ROWS
from beam_pipeline.readers.tables.columnar import Columnar, byte_columns, flattened
from beam_pipeline.rows.table import RowBatch
from tpuprep.errors import TpuprepError

SIGNATURE = b"\xff\xff\xff\xff"
_END = SIGNATURE + bytes(4)
_CLIPS_AT_ONCE, _ROWS_AT_ONCE = 64, 30_000


class Arrow(Columnar):
    kind = "Arrow"

    def __init__(self, path: str, takes_lists: bool) -> None:
        self.path, self.size = path, entry.size if (entry := storage.stat(path)) else 0
        # A stream that stops between two batches reads without an error.
        if storage.read(path, max(self.size - len(_END), 0)) != _END:
            raise TpuprepError(f"{path} is cut short. Download or copy it again.")
        with self._opened() as (_, stream):
            batches = (flattened(pa.Table.from_batches([batch])) for batch in stream if len(batch))
            first = list(itertools.islice(batches, 1))
            sizes = {
                name: size
                for rows in first
                for name in byte_columns(stream.schema)
                if (size := pc.mean(pc.binary_length(rows[name])).as_py()) is not None
            }
            self._name_columns(stream.schema, sizes, takes_lists)
            self._take_sample(rows.slice(0, SAMPLE_ROWS) for rows in first)

    def read(self, columns: Mapping[str, int], part: FileRange = WHOLE_FILE) -> Iterator[RowBatch]:
        line, waiting = 1, []
        most = _CLIPS_AT_ONCE if self.clips else _ROWS_AT_ONCE
        with self._opened() as (raw, stream):
            for batch in stream:
                waiting.append(self._rows(flattened(pa.Table.from_batches([batch])), columns, line))
                line += len(batch)
                if sum(map(len, waiting)) >= most:
                    yield from _in_pieces(waiting, most, raw.tell() / self.size)
                    waiting = []
        yield from _in_pieces(waiting, most, 1.0)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[BinaryIO, pa.RecordBatchReader]]:
        with storage.reading(self.path, self.size) as raw:
            try:
                yield raw, pa.ipc.open_stream(raw)
            except (pa.ArrowException, OSError) as error:
                raise TpuprepError(
                    f"{self.path} cannot be read as Arrow ({error}). Download or save it again."
                ) from None


def _in_pieces(tables: list[pa.Table], size: int, done: float) -> Iterator[RowBatch]:
    if tables:
        rows = pa.concat_tables(tables)
        yield from (RowBatch(rows.slice(first, size).combine_chunks(), done) for first in range(0, len(rows), size))
