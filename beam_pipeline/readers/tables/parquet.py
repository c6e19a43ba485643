"""Parquet.

A few bytes of Parquet can stand for gigabytes of text, so rows are decoded only so many at a time as the file's
own figures show to be small.
"""

import collections
import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_pipeline.files import storage
from beam_pipeline.files.text import RANGE_BYTES, WHOLE_FILE, FileRange
from beam_pipeline.readers.tables.base import SAMPLE_ROWS
from beam_pipeline.readers.tables.columnar import Columnar, byte_columns, flattened
from beam_pipeline.rows.table import RowBatch
from tpuprep.errors import TpuprepError, size_text

# A file's text may be 1 GB, or this many times the size of the file if that is more.
LEAST_LIMIT = 1_000_000_000
MOST_RATIO = 1000
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 30_000, 16 << 20
_ROWS_IN_A_RANGE = 200_000
_CLIPS_AT_ONCE = 32
_CHUNK_OVERHEAD = 1000  # About the most that the headers and statistics of its pages take.
_BUFFER_BYTES = 1 << 20  # Without a buffer, a column of a row group is read whole.


class Parquet(Columnar):
    kind = "Parquet"

    def __init__(self, path: str, takes_lists: bool) -> None:
        self.path, self.size = path, entry.size if (entry := storage.stat(path)) else 0
        with self._opened() as (raw, file):
            groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
            self._groups = [(group.num_rows, group.total_byte_size) for group in groups]
            self._name_columns(file.schema_arrow, _mean_sizes(groups, byte_columns(file.schema_arrow)), takes_lists)
            self._take_sample(self._batches(raw, file, range(len(groups)), self._text_columns(), SAMPLE_ROWS))

    def ranges(self) -> Iterator[FileRange]:
        """Runs of row groups, so that a file of very many small ones is not as many pieces of work."""
        start, line, rows, size = 0, 1, 0, 0
        for group, (count, group_size) in enumerate(self._groups, 1):
            rows, size = rows + count, size + group_size
            if rows >= _ROWS_IN_A_RANGE or size >= RANGE_BYTES or group == len(self._groups):
                yield FileRange(start, group, line)
                start, line, rows, size = group, line + rows, 0, 0

    def read(self, columns: Mapping[str, int], part: FileRange = WHOLE_FILE) -> Iterator[RowBatch]:
        groups = range(len(self._groups))[part.start : part.stop]
        total, stored = (sum(sizes) for sizes in zip(*(self._groups[group] for group in groups), strict=True))
        share = max(total / sum(count for count, _ in self._groups), stored / sum(size for _, size in self._groups))
        limit = max(LEAST_LIMIT, MOST_RATIO * self.size)
        line, text, waiting = part.line, 0, []
        with self._opened() as (raw, file):
            for batch in self._batches(raw, file, groups, list(columns.values())):
                waiting.append(self._rows(batch, columns, line))
                line, text = line + len(batch), text + batch.nbytes
                if text > share * limit:
                    raise TpuprepError(
                        f"{self.path} holds more text than its limit of {size_text(limit)}. If it is meant to, "
                        "write it again without compression or dictionaries, or as JSON Lines."
                    )
                full = sum(map(len, waiting)) >= _ROWS_AT_ONCE or sum(rows.nbytes for rows in waiting) >= _BYTES_AT_ONCE
                if full or len(waiting) == 64 or line - part.line == total:
                    yield RowBatch(pa.concat_tables(waiting).combine_chunks(), (line - part.line) / total)
                    waiting = []

    def _batches(
        self, raw: BinaryIO, file: pq.ParquetFile, groups: range, columns: list[int], most: int = _ROWS_AT_ONCE
    ) -> Iterator[pa.Table]:
        texts = self._stored_names(column for column in columns if column not in self.clips)
        most = most if self.clips.keys().isdisjoint(columns) else _CLIPS_AT_ONCE
        for group in (group for group in groups if self._groups[group][0]):
            count = min(max(_BYTES_AT_ONCE // _row_bytes(raw, file, group, texts), 1), most)
            batches = file.iter_batches(count, [group], self._stored_names(columns), use_threads=False)
            yield from (flattened(pa.Table.from_batches([batch])) for batch in batches)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[BinaryIO, pq.ParquetFile]]:
        with storage.reading(self.path, self.size) as raw:
            try:
                yield raw, pq.ParquetFile(raw, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise TpuprepError(
                    f"{self.path} cannot be read as Parquet with text columns ({error}). Download or write it again."
                ) from None


def _row_bytes(raw: BinaryIO, file: pq.ParquetFile, group: int, names: list[str]) -> int:
    """About the most that a row of these columns takes once it is decoded."""
    size, metadata = 1, file.metadata.row_group(group)
    for chunk in (metadata.column(number) for number in range(metadata.num_columns)):
        if (name := chunk.path_in_schema) not in names or chunk.physical_type != "BYTE_ARRAY":
            continue
        if chunk.total_uncompressed_size * metadata.num_rows <= _BYTES_AT_ONCE:
            continue
        size += chunk.total_uncompressed_size // metadata.num_rows
        if any(encoding.startswith("DELTA") for encoding in chunk.encodings):  # Each cell may repeat the one before.
            size += min(chunk.total_uncompressed_size, _BYTES_AT_ONCE // 256)
        elif chunk.has_dictionary_page:  # The first row brings the whole dictionary with it.
            coded = pq.ParquetFile(raw, metadata=file.metadata, read_dictionary=[name])
            first = flattened(pa.Table.from_batches([next(coded.iter_batches(1, [group], [name], False))]))
            size += pc.max(pc.binary_length(first[name].chunk(0).dictionary)).as_py() or 0
    return size


def _mean_sizes(groups: list[pq.RowGroupMetaData], names: Collection[str]) -> dict[str, float]:
    """The mean bytes of a cell in each of these columns, but for one that is all null."""
    sizes, rows = collections.Counter[str](), sum(group.num_rows for group in groups)
    for chunk in (group.column(n) for group in groups if names for n in range(group.num_columns)):
        nulls = chunk.statistics.null_count if chunk.is_stats_set and chunk.statistics.has_null_count else 0
        if chunk.path_in_schema in names and nulls < chunk.num_values:
            sizes[chunk.path_in_schema] += max(chunk.total_uncompressed_size - _CHUNK_OVERHEAD, 1)
    return {name: size / rows for name, size in sizes.items()}
