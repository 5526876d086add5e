"""Choosing a back end and a tile's size, from a rough model of what a step costs."""

from typing import NamedTuple

import numpy as np

from jaxnet.compiler.code import FIRST_CACHE_BYTES
from jaxnet.compiler.graph import UnsupportedError
from jaxnet.compiler.targets import cards, cpu
from jaxnet.compiler.targets.gpu import Card
from jaxnet.engine.backends import Backend, CardBackend, KernelBackend, XlaBackend
from jaxnet.engine.groups import Group
from jaxnet.engine.machine import Machine
from jaxnet.training.data.batches import cut
from jaxnet.training.data.task import Draws

# A kernel's step on one vector of runs: what it costs to start, and its operations in each lane.
_KERNEL_STEP_SECONDS, _KERNEL_LANE_FLOPS = 1e-7, 8e9
# Beyond this many parameters a vector of runs overflows the caches, and XLA's products are quicker.
_MOST_KERNEL_PARAMETERS = 20_000
# XLA takes seconds to compile, so it must promise to save at least this much.
_WORTH_COMPILING_SECONDS = 0.25
# A kernel's tile takes at most about this long, unless it is one vector. Python adds a little.
_TILE_SECONDS, _TILE_OVERHEAD_SECONDS = 0.03, 0.001
_LARGEST_KERNEL_TILE, _LARGEST_XLA_CPU_TILE = 2048, 512
# Padding that costs less than this is worth it: another count of runs can then reuse the program.
_SPARE_SECONDS = 0.01
# Ctrl-C loses the tiles in progress, so a long sweep on XLA takes a few rounds of smaller ones.
_LONG_SECONDS, _FEWEST_ROUNDS = 1.0, 4
# That costs up to a third more time, if a tile keeps this many runs or a step stays this long.
_EFFICIENT_XLA_TILE, _EFFICIENT_XLA_STEP_SECONDS = 64, 1e-4
_MANY_PARAMETERS = 500
_KERNEL_CHUNK, _CARD_CHUNK, _XLA_CHUNK = 32, 64, 128
# Cautious guesses about a card, which a tile's first launch corrects.
_CARD_STEP_SECONDS, _MULTIPROCESSOR_FLOPS, _LAUNCH_SECONDS = 5e-6, 2e10, 0.25
# A few waves of runs, if each is small enough for a thread, and if it needs a block.
_THREAD_BYTES, _RUNS_PER_MULTIPROCESSOR = 1024, (1024, 64)


class Workload(NamedTuple):
    """`drawn` is how many numbers a run holds of the rows that it has drawn for itself."""

    parameters: int
    inputs: int
    units: int
    rows: int
    batch_size: int
    steps: int
    runs: int
    dtype: str
    drawn: int = 0

    @classmethod
    def of(cls, group: Group) -> "Workload":
        batch_size, _ = cut(group.shared.train.most_rows, group.floats.batch_size)
        net, steps = group.stages.architecture, max(int(group.shared.all_steps), 10)
        sources = [source for source in (group.shared.train, group.shared.test) if source]
        rows = max(source.most_rows for source in sources)
        drawn = sum(source.task.rows for source in sources if isinstance(source, Draws))
        sizes = net.skeleton.size, net.sizes[0], net.units, rows, batch_size, steps, group.size
        return cls(*sizes, group.floats.dtype, drawn * (net.sizes[0] + net.sizes[-1]))

    @property
    def step_flops(self) -> int:
        """Of one run: three products a layer, and the elementwise work on units and parameters."""
        return self.batch_size * (6 * self.parameters + 24 * self.units) + 16 * self.parameters

    @property
    def run_bytes(self) -> int:
        """What one run touches in a step."""
        signals = self.batch_size * (self.inputs + 2 * self.units) + self.drawn
        return (4 * self.parameters + signals) * np.dtype(self.dtype).itemsize


class Tiling(NamedTuple):
    """A tile has at most `size` runs, and a step of a full one takes about `step_seconds`."""

    backend: Backend
    size: int
    step_seconds: float


