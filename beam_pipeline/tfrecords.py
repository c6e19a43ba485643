"""Batches of features to a TFRecord file of plain `tf.train.Example`s.

tfx-bsl encodes integers and strings. Float arrays and the file's framing are written here: for a 1 s
spectrogram, tfx-bsl and `TFRecordWriter` together take longer than the STFT, most of it holding the GIL.
"""

import functools
import gzip
import io
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
import pyarrow as pa
from tfx_bsl.coders import example_coder

from beam_pipeline import storage

_GZIP = 16 + zlib.MAX_WBITS
_GZIP_LEVEL = 2
_CACHED_BYTES = 8 << 20


def encode(features: Mapping[str, Any]) -> list[bytes]:
    """One Example for each row. A feature is a NumPy array or an Arrow column of strings."""
    floats = {
        name: value for name, value in features.items() if isinstance(value, np.ndarray) and value.dtype.kind == "f"
    }
    lists = {name: _as_lists(value) for name, value in features.items() if name not in floats}
    examples = example_coder.RecordBatchToExamplesEncoder().encode(pa.record_batch(lists))
    if not floats:
        return examples
    tails = [
        (_float_entry(name, value[0].size * 4), np.ascontiguousarray(value, "<f4").reshape(len(value), -1))
        for name, value in floats.items()
    ]
    added = sum(len(head) + values[0].nbytes for head, values in tails)
    for row, example in enumerate(examples):
        # An Example is one field, a map; its length is rewritten and entries are added at its end.
        start = 2
        while example[start - 1] & 0x80:
            start += 1
        pieces = [_field(1, len(example) - start + added), example[start:]]
        for head, values in tails:
            pieces += head, values[row].data
        examples[row] = b"".join(pieces)
    return examples


def _as_lists(value: Any) -> pa.Array:
    if isinstance(value, np.ndarray):
        cells = pa.array(value.ravel(), pa.large_binary() if value.dtype == object else pa.int64())
    else:
        cells = (value.combine_chunks() if isinstance(value, pa.ChunkedArray) else value).cast(pa.large_binary())
    return pa.LargeListArray.from_arrays(np.arange(len(value) + 1) * (len(cells) // len(value)), cells)


@functools.lru_cache(maxsize=4096)
def _field(number: int, length: int) -> bytes:
    """The start of a protobuf field of this length."""
    start = bytearray([number << 3 | 2])
    while length > 0x7F:
        start.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*start, length])


def _float_entry(name: str, size: int) -> bytes:
    """All of a map entry {name: Feature{float_list{value}}} but its `size` bytes of packed floats."""
    head = _field(1, size)
    for number in (2, 2):
        head = _field(number, len(head) + size) + head
    head = _field(1, len(name.encode())) + name.encode() + head
    return _field(1, len(head) + size) + head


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
        lengths, places = np.unique(heads["length"], return_inverse=True)
        heads["crc"] = _masked(google_crc32c.value(struct.pack("<Q", length)) for length in lengths.tolist())[places]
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
