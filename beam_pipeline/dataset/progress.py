"""Progress through files, for a runner that gives its counters only once a job has ended.

A note holds what one worker has done since its last note. The launcher adds each up once and removes it, so no count
outlives its job.
"""

import collections
import contextlib
import json
import threading
import time
import uuid

from beam_pipeline.files import storage

_SECONDS_BETWEEN_NOTES = 2
_unwritten = collections.defaultdict[str, collections.Counter[str]](collections.Counter)  # By the folder of notes.
_last_written = [0.0]
_LOCK = threading.Lock()


def note(folder: str, stage: str, count: int) -> None:
    """Counts some work of this process. It is written at once, unless a note has just been."""
    with _LOCK:
        _unwritten[folder][stage] += count
    if time.monotonic() >= _last_written[0] + _SECONDS_BETWEEN_NOTES:
        flush()


def flush() -> None:
    """Writes what has been held back. A worker does this whenever it ends a bundle, since it may get no other."""
    with _LOCK:
        while _unwritten:
            folder, counts = _unwritten.popitem()
            storage.write(f"{folder}/{uuid.uuid4().hex}", json.dumps(counts).encode())
            _last_written[0] = time.monotonic()


def collect(folder: str) -> collections.Counter[str]:
    """What all the workers have noted since the last call."""

    def take(path: str) -> collections.Counter[str]:
        with contextlib.suppress(FileNotFoundError):  # The commit has cleared it.
            counts = json.loads(storage.read(path))
            storage.remove(path)
            return collections.Counter(counts)
        return collections.Counter()

    paths = [path for path in storage.names_below(folder) if not path.endswith(".partial")]
    return sum(storage.each(take, paths, storage.is_remote(folder)), collections.Counter())
