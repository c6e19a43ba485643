"""Reading a dataset's files, local or on gs://. Only a path that nothing else can open needs TensorFlow."""

import contextlib
import os
from typing import Any, BinaryIO

from tpuprep.errors import TpuprepError
from tpuprep.installed import is_installed


def is_remote(path: str) -> bool:
    return "://" in path


def exists(path: str) -> bool:
    """Whether it is a file, or a folder that holds one."""
    if gcs := _cloud_storage(path):
        return bool(gcs.stat(path) or gcs.is_folder(path))
    return _gfile(path).exists(path) if is_remote(path) else os.path.exists(path)


def files_below(folder: str) -> list[str]:
    """The paths of all the files in a folder, at any depth, in sorted order."""
    if gcs := _cloud_storage(folder):
        return sorted(entry.path for entry in gcs.walk(folder, deep=True))
    walk = _gfile(folder).walk(folder) if is_remote(folder) else os.walk(folder, followlinks=True)
    return sorted(os.path.join(parent, name) for parent, _, names in walk for name in names)


def read(path: str, offset: int = 0, length: int | None = None) -> bytes:
    """The whole file, or `length` bytes from `offset`, which is one request. It is shorter if the file is."""
    if gcs := _cloud_storage(path):
        return gcs.read(path, offset, length)
    with reading(path) as file:
        file.seek(offset)
        return file.read(-1 if length is None else length)


def reading(path: str) -> contextlib.AbstractContextManager[BinaryIO]:
    if gcs := _cloud_storage(path):
        return gcs.reading(path, None)
    if not is_remote(path):
        return open(path, "rb")
    if not _gfile(path).exists(path):
        raise FileNotFoundError(2, "No such file", path)
    return _gfile(path).GFile(path, "rb")


def _cloud_storage(path: str) -> Any:
    """The module for gs://, if the path is there and Google's client is installed."""
    if not (path.startswith("gs://") and is_installed("google.cloud.storage")):
        return None
    from tpuprep import gcs

    return gcs


def _gfile(path: str) -> Any:
    if not is_installed("tensorflow"):
        raise TpuprepError(f"Nothing that is installed can read {path}. Run: pip install google-cloud-storage")
    import tensorflow as tf

    return tf.io.gfile
