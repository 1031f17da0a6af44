"""Refuse a job that cannot fit in memory before it starts."""

from pathlib import Path

import psutil

from ctsdk.errors import CtsdkError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """Bytes that this process can still take."""
    free = psutil.virtual_memory().available
    # Inside a container psutil reports the host's memory.
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        return min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def require_memory(size: float, job: str, fix: str) -> None:
    if size > (free := available_memory()):
        raise CtsdkError(
            f"{job} needs about {size / 2**30:,.1f} GiB of memory, and {free / 2**30:.1f} GiB are free. {fix}"
        )
