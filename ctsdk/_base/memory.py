"""Refuse a job that cannot fit in memory before it starts."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from ctsdk._base.errors import CtsdkError

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def available_memory() -> int:
    """How much main memory this process can still take, within the limits of its container or cluster job.

    Returns:
        The number of bytes.

    >>> ctsdk.available_memory() > 2**20
    True
    """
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
    """Raise `CtsdkError` if a job would not fit in memory. Call it before allocating.

    Args:
        size: The bytes that the job needs.
        job: The subject of the message, such as "The reconstruction".
        fix: A sentence that says what to change.

    >>> ctsdk.require_memory(4 * 100_000**3, "This volume", "Use larger voxels.")
    Traceback (most recent call last):
    ctsdk._base.errors.CtsdkError: This volume needs about 3,725,290.3 GiB of memory, and ... Use larger voxels.
    """
    if size > (free := available_memory()):
        raise CtsdkError(
            f"{job} needs about {size / 2**30:,.1f} GiB of memory, and {free / 2**30:.1f} GiB are free. {fix}"
        )
