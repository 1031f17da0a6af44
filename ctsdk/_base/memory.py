"""Refuse a job that cannot fit in memory before it starts."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from ctsdk._base.errors import CtsdkError

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def available_memory() -> int:
    """Bytes that this process can still take."""
    # In a container or a cluster's job, psutil reports the host's memory.
    free, limit = psutil.virtual_memory().available, min(_cgroup_limits(), default=None)
    return free if limit is None else max(0, min(free, limit - psutil.Process().memory_info().rss))


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's control group and of all above it, in cgroup v2 and v1."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        # A container may see its own group as the root, under the name that the host has for it.
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            if (limit := _text(CGROUPS / controllers / folder / name)).isdigit():
                yield int(limit)


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""


def require_memory(size: float, job: str, fix: str) -> None:
    if size > (free := available_memory()):
        raise CtsdkError(
            f"{job} needs about {size / 2**30:,.1f} GiB of memory, and {free / 2**30:.1f} GiB are free. {fix}"
        )
