"""Choosing a backend and a tile's size, from a rough model of what a step costs."""

from typing import NamedTuple

from jaxnet.compiler.code import L1_CACHE_BYTES
from jaxnet.compiler.cost import LARGE_MATRIX, Cost
from jaxnet.compiler.graph import UnsupportedError
from jaxnet.compiler.indices import ceil_div
from jaxnet.compiler.targets import cpu, cuda
from jaxnet.compiler.targets.gpu import GpuSpec
from jaxnet.engine.backends import Backend, GpuBackend, KernelBackend, XlaBackend
from jaxnet.engine.groups import Group
from jaxnet.engine.machine import Machine

# The longest that a kernel's tile of several vectors should take, and Python's cost for each tile.
_TILE_SECONDS, _TILE_OVERHEAD_SECONDS = 0.03, 0.001
_LARGEST_KERNEL_TILE, _LARGEST_XLA_CPU_TILE = 2048, 512
# Padding that costs less than this is worth it: another count of runs can then reuse the program.
_SPARE_SECONDS = 0.01
# Ctrl-C loses the tiles in progress, so a long sweep on XLA takes a few rounds of smaller ones.
_LONG_SECONDS, _FEWEST_ROUNDS = 1.0, 4
# Smaller tiles cost up to a third more, if they keep this many runs or steps this long.
_EFFICIENT_XLA_TILE, _EFFICIENT_XLA_STEP_SECONDS = 64, 1e-4
_MIN_ITERATIONS = 10
# The size of a tile on a GPU has this many significant bits.
_SIZE_BITS = 6
# Cautious guesses about a GPU, which a tile's first launch corrects.
_GPU_STEP_SECONDS, _MULTIPROCESSOR_FLOPS, _LAUNCH_SECONDS = 5e-6, 2e10, 0.25
# A few waves of runs, if each is small enough for a thread, and if it needs a block.
_THREAD_BYTES, _RUNS_PER_MULTIPROCESSOR = 1024, (1024, 64)


class Workload(NamedTuple):
    """What each run costs, how many steps' worth of work it does, and how many runs there are."""

    cost: Cost
    steps: int
    runs: int

    @classmethod
    def of(cls, group: Group) -> "Workload":
        # Even the shortest run has a start and a measurement.
        least = ceil_div(_MIN_ITERATIONS, group.cost.iterations)
        return cls(group.cost, max(group.length * group.stride, least), group.size)


class Tiling(NamedTuple):
    """A tile has at most `size` runs, and a step of a full one takes about `step_seconds`."""

    backend: Backend
    size: int
    step_seconds: float


