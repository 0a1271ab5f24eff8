"""The limits that Linux's control groups put on this process.

A container has its limit at the root of the tree. Slurm and systemd put theirs on the group that
/proc/self/cgroup names, or on one above it. psutil, joblib and Dask read only the root.
"""

from collections.abc import Iterator
from math import inf
from pathlib import Path, PurePosixPath

MEMBERSHIP = Path("/proc/self/cgroup")
ROOT = Path("/sys/fs/cgroup")

_MEMORY_FILES = {"": ("memory.max", "memory.high"), "memory": ("memory.limit_in_bytes",)}
"""By controller. The unified tree of version 2 has no name."""


def memory_limit() -> float:
    """Return the lowest limit in bytes, or infinity."""
    files = (
        folder / name
        for controller, names in _MEMORY_FILES.items()
        for folder in _folders(controller)
        for name in names
    )
    texts = (file.read_text().strip() for file in files if file.is_file())
    return min((int(text) for text in texts if text.isdigit()), default=inf)


def _folders(controller: str) -> Iterator[Path]:
    """Yield the folder of this process's group, and those of the groups above it."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.is_file() else []
    yield ROOT / controller
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            yield from (ROOT / controller / each for each in (group, *group.parents))
