"""The limits that Linux's control groups put on this process, as in a container or a Slurm job.

A process is bound by its own group and by every one above it, in version 1 or 2 of the interface.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")
# For versions 2 and 1: the limit's file, the usage's file, and the prefix of recursive statistics.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
# For versions 2 and 1: the files that hold the CPU quota and its period.
_CPU_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
# Version 1 writes "no limit" as nearly 2**63.
_UNLIMITED = 2**62


def memory_left() -> Iterator[int]:
    """The bytes left under each limit. The page cache counts as free, as it can be reclaimed."""
    for folder in _folders("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            limit = _numbers(folder, limit_file)
            if limit and limit[0] < _UNLIMITED:
                words = _words(folder / "memory.stat")
                statistics = dict(zip(words[::2], words[1::2], strict=False))
                kinds = (f"{prefix}active_file", f"{prefix}inactive_file")
                cached = sum(int(statistics.get(kind, 0)) for kind in kinds)
                yield max(0, limit[0] - max(0, sum(_numbers(folder, usage_file)) - cached))


def cpu_quotas() -> Iterator[float]:
    """How many cores' worth of time each limit allows."""
    for folder in _folders("cpu"):
        for files in _CPU_FILES:
            match _numbers(folder, *files):
                case [quota, period]:
                    yield quota / period


def _folders(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of its ancestors, as far as they are mounted."""
    groups = {}
    for line in _text(_PROCESS / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in _text(_PROCESS / "mountinfo").splitlines():
        _, _, _, root, mount, *_, kind, _, options = line.split(" ")
        if kind in groups and (kind == "cgroup2" or controller in options.split(",")):
            # A container may see only its own group, at the top of the mount.
            inside = groups[kind].is_relative_to(root)
            own = groups[kind].relative_to(root) if inside else PurePosixPath()
            yield from (Path(mount, group) for group in (own, *own.parents))


def _numbers(folder: Path, *files: str) -> list[int]:
    """The integers in the files, leaving out the "max" and "-1" that stand for no limit."""
    return [int(word) for file in files for word in _words(folder / file) if word.isdecimal()]


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="surrogateescape")
    return ""
