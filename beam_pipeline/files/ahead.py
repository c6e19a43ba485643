"""Working in batches and ahead, so that a worker's core has work while it waits for a file or for the GIL.

A worker with a spare core or remote audio has two batches in the making while it writes a third. With neither, it is
faster without more threads, and only asks the disk to start on the next batch's clips.
Beam's counters miss what is counted in these threads.
"""

import collections
import concurrent.futures
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from beam_pipeline.settings.machine import allowed_cores

T = TypeVar("T")
R = TypeVar("R")
AT_ONCE = 2


_cores_are_taken = threading.Event()


def stay_on_one_thread() -> None:
    """For a worker's process on a machine whose other cores each have a worker of their own."""
    _cores_are_taken.set()


def _helps(remote: bool) -> bool:
    return remote or (len(allowed_cores()) > 1 and not _cores_are_taken.is_set())


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, size)):
        yield batch


def announced(items: Iterable[T], announce: Callable[[T], None]) -> Iterator[T]:
    """The items, each announced while the one before it is still to be used. That takes no thread."""
    waiting: list[T] = []
    for item in items:
        announce(item)
        yield from waiting
        waiting = [item]
    yield from waiting


def one_ahead(items: Iterator[T], remote: bool) -> Iterator[T]:
    """Makes the next item while this one is used, if that helps. No item may be None."""
    if not _helps(remote):
        yield from items
        return
    with concurrent.futures.ThreadPoolExecutor(1) as maker:
        coming = maker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = maker.submit(next, items, None)
            yield item


def mapped_ahead(function: Callable[[T], R], items: Iterable[T], remote: bool) -> Iterator[R]:
    """`map`, with the next `AT_ONCE` results in the making while one is used, if that helps."""
    if not _helps(remote):
        yield from map(function, items)
        return
    with concurrent.futures.ThreadPoolExecutor(AT_ONCE) as makers:
        coming: collections.deque[concurrent.futures.Future[R]] = collections.deque()
        for item in items:
            coming.append(makers.submit(function, item))
            if len(coming) > AT_ONCE:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
