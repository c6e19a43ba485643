"""This machine's cores."""

import contextlib
import math
import os
import sys
from collections.abc import Collection
from pathlib import Path

# Elsewhere the system's libraries do not survive a fork, or there is none.
CAN_FORK = sys.platform == "linux"
_CONTROL_GROUP = Path("/sys/fs/cgroup")


def allowed_cores() -> list[int]:
    """The cores that this thread may run on."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def cores() -> int:
    """How many cores this process can keep busy. A container may see all its host's, and have time for two."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((_CONTROL_GROUP / name).read_text() for name in files).split())
            if quota > 0:
                return min(math.ceil(quota / period), len(allowed_cores()))
    return len(allowed_cores())


def shares_of_cores(count: int) -> list[list[int]]:
    """The allowed cores, dealt out. They are used twice only if there are too few."""
    allowed = allowed_cores()
    return [allowed[share % len(allowed) :: count] for share in range(count)]


def hold(process: int, to: Collection[int]) -> None:
    """Keeps every thread of a process on these cores. Linux only."""
    with contextlib.suppress(OSError):  # The process has ended, or there is no /proc.
        for thread in os.listdir(f"/proc/{process}/task"):
            with contextlib.suppress(OSError):  # The thread has ended, or the core has been taken away.
                os.sched_setaffinity(int(thread), to)
