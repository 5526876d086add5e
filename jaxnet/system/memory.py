"""How much memory this process may still use, and refusing what won't fit."""

import functools
from collections.abc import Iterator, Mapping

import psutil

from jaxnet.system import cgroups
from jaxnet.system.cores import count_cores

# Sizes up to this skip the check, which would be a noticeable part of so little work.
_NEGLIGIBLE_BYTES = 8 * 2**20
# What starting a sweep takes: thread stacks, and the compilers' working memory.
_STARTING_BYTES, _STARTING_BYTES_PER_CORE = 320 * 2**20, 32 * 2**20


def available_memory() -> int:
    return min([psutil.virtual_memory().available, *cgroups.memory_left(), *_left_by_ulimit()])


def fits(size: int) -> bool:
    return size <= _NEGLIGIBLE_BYTES or size <= available_memory()


def check_memory(who: str, needs: Mapping[str, int]) -> None:
    """Raise unless `needs` fit. It maps each purpose, worded to suggest a remedy, to its bytes."""
    if not fits(total := sum(needs.values())):
        parts = [f"{_readable(need)} {what}" for what, need in needs.items() if need > total / 100]
        raise ValueError(
            f"{who} need about {_readable(total)} of memory, and "
            f"{_readable(available_memory())} is available: {', '.join(parts)}"
        )


@functools.cache
def check_memory_to_start() -> None:
    """Raise if `ulimit` leaves too little for XLA and LLVM, which would abort the process."""
    for left in _left_by_ulimit():
        if left < (need := _STARTING_BYTES + count_cores() * _STARTING_BYTES_PER_CORE):
            raise ValueError(
                f"a sweep needs about {_readable(need)} of memory to start, and under this "
                f"process's ulimit {_readable(left)} is available"
            )


def _left_by_ulimit() -> Iterator[int]:
    """The bytes left under `ulimit -v` and `ulimit -d`, on the systems that enforce them."""
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit, _ = process.rlimit(kind)
            if limit != psutil.RLIM_INFINITY:
                yield max(0, limit - size)


def _readable(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
