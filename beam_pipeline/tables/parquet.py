"""Parquet, a row group at a time. Structs give dotted names, and a row's number stands for its line."""

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_pipeline import storage
from beam_pipeline.tables.base import ALL, SAMPLE_ROWS, TEXT, Chunk, Stretch, Table
from tpuprep.errors import TpuprepError

_ROWS_AT_ONCE = 30_000


class Parquet(Table):
    kind = "Parquet"
    names: list[str]

    def __init__(self, path: str) -> None:
        self.path = path
        with self._opened() as file:
            self._groups = [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
            head = next(file.iter_batches(SAMPLE_ROWS), None)
            if head is None:
                raise TpuprepError(f"{path} has no rows. Give a table with one example a row.")
            flat = _flattened(head)
            self.names = [field.name for field in flat.schema if not pa.types.is_nested(field.type)]
            columns = [[_shown(value) for value in flat[name].to_pylist()] for name in self.names]
            self.sample = list(zip(*columns, strict=True))

    def stretches(self) -> Iterator[Stretch]:
        for group in range(len(self._groups)):
            yield Stretch(group, group + 1, 1 + sum(self._groups[:group]))

    def read(self, columns: Mapping[str, int], stretch: Stretch = ALL) -> Iterator[Chunk]:
        groups, line = range(len(self._groups))[stretch.start : stretch.stop], stretch.line
        total = sum(self._groups[group] for group in groups)
        with self._opened() as file:
            wanted = list(dict.fromkeys(self.names[column] for column in columns.values()))
            for batch in file.iter_batches(_ROWS_AT_ONCE, groups, wanted, use_threads=False):
                flat, count = _flattened(batch), len(batch)
                cells = {role: flat[self.names[column]].cast(TEXT) for role, column in columns.items()}
                rows = pa.table({"line": np.arange(line, line + count), "problem": pa.nulls(count, TEXT), **cells})
                line += count
                yield Chunk(rows, (line - stretch.line) / total)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        with storage.reading(self.path) as raw:
            try:
                yield pq.ParquetFile(raw)
            except (pa.ArrowException, OSError) as error:
                raise TpuprepError(
                    f"{self.path} cannot be read as Parquet with text columns ({error}). Download or write it again."
                ) from None


def _flattened(batch: pa.RecordBatch) -> pa.Table:
    table = pa.Table.from_batches([batch])
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _shown(value: object) -> str | None:
    if isinstance(value, bytes):
        return value[:200].decode(errors="replace")
    return None if value is None else str(value)
