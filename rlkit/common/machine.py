"""How much this machine can do at once."""

import math
import os
from contextlib import suppress
from pathlib import Path

_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """The cores that this process may run on, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):  # no cgroup, or "max"
        quota, period = map(int, _QUOTA.read_text("ascii").split())
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def workers_for(num_envs: int) -> int:
    """One a core, but two at least: an env that waits gains even on one core."""
    return min(num_envs, max(usable_cores(), 2))
