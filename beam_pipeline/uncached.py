"""Local files that are written past the page cache, where the system allows it (O_DIRECT).

Shards are not read again. Gigabytes of them would push the corpus out of the cache, and the kernel would clear
and fill a page for every 4 KB.
"""

import collections
import concurrent.futures
import errno
import fcntl
import io
import os
from typing import Any, Self

import numpy as np

from tpuprep.memory import aligned

BLOCK_BYTES = 4 << 20
_BLOCKS_IN_FLIGHT = 4
_ALIGNMENT = 4096
_DIRECT = getattr(os, "O_DIRECT", 0)


class UncachedFile:
    """A thread writes whole blocks, so an error may surface in a later `write`, or at the end of the `with`."""

    def __init__(self, path: str, mode: str) -> None:
        self._file = io.FileIO(path, mode)
        self._flag = _DIRECT
        self._thread = concurrent.futures.ThreadPoolExecutor(1)
        self._sent: collections.deque[concurrent.futures.Future[None]] = collections.deque()
        self._block, self._filled = _new_block(), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._file, self._thread:
            self._flag = 0  # No work overlaps with these last blocks, and the cache takes them sooner.
            if failure is None:
                self._wait(0)
                self._store(self._block[: self._filled])

    def write(self, content: Any) -> None:
        rest = np.frombuffer(content, np.uint8)
        while count := min(len(rest), BLOCK_BYTES - self._filled):
            self._block[self._filled : self._filled + count] = rest[:count]
            self._filled, rest = self._filled + count, rest[count:]
            if self._filled == BLOCK_BYTES:
                self._sent.append(self._thread.submit(self._store, self._block))
                self._block, self._filled = _new_block(), 0
                self._wait(_BLOCKS_IN_FLIGHT)

    def _wait(self, left: int) -> None:
        while len(self._sent) > left:
            self._sent.popleft().result()

    def _store(self, content: np.ndarray) -> None:
        while len(content):
            flag = self._flag  # The other thread may clear it at any time.
            try:
                fcntl.fcntl(self._file, fcntl.F_SETFL, flag)
                content = content[os.write(self._file.fileno(), content.data) :]
            except OSError as error:
                if error.errno != errno.EINVAL or not flag:
                    raise
                self._flag = 0  # The file system refuses the flag, or wants another alignment.


def _new_block() -> np.ndarray:
    return aligned(BLOCK_BYTES, _ALIGNMENT)
