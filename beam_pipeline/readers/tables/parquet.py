"""Parquet. Structs give dotted names, and a row's number stands for its line.

A few bytes of Parquet can stand for gigabytes of text, so rows are decoded only so many at a time as the file's
own figures show to be small.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_pipeline.files import storage
from beam_pipeline.files.text import MOST_LINE_BYTES, RANGE_BYTES, WHOLE_FILE, FileRange
from beam_pipeline.readers.tables.base import SAMPLE_ROWS, Table, sample_row
from beam_pipeline.rows.table import TEXT, RowBatch
from tpuprep.errors import TpuprepError, size_text

# A file's text may be 1 GB, or this many times the size of the file if that is more.
LEAST_LIMIT = 1_000_000_000
MOST_RATIO = 1000
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 30_000, 16 << 20
_ROWS_IN_A_RANGE = 200_000


class Parquet(Table):
    kind = "Parquet"
    names: list[str]

    def __init__(self, path: str) -> None:
        self.path, self.size = path, entry.size if (entry := storage.stat(path)) else 0
        with self._opened() as (raw, file):
            groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
            self._groups = [(group.num_rows, group.total_byte_size) for group in groups]
            fields = _flattened(file.schema_arrow.empty_table()).schema
            self.names = [field.name for field in fields if not pa.types.is_nested(field.type)]
            self.sample = []
            for rows in self._batches(raw, file, range(len(groups)), self.names, SAMPLE_ROWS):
                columns = [map(_shown, rows[name].to_pylist()) for name in self.names]
                self.sample += map(sample_row, zip(*columns, strict=True))
                if len(self.sample) >= SAMPLE_ROWS:
                    break
        if not self.sample:
            raise TpuprepError(f"{path} has no rows. Give a table with one example a row.")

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
            for batch in self._batches(raw, file, groups, list(dict.fromkeys(self.names[n] for n in columns.values()))):
                cells = {name: self._as_text(batch[self.names[n]], line) for name, n in columns.items()}
                count = len(batch)
                waiting.append(
                    pa.table({"line": np.arange(line, line + count), "problem": pa.nulls(count, TEXT), **cells})
                )
                line, text = line + count, text + batch.nbytes
                if text > share * limit:
                    raise TpuprepError(
                        f"{self.path} holds more text than its limit of {size_text(limit)}. If it is meant to, "
                        "write it again without compression or dictionaries, or as JSON Lines."
                    )
                full = sum(map(len, waiting)) >= _ROWS_AT_ONCE or sum(rows.nbytes for rows in waiting) >= _BYTES_AT_ONCE
                if full or len(waiting) == 64 or line - part.line == total:
                    yield RowBatch(pa.concat_tables(waiting).combine_chunks(), (line - part.line) / total)
                    waiting = []

    def _as_text(self, cells: pa.ChunkedArray, first_line: int) -> pa.ChunkedArray:
        if pa.types.is_floating(cells.type):  # pandas writes a missing number as NaN.
            cells = pc.if_else(pc.is_nan(cells), None, cells)
        cells = cells.cast(TEXT)
        if (long := pc.index(pc.greater(pc.binary_length(cells), MOST_LINE_BYTES), True).as_py()) >= 0:
            raise TpuprepError(
                f"{self.path}:{first_line + long} has a field longer than the limit of {size_text(MOST_LINE_BYTES)}. "
                "Check that it is the right column, and that it has one example a row."
            )
        return cells

    def _batches(
        self, raw: BinaryIO, file: pq.ParquetFile, groups: range, names: list[str], most: int = _ROWS_AT_ONCE
    ) -> Iterator[pa.Table]:
        for group in (group for group in groups if self._groups[group][0]):
            count = min(max(_BYTES_AT_ONCE // _row_bytes(raw, file, group, names), 1), most)
            batches = file.iter_batches(count, [group], names, use_threads=False)
            yield from (_flattened(pa.Table.from_batches([batch])) for batch in batches)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[BinaryIO, pq.ParquetFile]]:
        with storage.reading(self.path, self.size) as raw:
            try:
                yield raw, pq.ParquetFile(raw)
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
            first = _flattened(pa.Table.from_batches([next(coded.iter_batches(1, [group], [name], False))]))
            size += pc.max(pc.binary_length(first[name].chunk(0).dictionary)).as_py() or 0
    return size


def _flattened(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _shown(value: object) -> str | None:
    if isinstance(value, bytes):
        return value[:200].decode(errors="replace")
    return None if value is None else str(value)
