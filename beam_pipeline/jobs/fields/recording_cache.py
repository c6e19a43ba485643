"""Keeping a recording's seek points and its digest, so that it is read once, and not once for each of its segments."""

import collections
import contextlib
import hashlib
import threading
from collections.abc import Callable
from typing import BinaryIO

import numpy as np
import xxhash

from beam_pipeline.files import storage
from tpuprep.audio.decoder import SeekPointCache

_RECORDINGS_IN_MEMORY = 64
_DIGESTED_AT_ONCE = 1 << 20
_in_memory: collections.OrderedDict[tuple[str | None, str], np.ndarray] = collections.OrderedDict()
_LOCK = threading.Lock()


def cache_of(recording: storage.Entry, track: int | None, folder: str | None) -> SeekPointCache:
    """`folder` is where the workers of this run leave them for each other."""

    def cached(make: Callable[[], np.ndarray]) -> np.ndarray:
        # Two decoders may try the same recording, and each has points of its own kind, as the digest has.
        name = hashlib.sha256(repr((*recording, track, make.__name__)).encode()).hexdigest()[:32]
        with _LOCK:
            points = _in_memory.get((folder, name))
        if points is None:
            points = _shared(f"{folder}/{name}", make) if folder else make()
            with _LOCK:
                _in_memory[folder, name] = points
                if len(_in_memory) > _RECORDINGS_IN_MEMORY:
                    _in_memory.popitem(last=False)
        return points

    return cached


def digest_of_file(file: BinaryIO, entry: storage.Entry, folder: str | None, has_segments: bool) -> int:
    def digest() -> np.ndarray:
        total = xxhash.xxh3_64()
        file.seek(0)
        while content := file.read(min(entry.size + 1, _DIGESTED_AT_ONCE)):
            total.update(content)
        return np.array([total.intdigest()], np.uint64).view(np.int64)

    found = cache_of(entry, None, folder)(digest) if has_segments else digest()
    return int(found.view(np.uint64)[0])


def _shared(path: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    with contextlib.suppress(FileNotFoundError):
        return np.frombuffer(storage.read(path), "<i8")
    points = make()
    storage.write(path, points.astype("<i8").tobytes())
    return points