def kernel_tiling(work: Workload, machine: Machine) -> Tiling:
    if work.cost.needs_xla:
        raise UnsupportedError(work.cost.needs_xla)
    if spec := cuda.spec_of(machine.devices):
        return _gpu_tiling(work, machine, spec)
    if not machine.is_cpu:
        raise UnsupportedError(f"a {machine.devices[0].device_kind} as its device")
    processor = cpu.host()
    at_once = work.cost.runs_at_once(work.runs, processor.lanes, machine.cores)
    step_seconds = work.cost.kernel_seconds(at_once, processor.lanes)
    lanes = 2 * processor.lanes
    is_tiny = at_once > 1 and lanes * work.cost.run_bytes <= L1_CACHE_BYTES
    if is_tiny and work.runs >= 8 * lanes * machine.cores:
        # A tiny step is mostly waiting for results, so two vectors cost little more.
        processor = processor._replace(lanes=lanes, registers=processor.registers // 2)
        at_once, step_seconds = lanes, 2 * step_seconds
    most = min(_TILE_SECONDS / (work.steps * step_seconds), _LARGEST_KERNEL_TILE / at_once)
    backend = KernelBackend(processor, at_once > 1)
    for_each_core = ceil_div(work.runs, at_once * machine.cores)

    def seconds(vectors: int) -> float:
        """A core's time with tiles of this size. A last, part-filled tile costs a whole one."""
        tile = vectors * work.steps * step_seconds + _TILE_OVERHEAD_SECONDS
        return ceil_div(for_each_core, vectors) * tile

    vectors = min(range(1, max(1, int(most)) + 1), key=seconds)
    return Tiling(backend, vectors * at_once, vectors * step_seconds)


def _gpu_tiling(work: Workload, machine: Machine, spec: GpuSpec) -> Tiling:
    """As many runs as fill the GPU, unless measuring them all would make one launch long."""
    at_once = _RUNS_PER_MULTIPROCESSOR[work.cost.run_bytes > _THREAD_BYTES] * spec.multiprocessors
    run_seconds = work.cost.step_flops / (_MULTIPROCESSOR_FLOPS * spec.multiprocessors)
    measurable = _LAUNCH_SECONDS / (run_seconds * work.cost.measure_steps)
    most = max(1, int(min(at_once, measurable, machine.tile_bytes // work.cost.run_bytes)))
    size = _even_size(work, machine, most)
    backend = GpuBackend(machine.devices, size, size)
    step_seconds = (
        _GPU_STEP_SECONDS * work.cost.iterations + max(size, spec.multiprocessors) * run_seconds
    )
    return Tiling(backend, backend.padded(size), step_seconds)


def _even_size(work: Workload, machine: Machine, most: int) -> int:
    """Runs for each device, in as few equal tiles as `most` allows.

    It is rounded up by a few percent, so that a like count of runs can reuse the programs.
    """
    share = ceil_div(work.runs, len(machine.devices))
    size = ceil_div(share, ceil_div(share, most))
    return min(size + -size % (1 << max(size.bit_length() - _SIZE_BITS, 0)), most)


def xla_tiling(work: Workload, machine: Machine) -> Tiling:
    def tiling_of(size: int) -> Tiling:
        batch = min(size, work.cost.xla_batch) if machine.is_cpu else size
        backend = XlaBackend(machine.devices, size, batch)
        arithmetic = size * work.cost.step_flops / machine.flops
        step_seconds = machine.step_seconds * work.cost.iterations * (size // batch) + arithmetic
        return Tiling(backend, backend.padded(size), step_seconds)

    largest = max(1, machine.tile_bytes // work.cost.run_bytes)
    if not machine.is_cpu:
        return tiling_of(_even_size(work, machine, largest))
    largest = min(largest, _LARGEST_XLA_CPU_TILE)
    if work.cost.is_rough:
        # Spare runs might not be as cheap as they look.
        at_once = machine.threads(XlaBackend(machine.devices, 1, 1)) * len(machine.devices)
        largest = min(largest, 2 * ceil_div(work.runs, at_once) - 1)
    tilings = [tiling_of(2**power) for power in range(largest.bit_length())]
    seconds = [_seconds(work, tiling, machine) for tiling in tilings]
    enough = 1.05 * min(seconds) + _SPARE_SECONDS
    chosen = [tiling for tiling, each in zip(tilings, seconds, strict=True) if each <= enough][-1]
    if min(seconds) < _LONG_SECONDS:
        return chosen
    for smaller in reversed(tilings[: tilings.index(chosen)]):
        efficient = (
            smaller.size >= _EFFICIENT_XLA_TILE * len(machine.devices)
            or smaller.step_seconds >= _EFFICIENT_XLA_STEP_SECONDS
        )
        if not efficient or _rounds(work, chosen, machine) >= _FEWEST_ROUNDS:
            break
        chosen = smaller
    return chosen


def why_xla_is_better(work: Workload, kernel: Tiling, machine: Machine) -> str | None:
    if isinstance(kernel.backend, GpuBackend):
        # A kernel gives a run no more than one block.
        is_large = work.cost.matrix_size > LARGE_MATRIX
        return "large layers" if is_large else work.cost.why_xla_is_quicker(work.runs, 1)
    return work.cost.why_xla_is_quicker(work.runs, machine.cores)


def _seconds(work: Workload, tiling: Tiling, machine: Machine) -> float:
    return _rounds(work, tiling, machine) * work.steps * tiling.step_seconds


def _rounds(work: Workload, tiling: Tiling, machine: Machine) -> int:
    return ceil_div(work.runs, tiling.size * machine.threads(tiling.backend))