def kernel_tiling(work: Workload, machine: Machine) -> Tiling:
    if work.dtype != "float32":
        raise UnsupportedError(work.dtype)
    if card := cards.card_of(machine.devices):
        return _card_tiling(work, machine, card)
    if not machine.is_cpu:
        raise UnsupportedError(f"a {machine.devices[0].device_kind} as its device")
    processor = cpu.host()
    step_seconds = _KERNEL_STEP_SECONDS + work.step_flops / _KERNEL_LANE_FLOPS
    lanes = 2 * processor.lanes
    if lanes * work.run_bytes <= FIRST_CACHE_BYTES and work.runs >= 8 * lanes * machine.cores:
        # A tiny network's step is mostly waiting for results, so two vectors cost little more.
        processor = processor._replace(lanes=lanes, registers=processor.registers // 2)
        step_seconds *= 2
    most = min(_TILE_SECONDS / (work.steps * step_seconds), _LARGEST_KERNEL_TILE / processor.lanes)
    # Each chunk adds its gradient to a total, which for many parameters wants longer chunks.
    chunk = _KERNEL_CHUNK * (1 if work.parameters < _MANY_PARAMETERS else 2)
    backend = KernelBackend(processor, chunk)
    for_each_core = _divide_up(work.runs, processor.lanes * machine.cores)

    def seconds(vectors: int) -> float:
        """A size that doesn't divide a core's share leaves the other cores waiting at the end."""
        tile = vectors * work.steps * step_seconds + _TILE_OVERHEAD_SECONDS
        return _divide_up(for_each_core, vectors) * tile

    vectors = min(range(1, max(1, int(most)) + 1), key=seconds)
    return Tiling(backend, vectors * processor.lanes, vectors * step_seconds)


def _card_tiling(work: Workload, machine: Machine, card: Card) -> Tiling:
    """As many runs as fill the card, unless measuring them all would make one launch long."""
    at_once = _RUNS_PER_MULTIPROCESSOR[work.run_bytes > _THREAD_BYTES] * card.multiprocessors
    run_seconds = work.step_flops / (_MULTIPROCESSOR_FLOPS * card.multiprocessors)
    measurable = _LAUNCH_SECONDS / (run_seconds * _divide_up(work.rows, work.batch_size))
    most = max(1, int(min(at_once, measurable, machine.tile_bytes // work.run_bytes)))
    # A power of two, so that another count of runs can often reuse the programs.
    wanted = max(_divide_up(work.runs, len(machine.devices)), 32)
    size = min(1 << (wanted - 1).bit_length(), 1 << most.bit_length() - 1)
    backend = CardBackend(machine.devices, size, _CARD_CHUNK)
    step_seconds = _CARD_STEP_SECONDS + max(size, card.multiprocessors) * run_seconds
    return Tiling(backend, backend.padded(size), step_seconds)


def xla_tiling(work: Workload, machine: Machine) -> Tiling:
    largest = max(1, machine.tile_bytes // work.run_bytes)
    if machine.is_cpu:
        largest = min(largest, _LARGEST_XLA_CPU_TILE)
    tilings = []
    for size in (2**power for power in range(largest.bit_length())):
        backend = XlaBackend(machine.devices, size, max(work.batch_size, _XLA_CHUNK))
        step_seconds = machine.step_seconds + size * work.step_flops / machine.flops
        tilings.append(Tiling(backend, backend.padded(size), step_seconds))
    seconds = [_seconds(work, tiling, machine) for tiling in tilings]
    enough = 1.05 * min(seconds) + _SPARE_SECONDS
    chosen = [tiling for tiling, each in zip(tilings, seconds, strict=True) if each <= enough][-1]
    if not machine.is_cpu or min(seconds) < _LONG_SECONDS:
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


def why_xla_is_quicker(work: Workload, kernel: Tiling, machine: Machine) -> str | None:
    if work.parameters > _MOST_KERNEL_PARAMETERS:
        return "large layers"
    if isinstance(kernel.backend, CardBackend):
        return None
    saved = _seconds(work, kernel, machine) - _seconds(work, xla_tiling(work, machine), machine)
    return "very few runs" if saved > _WORTH_COMPILING_SECONDS else None


def _seconds(work: Workload, tiling: Tiling, machine: Machine) -> float:
    return _rounds(work, tiling, machine) * work.steps * tiling.step_seconds


def _rounds(work: Workload, tiling: Tiling, machine: Machine) -> int:
    return _divide_up(work.runs, tiling.size * machine.threads(tiling.backend))


def _divide_up(total: int, part: int) -> int:
    return -(-total // part)
