"""The output folder: what may be in it, who may write to it, and whether its dataset is whole."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

import google_crc32c

from beam_pipeline.files import storage
from beam_pipeline.files.manifests import read_manifest
from tpuprep.errors import TpuprepError
from tpuprep.manifest import MANIFEST, STAGING, Manifest
from tpuprep.manifest_types import File

_HARMLESS = (STAGING, ".DS_Store", "lost+found")


def listed_files(manifest: Manifest) -> list[File]:
    """Every file that a dataset's manifest owns, but for itself."""
    files = [shard for split in manifest["splits"].values() for shard in split["shards"]] + manifest["files"]
    for file in files:
        if file["path"].startswith("/") or ".." in file["path"].split("/"):
            raise TpuprepError(f"{MANIFEST} is damaged: {file['path']} lies outside its folder. Restore it.")
    return files


def checksum(path: str) -> str:
    """A file's CRC-32C, which Cloud Storage also keeps for its objects."""
    value = 0
    with storage.reading(path) as file:
        while content := file.read(1 << 22):
            value = google_crc32c.extend(value, content)
    return f"{value:08x}"


def checksum_of(content: bytes) -> str:
    return f"{google_crc32c.value(content):08x}"


def write_listed(folder: str, path: str, content: bytes) -> File:
    """Writes a file, and gives its entry for the manifest."""
    storage.write(f"{folder}/{path}", content)
    return {"path": path, "bytes": len(content), "crc32c": checksum_of(content)}


def file_entry(folder: str, path: str) -> File:
    """How `dataset.json` lists a file."""
    entry = storage.stat(f"{folder}/{path}")
    assert entry is not None
    return {"path": path, "bytes": entry.size, "crc32c": checksum(entry.path)}


def damage(directory: str, file: File, thorough: bool) -> str | None:
    """What is wrong with a listed file, if anything. Only a `thorough` look reads it."""
    path = f"{directory}/{file['path']}"
    if (entry := storage.stat(path)) is None:
        return f"{path} is missing"
    if entry.size != file["bytes"]:
        return f"{path} has {entry.size:,} bytes instead of {file['bytes']:,}"
    if thorough and checksum(path) != file["crc32c"]:
        return f"{path} does not match its checksum"
    return None


def existing_dataset(directory: str) -> Manifest | None:
    """The dataset that is there. A folder that holds anything else instead is refused."""
    if storage.stat(directory):
        raise TpuprepError(f"--output {directory} is a file. Give a new or empty folder.")
    if manifest := read_manifest(directory):
        return manifest
    folders, files = storage.children(directory, 100)
    if others := [name for name in folders + files if name not in _HARMLESS]:
        raise TpuprepError(
            f"{directory} holds something other than a tpuprep dataset ({', '.join(others[:3])}), "
            "which not even --overwrite replaces. Give --output a new or empty folder."
        )
    return None


@contextlib.contextmanager
def locked(directory: str) -> Iterator[None]:
    """Keeps other local runs out. The lock is on the folder itself, and goes with the process however it ends."""
    if storage.is_remote(directory) or os.path.isfile(directory):
        yield
        return
    new = not os.path.exists(directory)
    try:
        os.makedirs(directory, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY)
    except OSError as error:
        raise TpuprepError(f"Cannot make --output {directory}: {error.strerror}. Choose another folder.") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            new = False
            raise TpuprepError(
                f"Another run is writing to {directory}. Wait for it, or use another --output."
            ) from None
        except OSError:
            pass  # Some network and FUSE file systems have no locks.
        yield
    finally:
        if new:
            with contextlib.suppress(OSError):
                os.rmdir(directory)  # Only if the run failed before it wrote anything.
        os.close(descriptor)
