"""How much more memory this process may take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUP_ROOT = Path("/sys/fs/cgroup")

# For cgroup versions 2 and 1, by controller: the cap, the usage, and the reclaimable part of it.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def available_memory() -> int:
    """The bytes left under the machine's memory, `ulimit`, and the cap of a container or job."""
    rooms = [int(psutil.virtual_memory().available), *_room_under_limits()]
    return max(0, min(rooms))


def _room_under_limits() -> Iterator[int]:
    if not psutil.LINUX:
        return
    process = psutil.Process()
    usage = process.memory_info()
    for resource, used in (psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data):
        limit, _ = process.rlimit(resource)
        if limit != psutil.RLIM_INFINITY:
            yield limit - used
    with suppress(OSError):  # a sandbox may hide its control groups
        yield from _room_in_control_groups()


def _room_in_control_groups() -> Iterator[int]:
    """A cap on the process's own group binds, and so does one on any group that holds it."""
    for line in _OWN_GROUPS.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        cap_file, usage_file, reclaimable = _GROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for group in own, *own.parents:
            folder = _GROUP_ROOT / controller / group
            with suppress(OSError, ValueError, KeyError):  # no such group here, or a cap of "max"
                cap = int((folder / cap_file).read_text())
                used = int((folder / usage_file).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield cap - used + int(counts[reclaimable])
