"""Files, local or on gs://. A path is always a name, never a pattern. It may name a slice of a file."""

import concurrent.futures
import contextlib
import io
import os
import shutil
import stat as modes
import threading
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from beam_pipeline.files import slices
from tpuprep.entry import Entry as Entry
from tpuprep.errors import TpuprepError, UsageError

T = TypeVar("T")
R = TypeVar("R")
_REQUESTS_AT_ONCE = 16
_LISTED_AT_ONCE = 1000
_SLICE_IN_MEMORY = 4 << 20
_LISTING = threading.Lock()  # Two threads that hand each other the GIL at every file are slower than one.


def is_remote(path: str) -> bool:
    return path.startswith("gs://")


def absolute(path: str) -> str:
    if is_remote(path):
        return path.rstrip("/")
    if "://" in path:
        raise UsageError(f"{path} is neither local nor on gs://. Copy it to one of the two.")
    return os.path.abspath(os.path.expanduser(path))


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def explained(error: OSError) -> str:
    return (
        f"{error.filename or 'A file'}: {error.strerror}. Mend that and repeat the command; finished shards are kept."
    )


def _gcs() -> Any:
    from tpuprep import gcs  # Imports Google's client, which a local listing has no need of.

    return gcs


def stat(path: str) -> Entry | None:
    """The file, or None if there is none."""
    if slices.parse(path):
        return stat_each([path])[path]
    if is_remote(path):
        return _gcs().stat(path)
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except OSError as error:
        if error.errno in (36, 40):  # A name too long, or a loop of links.
            return None
        raise
    return Entry(path, found.st_size, found.st_mtime_ns) if modes.S_ISREG(found.st_mode) else None


def stat_each(paths: Collection[str]) -> dict[str, Entry | None]:
    """A file is asked about once, however many slices of it there are. They have its version."""
    parts = {path: slices.parse(path) for path in paths}
    files = list({part.container if part else path for path, part in parts.items()})
    found = dict(zip(files, each(stat, files, any(map(is_remote, files))), strict=True))
    return {
        path: (whole := found[part.container]) and Entry(path, part.size, whole.version) if part else found[path]
        for path, part in parts.items()
    }


def is_folder(path: str) -> bool:
    return _gcs().is_folder(path) if is_remote(path) else os.path.isdir(path)


def children(folder: str, most: int | None = None) -> tuple[list[str], list[str]]:
    """The names of the folders and the files in a folder, sorted. `most` stops a long remote listing early."""
    if is_remote(folder):
        return _gcs().children(folder, most)
    folders: list[str] = []
    files: list[str] = []
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                files.append(entry.name)
            elif not (entry.is_symlink() and _leads_back(entry.path)):
                folders.append(entry.name)
    return sorted(folders), sorted(files)


def _leads_back(link: str) -> bool:
    """Whether a link is to a folder that it lies in, by any of the links on the way to it."""
    target = Path(link).resolve()
    return any(above.resolve().is_relative_to(target) for above in Path(link).parents)


def walk(folder: str, deep: bool = True) -> Iterator[Entry]:
    """The files in a folder and, if `deep`, below it. A broken link is a file of size -1."""
    if is_remote(folder):
        yield from _gcs().walk(folder, deep)
        return
    folders, files = children(folder)
    for first in range(0, len(files), _LISTED_AT_ONCE):
        with _LISTING:
            paths = [f"{folder}/{name}" for name in files[first : first + _LISTED_AT_ONCE]]
            entries = [stat(path) or Entry(path, -1, 0) for path in paths]
        yield from entries
    if deep:
        for name in folders:
            yield from walk(f"{folder}/{name}")


def names_below(folder: str, deep: bool = True) -> Iterator[str]:
    """The paths that `walk` gives, without asking for each local file's size."""
    if is_remote(folder):
        yield from (entry.path for entry in walk(folder, deep))
        return
    folders, files = children(folder)
    yield from (f"{folder}/{name}" for name in files)
    if deep:
        for name in folders:
            yield from names_below(f"{folder}/{name}")


def reading(path: str, size: int | None = None) -> contextlib.AbstractContextManager[BinaryIO]:
    """A seekable file. Giving its `size` saves a request."""
    if part := slices.parse(path):
        return io.BytesIO(read(*part)) if part.size <= _SLICE_IN_MEMORY else _reading_slice(part)
    return _gcs().reading(path, size) if is_remote(path) else cast(BinaryIO, io.FileIO(path))


@contextlib.contextmanager
def _reading_slice(part: slices.Slice) -> Iterator[BinaryIO]:
    with reading(part.container) as container:
        yield cast(BinaryIO, io.BufferedReader(slices.SliceFile(container, part)))


def read(path: str, offset: int = 0, length: int | None = None) -> bytes:
    if is_remote(path):
        return _gcs().read(path, offset, length)
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(length)


@contextlib.contextmanager
def creating(path: str) -> Iterator[BinaryIO]:
    """A new file, which appears whole or not at all."""
    if is_remote(path):
        with _gcs().creating(path) as file:
            yield file
        return
    os.makedirs(parent_of(path), exist_ok=True)
    partial = f"{parent_of(path)}/.{uuid.uuid4().hex}.partial"
    try:
        with open(partial, "wb") as file:
            yield file
        os.replace(partial, path)
    except BaseException as error:
        remove(partial)
        if isinstance(error, OSError) and error.errno in (27, 28, 122):  # Too large, no space, over quota.
            raise TpuprepError(
                f"Cannot write {path}: {error.strerror}. Free some space and repeat the command; "
                "finished shards are kept."
            ) from None
        raise


def prefetch(paths: Iterable[str], length: int) -> None:
    """Has the disk fetch the starts of these local files all at once, where reading would wait for each in turn."""
    if hasattr(os, "posix_fadvise"):
        for path in paths:
            file, offset, size = slices.parse(path) or (path, 0, length)
            try:
                descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
                try:
                    os.posix_fadvise(descriptor, offset, min(size, length), os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(descriptor)
            except OSError:
                pass  # The reader will say what is wrong.


def release(file: BinaryIO) -> None:
    """Has the disk start on what has been written to a local file, and frees the cache of what it has finished.

    Otherwise a large dataset keeps claiming new memory, which is slow, and pushes the corpus out of the cache.
    """
    if isinstance(file, io.BufferedWriter) and isinstance(file.raw, io.FileIO) and hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write(path: str, content: bytes) -> None:
    with creating(path) as file:
        file.write(content)


def copy(source: str, target: str) -> None:
    with reading(source) as old, creating(target) as new:
        shutil.copyfileobj(old, new, 1 << 22)


def move(source: str, target: str) -> None:
    """Moves a file within one file system, replacing any at `target`."""
    if is_remote(source):
        _gcs().move(source, target)
    else:
        os.makedirs(parent_of(target), exist_ok=True)
        os.replace(source, target)


def remove(path: str) -> None:
    if is_remote(path):
        _gcs().remove(path)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def remove_if_empty(folder: str) -> None:
    if not is_remote(folder):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
    elif _gcs().objects_below(folder, 2) == [f"{folder}/"]:  # TensorFlow makes such placeholders.
        remove(f"{folder}/")


def remove_tree(folder: str) -> None:
    if is_remote(folder):
        each(remove, _gcs().objects_below(folder), remote=True)
    else:
        shutil.rmtree(folder, ignore_errors=True)


def each(function: Callable[[T], R], items: Iterable[T], remote: bool) -> list[R]:
    """`function` over the items, in order: many at once where each would wait for a reply."""
    if not remote:
        return [function(item) for item in items]
    with concurrent.futures.ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, items))
