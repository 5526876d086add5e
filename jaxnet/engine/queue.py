"""Making a sweep's groups ready, and compiling a few of them ahead of their turn."""

import collections
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxnet.compiler.targets.sharding import Sharded
from jaxnet.engine.backends import Backend, Executable
from jaxnet.engine.groups import Group
from jaxnet.engine.machine import Machine
from jaxnet.engine.outcomes import bytes_per_run, common_types
from jaxnet.engine.programs import choose
from jaxnet.engine.tile import ReadyGroup
from jaxnet.engine.tiling import Workload
from jaxnet.storage.archive import Arrays
from jaxnet.system.threads import quick_thread_switches

# How many groups may be compiled before their turn. A CPU kernel takes far less memory than XLA's.
_GROUPS_AHEAD, _KERNELS_AHEAD = 4, 32
_TILE_OUTCOME_BYTES = 2**21


class Queue:
    """Gives out each group once, and then forgets it, so that its programs can be freed.

    Attributes:
        backends: The backends in use, each with the reason for any fall back to XLA.
        empty_outcomes: Each group's result arrays with zero rows, which show their types.
        threads: How many tiles should be trained at a time.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine, self.threads = machine, 1
        self.backends: set[str] = set()
        self.empty_outcomes: list[tuple[Arrays, np.ndarray]] = []
        self._waiting: collections.deque[ReadyGroup] = collections.deque()
        self._compilers = ThreadPoolExecutor(machine.cores, "jaxnet-compile")
        self._copies: dict[Any, Any] = {}

    @quick_thread_switches()
    def prepare(self, groups: list[Group], backend: str, compile_now: bool) -> None:
        """Trace all the groups, so that any error comes before any training."""

        def on_traced(executable: Executable) -> None:
            ahead = _GROUPS_AHEAD if isinstance(executable, Sharded) else _KERNELS_AHEAD
            if compile_now and len(self._waiting) < ahead:
                self._compile(executable)

        for group, work in zip(groups, _workloads(groups), strict=True):
            (tiling, programs), words = choose(group, work, self.machine, backend, on_traced)
            self.backends.add(words)
            self.threads = max(self.threads, self.machine.threads(tiling.backend))
            shared = self._placed(group, tiling.backend)
            speed = 0.25 * tiling.size / tiling.step_seconds
            ready = ReadyGroup(group, tiling.backend, programs, shared, tiling.size, speed)
            self.empty_outcomes.append(ready.empty_outcomes())
            # A tile's curves are held twice over until it ends, so large ones want a small tile.
            affordable = _TILE_OUTCOME_BYTES // bytes_per_run(
                common_types([self.empty_outcomes[-1][0]])
            )
            ready.tile_size = min(tiling.size, tiling.backend.padded(max(affordable, 1)))
            self._waiting.append(ready)
        if any(ready.programs.must_run_alone for ready in self._waiting):
            self.threads = 1

    def __iter__(self) -> Iterator[ReadyGroup]:
        while self._waiting:
            yield self._waiting.popleft()

    def compile_ahead(self, current: ReadyGroup) -> None:
        upcoming = [self._waiting[k] for k in range(min(len(self._waiting), _GROUPS_AHEAD))]
        for ready in (current, *upcoming):
            for executable in ready.programs:
                self._compile(executable)

    def close(self) -> None:
        self._compilers.shutdown(wait=False, cancel_futures=True)

    def _compile(self, executable: Executable) -> None:
        if not executable.is_compiled:
            self._compilers.submit(executable.compile)

    def _placed(self, group: Group, backend: Backend) -> Any:
        """Copy a group's shared arrays to the devices, once however many groups use them."""

        def place(array: Any) -> Any:
            key = id(array), type(backend), getattr(backend, "devices", None)
            if key not in self._copies:
                self._copies[key] = backend.place(array, per_run=False)
            return self._copies[key]

        return jax.tree.map(place, group.shared)


def _workloads(groups: list[Group]) -> list[Workload]:
    """This host's work for each group. Like groups get one size, so that they share programs."""
    families = collections.defaultdict(list)
    for group in groups:
        families[group.stages, group.cost].append(Workload.of(group))
    largest = {
        (stages, cost): Workload(
            cost,
            steps=max(work.steps for work in members),
            runs=-(-max(work.runs for work in members) // jax.process_count()),
        )
        for (stages, cost), members in families.items()
    }
    return [largest[group.stages, group.cost] for group in groups]
