"""Keeping a compressed recording's seek points, so that it is decoded once and not once for each of its segments."""

import collections
import contextlib
import hashlib
import threading
from collections.abc import Callable

import numpy as np

from beam_pipeline.files import storage
from tpuprep.audio.decoder import SeekPointCache

_RECORDINGS_IN_MEMORY = 64
_in_memory: collections.OrderedDict[tuple[str | None, storage.Entry], np.ndarray] = collections.OrderedDict()
_LOCK = threading.Lock()


def seek_points_of(recording: storage.Entry, folder: str | None) -> SeekPointCache:
    """`folder` is where the workers of this run leave them for each other."""

    def cached(make: Callable[[], np.ndarray]) -> np.ndarray:
        with _LOCK:
            points = _in_memory.get((folder, recording))
        if points is None:
            points = _shared(recording, folder, make) if folder else make()
            with _LOCK:
                _in_memory[folder, recording] = points
                if len(_in_memory) > _RECORDINGS_IN_MEMORY:
                    _in_memory.popitem(last=False)
        return points

    return cached


def _shared(recording: storage.Entry, folder: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    path = f"{folder}/{hashlib.sha256(repr(tuple(recording)).encode()).hexdigest()[:32]}"
    with contextlib.suppress(FileNotFoundError):
        return np.frombuffer(storage.read(path), "<i8").reshape(-1, 2)
    points = make()
    storage.write(path, points.astype("<i8").tobytes())
    return points
