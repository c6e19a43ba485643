"""The gs:// half of `storage`, on the client that Beam makes, with Beam's credentials.

Beam's FileSystems would do, but it makes a new client for every call, reads names as patterns and
cannot list one level of a bucket.
"""

import contextlib
import functools
import io
import os
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from apache_beam.io.gcp import gcsio
from apache_beam.options.pipeline_options import PipelineOptions
from google.api_core import exceptions
from google.cloud.storage.retry import DEFAULT_RETRY

from beam_pipeline.files.entry import Entry
from beam_pipeline.settings.machine import CAN_FORK
from tpuprep.errors import TpuprepError

# The client's own rule for what passes (408, 429, 5xx, broken connections), applied to every request:
# each of ours is safe to repeat.
RETRY = DEFAULT_RETRY.with_delay(initial=0.1, maximum=30).with_timeout(600)
_WHOLE_FILE = 4 << 20
_READ_AHEAD = 1 << 20


@functools.cache
def _client() -> Any:
    # An emulator wants no credentials, and looking for some that are not there takes half a minute.
    return gcsio.create_storage_client(PipelineOptions([]), use_credentials="STORAGE_EMULATOR_HOST" not in os.environ)


if CAN_FORK:
    os.register_at_fork(after_in_child=_client.cache_clear)  # Two processes must not share a connection.


def _split(path: str) -> tuple[Any, str]:
    bucket, _, name = path.removeprefix("gs://").partition("/")
    return _client().bucket(bucket), name


def _blob(path: str) -> Any:
    bucket, name = _split(path)
    return bucket.blob(name)


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except exceptions.NotFound:
        raise FileNotFoundError(2, "No such object or bucket", path) from None
    except (exceptions.Forbidden, exceptions.Unauthorized) as error:
        raise TpuprepError(
            f"Access to {path} was refused ({error.code}). Sign in with `gcloud auth application-default login`, "
            "and check that the account has roles/storage.objectUser on the bucket."
        ) from None
    except (exceptions.RetryError, exceptions.GoogleAPICallError) as error:
        raise TpuprepError(
            f"Cloud Storage keeps failing for {path} ({error}). Repeat the command; finished shards are kept."
        ) from None


def stat(path: str) -> Entry | None:
    bucket, name = _split(path)
    with _explained(path):
        blob = bucket.get_blob(name, retry=RETRY) if name else None
    return None if blob is None else Entry(path, blob.size, blob.generation)


def _listing(folder: str, deep: bool, most: int | None = None) -> tuple[Any, str]:
    bucket, name = _split(folder)
    prefix = f"{name}/" if name else ""
    delimiter = None if deep else "/"
    return _client().list_blobs(bucket, prefix=prefix, delimiter=delimiter, max_results=most, retry=RETRY), prefix


def is_folder(path: str) -> bool:
    with contextlib.suppress(FileNotFoundError), _explained(path):
        return any(True for _ in _listing(path, True, 1)[0])
    return False


def children(folder: str, most: int | None) -> tuple[list[str], list[str]]:
    blobs, prefix = _listing(folder, False, most)
    with _explained(folder):
        files = [blob.name.removeprefix(prefix) for blob in blobs]
    return sorted(name.removeprefix(prefix).rstrip("/") for name in blobs.prefixes), sorted(filter(None, files))


def walk(folder: str, deep: bool) -> Iterator[Entry]:
    blobs, prefix = _listing(folder, deep)
    with _explained(folder):
        for blob in blobs:
            if not blob.name.endswith("/"):
                yield Entry(f"{folder}/{blob.name.removeprefix(prefix)}", blob.size, blob.generation)


def read(path: str, offset: int = 0, length: int | None = None) -> bytes:
    if length == 0:
        return b""
    span = {"start": offset, "end": None if length is None else offset + length - 1} if offset or length else {}
    with _explained(path):
        try:
            return _blob(path).download_as_bytes(raw_download=True, retry=RETRY, **span)
        except exceptions.RequestRangeNotSatisfiable:
            return b""


class _RangedFile(io.RawIOBase):
    """Remembers a failed request, since a decoder that reads through it would report a corrupt file instead."""

    def __init__(self, path: str, size: int) -> None:
        self._path, self._size, self._place = path, size, 0
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def readinto(self, buffer: Any) -> int:
        try:
            content = read(self._path, self._place, max(min(len(buffer), self._size - self._place), 0))
        except Exception as error:
            self.failure = error
            raise
        buffer[: len(content)] = content
        self._place += len(content)
        return len(content)


@contextlib.contextmanager
def reading(path: str, size: int | None) -> Iterator[BinaryIO]:
    if size is None:
        size = entry.size if (entry := stat(path)) else 0
    if size <= _WHOLE_FILE:
        yield io.BytesIO(read(path))
        return
    file = _RangedFile(path, size)
    try:
        yield cast(BinaryIO, io.BufferedReader(file, _READ_AHEAD))
    finally:
        if file.failure:
            raise file.failure


@contextlib.contextmanager
def creating(path: str) -> Iterator[BinaryIO]:
    with tempfile.SpooledTemporaryFile(_WHOLE_FILE) as file:
        yield cast(BinaryIO, file)
        with _explained(path):
            _blob(path).upload_from_file(file, size=file.tell(), rewind=True, retry=RETRY)


def move(source: str, target: str) -> None:
    old, new, token = _blob(source), _blob(target), None
    with _explained(source):
        while token := new.rewrite(old, token, retry=RETRY)[0]:
            pass
    remove(source)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError), _explained(path):
        _blob(path).delete(retry=RETRY)
