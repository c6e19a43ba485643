"""Settings of the whole process, which suit the command and would not suit a library."""

import concurrent.futures
import contextlib
import ctypes
import gc
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from beam_pipeline.files.ahead import AT_ONCE, stay_on_one_thread
from beam_pipeline.settings import Settings
from beam_pipeline.settings.machine import CAN_FORK, allowed_cores, cores
from beam_pipeline.settings.text import TextSettings

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8
# Beam and TensorFlow import these wherever they are installed, for features that a pipeline of ours never uses.
_OPTIONAL_LIBRARIES = ("jax", "scipy", "bson", "google.cloud.bigquery", "google.cloud.pubsub")


def prepare_imports() -> None:
    """What Arrow and NumPy read as they are imported, which Beam does as soon as one of its options is given."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # So that the limits in `tune` hold for Arrow too.
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")  # No thread may be running at the fork.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def prepare_models() -> None:
    """For the processes that run a model. A layer's large buffers are then reused, and not mapped anew each time."""
    os.environ.setdefault("MALLOC_MMAP_MAX_", "0")
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(512 << 20))


def may_fork(beam_args: Sequence[str]) -> bool:
    return CAN_FORK and not any(argument.startswith("--direct_running_mode") for argument in beam_args)


def tune(workers: int | None, fork: bool) -> None:
    """Before TensorFlow is imported. Each worker has a core, so an op has no use for threads of its own."""
    workers = workers or cores()
    here = 1 if fork else workers  # The workers in one process.
    batches = 1 if fork and workers >= len(allowed_cores()) else AT_ONCE * here
    if batches == 1:
        stay_on_one_thread()
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(batches))
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")  # As tf.Transform sets it, but before Keras 3 is imported too.
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
    with contextlib.suppress(OSError, AttributeError):  # glibc only.
        # By default every batch's buffers are mapped, faulted in page by page, and unmapped again.
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_TOP_PAD, 64 << 20)
        # With an arena for each thread, what one frees is of no use to the next; with one in all, they queue for it.
        mallopt(_M_ARENA_MAX, here)


@contextlib.contextmanager
def starting(
    is_ours: bool, workers: int | None, beam_args: Sequence[str], settings: Settings | None = None
) -> Iterator[bool]:
    """Import the pipeline within it. It gives whether workers may be forked, and leaves a caller's process as it is."""
    if not is_ours:
        yield False
        return
    fork = may_fork(beam_args)
    tune(workers, fork)
    with importing(settings):
        yield fork


@contextlib.contextmanager
def importing(settings: Settings | None) -> Iterator[None]:
    """Imports make millions of objects that live for good; collecting among them is a fifth of start-up.

    They also leave a core idle, which loads the language identifier. Forked workers then share it.
    """
    gc.disable()
    try:
        with _without(_OPTIONAL_LIBRARIES), concurrent.futures.ThreadPoolExecutor(1) as spare:
            if isinstance(settings, TextSettings) and settings.findings:
                from beam_pipeline.jobs.findings.identifier import identifier

                spare.submit(identifier)
            from beam_pipeline.runners.local.lookups import remember_what_beam_looks_up

            remember_what_beam_looks_up()
            yield
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # Tracing a graph does much the same.
        gc.enable()


@contextlib.contextmanager
def _without(libraries: Sequence[str]) -> Iterator[None]:
    """Within it they seem not to be installed. The user's own code, which is loaded later, can import them."""
    hidden: dict[str, Any] = dict.fromkeys(name for name in libraries if name not in sys.modules)
    sys.modules.update(hidden)
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
