"""TFRecord files. `TFRecordWriter` takes a call for each record, and cannot write through `storage`."""

import gzip
import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import google_crc32c
import numpy as np

from beam_pipeline import storage

_GZIP = 16 + zlib.MAX_WBITS
_GZIP_LEVEL = 2
_CACHED_BYTES = 8 << 20


def _masked(crcs: Any) -> np.ndarray:
    crcs = np.fromiter(crcs, np.uint32)
    return ((crcs >> 15) | (crcs << 17)) + np.uint32(0xA282EAD8)


class RecordWriter:
    """Each record is its length, that length's checksum, its bytes and their checksum."""

    def __init__(self, file: BinaryIO, compression: str) -> None:
        self._file = file
        self._compressor = zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP) if compression == "gzip" else None
        self._examples = self._bytes = self._crc = 0

    def write(self, records: list[bytes]) -> None:
        heads = np.empty(len(records), [("length", "<u8"), ("crc", "<u4")])
        heads["length"] = np.fromiter(map(len, records), np.uint64)
        heads["crc"] = _masked(map(google_crc32c.value, heads["length"].copy().view("V8").tolist()))
        pieces = [b""] * (3 * len(records))
        pieces[0::3] = heads.view("V12").tolist()
        pieces[1::3] = records
        pieces[2::3] = _masked(map(google_crc32c.value, records)).astype("<u4").view("V4").tolist()
        content = b"".join(pieces)
        self._put(self._compressor.compress(content) if self._compressor else content)
        self._examples += len(records)

    def close(self) -> dict[str, Any]:
        """The file's entry in `dataset.json`, but for its path."""
        if self._compressor:
            self._put(self._compressor.flush())
        return {"examples": self._examples, "bytes": self._bytes, "crc32c": f"{self._crc:08x}"}

    def _put(self, content: bytes) -> None:
        self._file.write(content)
        if (self._bytes + len(content)) // _CACHED_BYTES > self._bytes // _CACHED_BYTES:
            storage.let_go(self._file)
        self._bytes += len(content)
        self._crc = google_crc32c.extend(self._crc, content)


def read_records(path: str, compression: str) -> Iterator[bytes]:
    """The records of a file whose checksum is known to hold, through `storage`."""
    with storage.reading(path) as raw:
        file = gzip.open(raw) if compression == "gzip" else io.BufferedReader(raw)  # type: ignore[type-var]  # noqa: SIM115
        while head := file.read(12):
            yield file.read(struct.unpack("<QI", head)[0] + 4)[:-4]
