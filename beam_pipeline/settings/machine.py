"""This machine's cores, from which the default number of workers follows."""

import contextlib
import math
import os
import sys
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
