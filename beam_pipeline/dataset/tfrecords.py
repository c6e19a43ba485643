"""TFRecord files. `TFRecordWriter` takes a call for each record, and cannot write through `storage`."""

import functools
import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
import pyarrow as pa

from beam_pipeline.files import storage
from beam_pipeline.rows.byte_columns import by_length, column, joined, lengths_of, offsets_of
from tpuprep.manifest_types import File
from tpuprep.reading.record_file import masked_checksum, records_in

_GZIP = 16 + zlib.MAX_WBITS
_GZIP_LEVEL = 2
_HEAD, _TAIL = 12, 4
_SMALL_RECORD_BYTES = 4096


def _checksums(pieces: Iterator[Any]) -> np.ndarray:
    """[pieces, 4]: the bytes of each one's masked CRC."""
    crcs = np.fromiter(map(google_crc32c.value, pieces), np.uint32)
    return masked_checksum(crcs).astype("<u4").view(np.uint8).reshape(-1, _TAIL)


@functools.lru_cache(maxsize=1 << 14)
def _head(length: int) -> bytes:
    packed = struct.pack("<Q", length)
    return packed + _checksums(iter([packed])).tobytes()


class RecordWriter:
    """Each record is its length, that length's checksum, its bytes and their checksum."""

    def __init__(self, file: BinaryIO, compression: str) -> None:
        self._file = file
        self._compressor = zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP) if compression == "gzip" else None
        self._examples = self._bytes = self._crc = 0
        self._sizes = [np.zeros(1, np.int64)]

    def write(self, columns: Sequence[pa.Array]) -> None:
        """Each row of the columns is a record. They are copied once, with room for the checksums."""
        count = len(columns[0])
        blanks = column(bytes(_TAIL * count), _TAIL * np.arange(count + 1))
        framed = joined([by_length(lengths_of(*columns), _head), *columns, blanks])
        offsets = offsets_of(framed)
        content, ends = np.frombuffer(framed.buffers()[2], np.uint8, offsets[-1]), offsets[1:] - _TAIL
        # A slice of bytes is a copy, but for a small record it is quicker to make than a view.
        source = content.tobytes() if len(content) < _SMALL_RECORD_BYTES * count else content
        records = map(source.__getitem__, map(slice, (offsets[:-1] + _HEAD).tolist(), ends.tolist()))
        content[ends[:, None] + np.arange(_TAIL)] = _checksums(records)
        self._put(self._compressor.compress(content.data) if self._compressor else content)
        self._examples += count
        self._sizes.append(np.diff(offsets))

    def offsets(self) -> bytes:
        """Where each record starts before any compression, and where the last one ends."""
        return np.cumsum(np.concatenate(self._sizes)).astype("<u8").tobytes()

    def close(self) -> File:
        """The file's entry in `dataset.json`, but for its path."""
        if self._compressor:
            self._put(self._compressor.flush())
        return {"examples": self._examples, "bytes": self._bytes, "crc32c": f"{self._crc:08x}"}

    def _put(self, content: Any) -> None:
        self._file.write(content)
        self._bytes += len(content)
        self._crc = google_crc32c.extend(self._crc, content)


def read_records(path: str, compression: str) -> Iterator[bytes]:
    """The records of a file, through `storage` and its retries."""
    with storage.reading(path) as file:
        yield from records_in(io.BufferedReader(file), compression == "gzip")
