"""Objects on gs://, for the pipeline and for the loader.

Beam's FileSystems makes a new client for every call, reads names as patterns and cannot list one level of a bucket.
An object that is stored with `Content-Encoding: gzip`, as `gcloud storage cp --gzip-local` leaves it, has the size and
the content that it had before.
"""

import collections
import concurrent.futures
import contextlib
import functools
import gzip
import io
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, BinaryIO, cast

import google.auth.exceptions
from google.api_core import exceptions
from google.cloud.storage import Client
from google.cloud.storage.retry import DEFAULT_RETRY

from tpuprep.entry import Entry
from tpuprep.errors import TpuprepError, size_text

# The client's own rule for what passes (408, 429, 5xx, broken connections), applied to every request:
# each of ours is safe to repeat.
RETRY = DEFAULT_RETRY.with_delay(initial=0.1, maximum=30).with_timeout(600)
_WHOLE_FILE = 4 << 20
_FIRST_REQUEST, _LARGEST_REQUEST = 256 << 10, 32 << 20
_STRETCHES_KEPT = 3
_CONNECTIONS = 128  # A worker has 16 requests under way for each of its batches, and a runner may give it many threads.
_FOLDER_MARK = "_$folder$"  # Hadoop's.
_NO_MOVE = (exceptions.BadRequest, exceptions.MethodNotAllowed, exceptions.MethodNotImplemented)
_SIGN_IN = "Sign in with `gcloud auth application-default login`"
_LEAST_UNPACKED_LIMIT, _MOST_RATIO = 1_000_000_000, 100  # As for an archive.

_cannot_move: set[str] = set()


def _default_client() -> Any:
    try:
        return Client(project=None)
    except google.auth.exceptions.DefaultCredentialsError:  # A public bucket needs none.
        return Client.create_anonymous_client()


_make_client: list[Callable[[], Any]] = [_default_client]


def sign_in_with(make_client: Callable[[], Any] = _default_client) -> None:
    """From now on, this process takes its client from this function."""
    _make_client[0] = make_client
    _client.cache_clear()


@functools.cache
def _client() -> Any:
    # An emulator wants no credentials, and looking for some that are not there takes half a minute.
    client = Client.create_anonymous_client() if is_emulated() else _make_client[0]()
    for adapter in client._http.adapters.values():  # The client has no option for this.
        adapter.init_poolmanager(len(client._http.adapters), _CONNECTIONS)
    return client


def is_emulated() -> bool:
    return "STORAGE_EMULATOR_HOST" in os.environ


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_client.cache_clear)  # Two processes must not share a connection.


def _split(path: str) -> tuple[Any, str]:
    bucket, _, name = path.removeprefix("gs://").partition("/")
    return _client().bucket(bucket), name


def _blob(path: str) -> Any:
    bucket, name = _split(path)
    return bucket.blob(name)


def expired_credentials(wanted: str, error: Exception) -> TpuprepError:
    cause = str(error.args[0] if error.args else error)[:200]
    return TpuprepError(
        f"Google's credentials for {wanted} have expired or cannot be renewed ({cause}). {_SIGN_IN}, and repeat the "
        "command."
    )


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except exceptions.NotFound:
        raise FileNotFoundError(2, "No such object or bucket", path) from None
    except (exceptions.Forbidden, exceptions.Unauthorized) as error:
        raise TpuprepError(
            f"Access to {path} was refused ({error.code}). {_SIGN_IN}, and check that the account has "
            "roles/storage.objectViewer on the bucket or, to write there, roles/storage.objectUser."
        ) from None
    except google.auth.exceptions.GoogleAuthError as error:
        raise expired_credentials(path, error) from None
    except (exceptions.RetryError, exceptions.GoogleAPICallError) as error:
        raise TpuprepError(
            f"Cloud Storage keeps failing for {path} ({error}). Repeat the command; finished shards are kept."
        ) from None


def check_bucket(path: str) -> None:
    """Beam reads a bucket's own settings before it stages a file there, and retries a refusal for hours."""
    bucket = _split(path)[0]
    with _explained(path):
        try:
            bucket.reload(retry=RETRY)
        except exceptions.NotFound:
            raise TpuprepError(f"The bucket of {path} does not exist. Create it, or name another.") from None
        except exceptions.Forbidden:
            raise TpuprepError(
                f"Beam needs storage.buckets.get on gs://{bucket.name}, and this account lacks it. "
                "Give the account roles/storage.legacyBucketReader on that bucket."
            ) from None


def _is_placeholder(blob: Any) -> bool:
    """Whether it is an object that some tool has made to stand for a folder."""
    if blob.name.endswith("/"):
        return True
    return not blob.size and (blob.name.endswith(_FOLDER_MARK) or is_folder(f"gs://{blob.bucket.name}/{blob.name}"))


def _entry(blob: Any) -> Entry:
    path, size = f"gs://{blob.bucket.name}/{blob.name}", blob.size
    if _is_transcoded(blob) and size <= _WHOLE_FILE:  # It is under 4 GiB unpacked, so gzip's last four bytes say.
        size = int.from_bytes(_stored_bytes(path, max(size - 4, 0), 4)[0], "little")
    elif _is_transcoded(blob):
        size = os.fstat(_unpacked(Entry(path, size, blob.generation)).fileno()).st_size
    return Entry(path, size, blob.generation)


def _is_transcoded(blob: Any) -> bool:
    return blob.content_encoding == "gzip"


