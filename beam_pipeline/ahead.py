"""A second thread for a worker, so that its core has work while the first waits for a file or for the GIL."""

import concurrent.futures
from collections.abc import Iterator
from typing import TypeVar

T = TypeVar("T")


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes the next item while this one is used. No item may be None, and Beam's counters miss that thread."""
    with concurrent.futures.ThreadPoolExecutor(1) as maker:
        coming = maker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = maker.submit(next, items, None)
            yield item
