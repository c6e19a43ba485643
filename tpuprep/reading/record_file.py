"""One TFRecord file, read by offset or from end to end, without TensorFlow.

A record is 8 bytes of length, their checksum, its content, and the content's checksum.
"""

import contextlib
import functools
import gzip
import os
import shutil
import struct
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import google_crc32c
import numpy as np

from tpuprep import files
from tpuprep.errors import TpuprepError
from tpuprep.reading.shards import Shard

_HEAD, _TAIL = 12, 4


def masked_checksum(crc: Any) -> Any:
    """What a TFRecord file holds for a CRC-32C, or for an array of them."""
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


class UnpackedCopies:
    """Gzip shards, unpacked one after another into a file without a name, which so goes however its process ends."""

    def __init__(self) -> None:
        self._files: dict[int, IO[bytes]] = {}  # By process. A forked one reads its parent's, but must not add to it.
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return UnpackedCopies, ()

    def add(self, content: IO[bytes]) -> Callable[[int, int], bytes]:
        """Gives a function from an offset and a length to those bytes of the content."""
        with self._lock:
            if os.getpid() not in self._files:
                self._files[os.getpid()] = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._files[os.getpid()].close)
            copy = self._files[os.getpid()]
            start = copy.tell()
            shutil.copyfileobj(content, copy)
            copy.flush()
        return lambda offset, length: os.pread(copy.fileno(), length, start + offset)


class RecordFile:
    """Any number of threads may read at once. It can be pickled, and then learns its offsets again."""

    def __init__(self, shard: Shard, copies: UnpackedCopies) -> None:
        self.shard, self._copies, self._lock = shard, copies, threading.Lock()
        self._read: Callable[[int, int], bytes] = functools.partial(files.read, shard.path)
        self._offsets: np.ndarray | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordFile, (self.shard, self._copies)

    def record(self, number: int) -> bytes:
        with self.blamed():
            start, end = self._located()[number : number + 2].tolist()
            framed = self._read(start, end - start)
            return _checked(framed[_HEAD:-_TAIL], framed[-_TAIL:])

    def records(self) -> Iterator[bytes]:
        with self.blamed(), files.reading(self.shard.path) as file:
            records = records_in(file, self.shard.gzip)
            for _ in range(self.shard.examples):
                if (record := next(records, None)) is None:
                    raise EOFError("it ends too soon")
                yield record

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns what a damaged file raises into an error that names it."""
        try:
            yield
        except (FileNotFoundError, *DAMAGE) as error:
            raise TpuprepError(
                f"{self.shard.path} is damaged, or has lost records ({error}). Check the dataset with `tpuprep verify`."
            ) from None

    @contextlib.contextmanager
    def _unpacked(self) -> Iterator[Any]:
        with files.reading(self.shard.path) as file:
            yield gzip.GzipFile(fileobj=file, mode="rb") if self.shard.gzip else file

    def _located(self) -> np.ndarray:
        """Where each record starts, and where the last one ends."""
        with self._lock:
            if self._offsets is None:
                if self.shard.gzip:  # Such a stream has no way in but its start.
                    with self._unpacked() as file:
                        self._read = self._copies.add(file)
                self._offsets = self._listed_offsets() if self.shard.offsets else self._scanned_offsets()
            return self._offsets

    def _listed_offsets(self) -> np.ndarray:
        assert self.shard.offsets is not None
        content = files.read(self.shard.offsets)
        if len(content) != 8 * (self.shard.examples + 1):
            raise _Mismatch(f"{self.shard.offsets} has the wrong size")
        return np.frombuffer(content, "<u8")

    def _scanned_offsets(self) -> np.ndarray:
        offsets = np.zeros(self.shard.examples + 1, np.uint64)
        with self._unpacked() as file:
            place = 0
            for number in range(self.shard.examples):
                file.seek(place)
                offsets[number + 1] = place = place + _HEAD + _length(file.read(_HEAD)) + _TAIL
        return offsets


class _Mismatch(Exception):
    pass


DAMAGE = (EOFError, struct.error, zlib.error, gzip.BadGzipFile, _Mismatch)  # What reading a damaged file raises.


def records_in(file: Any, is_gzip: bool) -> Iterator[bytes]:
    """All those of an open file, each held against its checksum."""
    if is_gzip:
        file = gzip.GzipFile(fileobj=file, mode="rb")
    while head := file.read(_HEAD):
        yield _checked(file.read(_length(head)), file.read(_TAIL))


def _checked(content: bytes, checksum: bytes) -> bytes:
    if masked_checksum(google_crc32c.value(content)) != struct.unpack("<I", checksum)[0]:
        raise _Mismatch("a checksum does not match")
    return content


def _length(head: bytes) -> int:
    if len(head) < _HEAD:
        raise EOFError("it ends too soon")
    return struct.unpack("<Q", _checked(head[:8], head[8:]))[0]