def stat(path: str) -> Entry | None:
    bucket, name = _split(path)
    with _explained(path):
        blob = bucket.get_blob(name, retry=RETRY) if name else None
    return None if blob is None or _is_placeholder(blob) else _entry(blob)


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
        files = [blob.name.removeprefix(prefix) for blob in blobs if not _is_placeholder(blob)]
    return sorted(name.removeprefix(prefix).rstrip("/") for name in blobs.prefixes), sorted(files)


def walk(folder: str, deep: bool) -> Iterator[Entry]:
    with _explained(folder), concurrent.futures.ThreadPoolExecutor(16) as threads:
        for page in _listing(folder, deep)[0].pages:
            blobs = [blob for blob in page if not _is_placeholder(blob)]
            yield from threads.map(_entry, blobs) if any(map(_is_transcoded, blobs)) else map(_entry, blobs)


def objects_below(folder: str, most: int | None = None) -> list[str]:
    """Placeholders included, the folder's own too."""
    blobs, prefix = _listing(folder, True, most)
    with _explained(folder):
        return [f"{folder}/{blob.name.removeprefix(prefix)}" for blob in blobs]


def read(path: str, offset: int = 0, length: int | None = None) -> bytes:
    if length == 0:
        return b""
    content, may_be_transcoded = _stored_bytes(path, offset, length)
    if not may_be_transcoded:
        return content
    with _explained(path):
        (blob := _blob(path)).reload(retry=RETRY)
    if not _is_transcoded(blob):
        return content
    copy = _unpacked(Entry(path, blob.size, blob.generation))
    return os.pread(copy.fileno(), os.fstat(copy.fileno()).st_size if length is None else length, offset)


def _stored_bytes(path: str, offset: int, length: int | None) -> tuple[bytes, bool]:
    """Also whether they may be compressed. The answer to a request past their end does not tell."""
    span = {"start": offset, "end": None if length is None else offset + length - 1} if offset or length else {}
    with _explained(path):
        try:
            content = (blob := _blob(path)).download_as_bytes(raw_download=True, retry=RETRY, **span)
        except exceptions.RequestRangeNotSatisfiable:
            return b"", True
    return content, _is_transcoded(blob)


@functools.lru_cache(maxsize=8)
def _unpacked(stored: Entry) -> IO[bytes]:
    """A copy that is kept for a while, since a gzip stream has no way in but its start."""
    packed = _RangedFile(lambda offset, length: _stored_bytes(stored.path, offset, length)[0], stored.size)
    copy, limit = tempfile.TemporaryFile(), max(_LEAST_UNPACKED_LIMIT, _MOST_RATIO * stored.size)  # noqa: SIM115
    try:
        with gzip.GzipFile(fileobj=io.BufferedReader(packed)) as content:
            while copy.write(content.read(_WHOLE_FILE)):
                if copy.tell() > limit:
                    raise EOFError(f"it passes the limit of {size_text(limit)}")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        copy.close()
        raise TpuprepError(
            f"{stored.path} is stored with Content-Encoding: gzip, and cannot be unpacked ({error}). "
            "Upload it again without."
        ) from None
    copy.flush()
    return copy


class _RangedFile(io.RawIOBase):
    """It keeps the last stretches that it fetched, since decoders seek back and forth, and asks for more at a time for
    as long as reading goes on in order.

    It remembers a failed request, since a decoder that reads through it would report a corrupt file instead.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._place = fetch, size, 0
        self._stretches: collections.deque[tuple[int, bytes]] = collections.deque(maxlen=_STRETCHES_KEPT)
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def readinto(self, buffer: Any) -> int:
        if not 0 <= self._place < self._size:
            return 0
        held = (stretch for stretch in self._stretches if 0 <= self._place - stretch[0] < len(stretch[1]))
        start, stretch = next(held, None) or self._fetch(len(buffer))
        content = memoryview(stretch)[self._place - start :][: len(buffer)]
        buffer[: len(content)] = content
        self._place += len(content)
        return len(content)

    def _fetch(self, wanted: int) -> tuple[int, bytes]:
        before = [stretch for stretch in self._stretches if stretch[0] + len(stretch[1]) == self._place]
        length = max(wanted, min(4 * len(before[0][1]), _LARGEST_REQUEST) if before else _FIRST_REQUEST)
        if before and before[0][0]:  # It has been read to its end. The file's start stays, for its header.
            self._stretches.remove(before[0])
        try:
            self._stretches.append((self._place, self._read(self._place, min(length, self._size - self._place))))
        except Exception as error:
            self.failure = error
            raise
        return self._stretches[-1]


@contextlib.contextmanager
def reading(path: str, size: int | None) -> Iterator[BinaryIO]:
    if size is None:
        size = entry.size if (entry := stat(path)) else 0
    if size <= _WHOLE_FILE:
        yield io.BytesIO(read(path))
        return
    file = _RangedFile(functools.partial(read, path), size)
    try:
        yield cast(BinaryIO, io.BufferedReader(file))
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
    """A copy would be billed twice where soft delete is on, so that is only for a bucket that cannot move."""
    old, new, token = _blob(source), _blob(target), None
    with _explained(source):
        if old.bucket.name not in _cannot_move:
            try:
                old.bucket.move_blob(old, new.name, retry=RETRY)
                return
            except _NO_MOVE:
                _cannot_move.add(old.bucket.name)
        while token := new.rewrite(old, token, retry=RETRY)[0]:
            pass
    remove(source)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError), _explained(path):
        _blob(path).delete(retry=RETRY)
