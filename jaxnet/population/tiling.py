"""Choosing a layout and a tile's size from the shapes and the machine."""

from typing import NamedTuple

import numpy as np

from jaxnet.network.flat import count_parameters
from jaxnet.population.layouts import RowsLast, RunsLast, UnitsLast
from jaxnet.population.machine import Machine

# RunsLast writes out a term for each unit, so it compiles slowly beyond this many.
_TINY_UNITS = 128
# Beyond this many rows times parameters, a true matrix product for each run is quicker.
_TINY_PRODUCT = 10_000
# Runs with rows of their own share no product, so RunsLast wins only within these limits.
_FEW_PARAMETERS, _FEW_FIRST_WEIGHTS = 128, 48
_FEW_ROWS, _FEW_UNITS = 2, 24
# The runs that RunsLast needs to fill a vector register.
_LANES = 8
_LARGEST_CPU_TILE = 512
# Padding that costs less than this is worth it: another count of runs can then reuse the program.
_SPARE_SECONDS = 0.01


class Workload(NamedTuple):
    """`shares_rows` says that all runs see the same rows at every step."""

    sizes: tuple[int, ...]
    batch_size: int
    steps: int
    runs: int
    dtype: str
    shares_rows: bool

    @property
    def step_flops(self) -> int:
        """Of one run: three products a layer, and the elementwise work on units and parameters."""
        parameters = count_parameters(self.sizes)
        return self.batch_size * (6 * parameters + 24 * sum(self.sizes[1:])) + 16 * parameters

    def step_seconds(self, machine: Machine, tile: int) -> float:
        return machine.step_seconds + tile * self.step_flops / machine.flops

    def run_bytes(self, rows: int) -> int:
        """What one run touches in a step on so many rows."""
        numbers = 4 * count_parameters(self.sizes) + rows * (
            self.sizes[0] + 2 * sum(self.sizes[1:])
        )
        return numbers * np.dtype(self.dtype).itemsize


class Tiling(NamedTuple):
    """`size` runs go to each device at a time, and are measured `chunk` rows at a time.

    XLA may spread a tile's operations over cores only where one run overflows a core's cache.
    """

    layout: UnitsLast
    size: int
    chunk: int
    on_one_core: bool = True


def choose_tiling(work: Workload, machine: Machine) -> Tiling:
    layout = _choose_layout(work, machine)
    chunk = max(work.batch_size, 16 if isinstance(layout, RunsLast) else 128)
    largest = max(1, machine.tile_bytes // work.run_bytes(work.batch_size))
    if machine.is_cpu:
        largest = min(largest, _LARGEST_CPU_TILE)
    sizes = [2**power for power in range(largest.bit_length())]
    seconds = {size: _seconds(work, machine, size) for size in sizes}
    enough = 1.05 * min(seconds.values()) + _SPARE_SECONDS
    size = max(size for size in sizes if seconds[size] <= enough)
    return Tiling(layout, size, chunk, on_one_core=largest > 1)


def _choose_layout(work: Workload, machine: Machine) -> UnitsLast:
    fills_lanes = work.runs >= _LANES or _seconds(work, machine, _LANES) <= 3 * _SPARE_SECONDS
    if fills_lanes and _is_tiny(work):
        return RunsLast()
    # A run's own rows must be transposed at every step, which only a long batch repays.
    fewest_rows = max(work.sizes[1:]) * (1 if work.shares_rows else 5)
    return RowsLast() if machine.is_cpu and work.batch_size >= fewest_rows else UnitsLast()


def _is_tiny(work: Workload) -> bool:
    parameters, (inputs, *widths) = count_parameters(work.sizes), work.sizes
    if sum(work.sizes) > _TINY_UNITS or work.batch_size * parameters > _TINY_PRODUCT:
        return False
    if work.shares_rows:
        # Between two hidden layers there is no shared product either.
        return max(widths[1:], default=0) < _FEW_UNITS
    if work.batch_size <= _FEW_ROWS:
        return max(widths) <= _FEW_UNITS
    return parameters <= _FEW_PARAMETERS and inputs * widths[0] <= _FEW_FIRST_WEIGHTS


def _seconds(work: Workload, machine: Machine, size: int) -> float:
    rounds = -(-work.runs // (size * machine.threads * len(machine.devices)))
    steps = max(work.steps, 10)
    return rounds * steps * work.step_seconds(machine, size)
