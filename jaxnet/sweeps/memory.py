"""Making room for a sweep's results, or refusing at once if there is none."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import psutil

from jaxnet.engine.groups import Group
from jaxnet.engine.measures import SCORES
from jaxnet.engine.outcomes import ColumnTypes, Outcomes
from jaxnet.engine.tiling import Workload
from jaxnet.sweeps.plan import Plan
from jaxnet.system import cgroups
from jaxnet.system.cores import count_cores

# The table of runs, with the copies made while building and summarizing it.
_TABLE_BYTES_PER_RUN = 200
# Reading the limits would be a noticeable part of a sweep this small.
_NEGLIGIBLE_BYTES = 8 * 2**20
# The stacks of JAX's threads and ours, and the compilers' work.
_STARTING_BYTES, _STARTING_BYTES_PER_CORE = 320 * 2**20, 32 * 2**20


def available_memory() -> int:
    return min([psutil.virtual_memory().available, *cgroups.memory_left(), *_left_by_ulimit()])


def _left_by_ulimit() -> Iterator[int]:
    """`ulimit -v` and `ulimit -d`, on the systems that enforce them."""
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit, _ = process.rlimit(kind)
            if limit != psutil.RLIM_INFINITY:
                yield max(0, limit - size)


@functools.cache
def check_room_to_start() -> None:
    """Before the first sweep. XLA and LLVM abort the process if `ulimit` stops them starting."""
    for left in _left_by_ulimit():
        if left < (need := _STARTING_BYTES + count_cores() * _STARTING_BYTES_PER_CORE):
            raise ValueError(
                f"a sweep needs about {_in_words(need)} of memory to start, and under this "
                f"process's ulimit {_in_words(left)} is available"
            )


def check_memory(plan: Plan, groups: list[Group], curves: int) -> None:
    """`curves` is how many numbers are recorded of a run at an epoch."""
    itemsize = _float_type(plan).itemsize
    networks = sum(group.size * group.stages.architecture.skeleton.size for group in groups)
    needs = {
        "for the table (use fewer seeds or settings)": plan.size * _TABLE_BYTES_PER_RUN,
        "for the networks (keep_nets=False drops them)": networks * itemsize * plan.keep_nets,
        "for the curves (record_at=[] drops them)": (
            plan.size * curves * len(plan.epochs) * itemsize
        ),
        "to train (use a smaller network or batch_size)": (
            2 * max(Workload.of(group).run_bytes for group in groups)
        ),
    }
    total = sum(needs.values())
    if total > _NEGLIGIBLE_BYTES and total > (available := available_memory()):
        parts = [f"{_in_words(need)} {what}" for what, need in needs.items() if need > total / 100]
        raise ValueError(
            f"{plan.size:,} runs need about {_in_words(total)} of memory, and "
            f"{_in_words(available)} is available: {', '.join(parts)}"
        )


def allocate(plan: Plan, groups: list[Group], measured: dict[str, tuple[int, ...]]) -> Outcomes:
    """`measured` has the shape of each curve's value for one run at one epoch."""
    dtype = _float_type(plan)
    check_memory(plan, groups, sum(map(math.prod, measured.values())))
    schema: ColumnTypes = dict.fromkeys((*SCORES, "grad_norm"), ((), dtype))
    schema = {name: kind for name, kind in schema.items() if name in (*measured, "grad_norm")}
    schema |= {"solved": ((), np.float32), "solved_at": ((), float), "diverged": ((), bool)}
    if plan.keep_best:
        schema["best_epoch"] = ((), int)
    if plan.until:
        schema["stopped_at"] = ((), float)
    for name, shape in measured.items():
        schema[f"curve/{name}"] = ((len(plan.epochs), *shape), dtype)
        if name in plan.record and not shape:
            schema[f"record/{name}"] = ((), dtype)
    lengths = np.zeros(len(plan.settings) * plan.splits, int)
    for group in groups if plan.keep_nets else ():
        lengths[group.firsts // len(plan.seeds)] = group.stages.architecture.skeleton.size
    return Outcomes.empty(schema, lengths, len(plan.seeds), dtype)


def _float_type(plan: Plan) -> np.dtype[np.floating]:
    return np.result_type(*{setting.dtype for setting in plan.settings})


def _in_words(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
