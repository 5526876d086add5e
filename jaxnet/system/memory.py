"""How much memory this process may still use, and refusing what won't fit."""

import functools
from collections.abc import Iterator, Mapping

import psutil

from jaxnet.system import cgroups
from jaxnet.system.cores import count_cores

# Reading the limits would be a noticeable part of work this small.
_NEGLIGIBLE_BYTES = 8 * 2**20
# The stacks of JAX's threads and ours, and the compilers' work.
_STARTING_BYTES, _STARTING_BYTES_PER_CORE = 320 * 2**20, 32 * 2**20


def available_memory() -> int:
    return min([psutil.virtual_memory().available, *cgroups.memory_left(), *_left_by_ulimit()])


def fits(size: int) -> bool:
    return size <= _NEGLIGIBLE_BYTES or size <= available_memory()


def check_room(who: str, needs: Mapping[str, int]) -> None:
    """`needs` has the bytes for each purpose, in words that say how to need less."""
    if not fits(total := sum(needs.values())):
        parts = [f"{_in_words(need)} {what}" for what, need in needs.items() if need > total / 100]
        raise ValueError(
            f"{who} need about {_in_words(total)} of memory, and "
            f"{_in_words(available_memory())} is available: {', '.join(parts)}"
        )


@functools.cache
def check_room_to_start() -> None:
    """Before the first sweep. XLA and LLVM abort the process if `ulimit` stops them starting."""
    for left in _left_by_ulimit():
        if left < (need := _STARTING_BYTES + count_cores() * _STARTING_BYTES_PER_CORE):
            raise ValueError(
                f"a sweep needs about {_in_words(need)} of memory to start, and under this "
                f"process's ulimit {_in_words(left)} is available"
            )


def _left_by_ulimit() -> Iterator[int]:
    """`ulimit -v` and `ulimit -d`, on the systems that enforce them."""
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit, _ = process.rlimit(kind)
            if limit != psutil.RLIM_INFINITY:
                yield max(0, limit - size)


def _in_words(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
