"""A group's three programs, on the backend that suits it."""

import collections
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from jaxnet.compiler.fallback import on_backend
from jaxnet.compiler.graph import UnsupportedError
from jaxnet.compiler.program import Signature
from jaxnet.compiler.targets.sharding import Sharded
from jaxnet.engine.backends import Backend, Executable
from jaxnet.engine.groups import Group
from jaxnet.engine.machine import Machine
from jaxnet.engine.stages import Action, Stages, Stops
from jaxnet.engine.tiling import Tiling, Workload, kernel_tiling, why_xla_is_better, xla_tiling

# Called with each program as soon as it is traced, so that compiling can begin.
OnTraced: TypeAlias = Callable[[Executable], None]


@dataclass(frozen=True, eq=False)
class Programs:
    begin: Executable
    advance: Executable
    finish: Executable

    def __iter__(self) -> Iterator[Executable]:
        return iter((self.begin, self.advance, self.finish))

    @property
    def must_run_alone(self) -> bool:
        return any(program.must_run_alone for program in self)


# Programs live while a sweep needs them, and the latest few stay for the next sweep.
_alive: "weakref.WeakValueDictionary[Any, Programs]" = weakref.WeakValueDictionary()
_latest: collections.deque[Programs] = collections.deque(maxlen=48)
# Each of XLA's takes hundreds of memory maps, of which Linux allows a process 65,530.
_MOST_ON_XLA = 16
_kept: ContextVar[set[Programs]] = ContextVar("kept")
# Programs that the compiler refused, as finding that out again would cost a trace.
_refusals: collections.deque[tuple[Any, type[UnsupportedError], str]] = collections.deque(maxlen=16)


@contextmanager
def keeping_programs() -> Iterator[None]:
    """In this block no program is dropped, however many there are."""
    token = _kept.set(set())
    try:
        yield
    finally:
        _kept.reset(token)


def choose(
    group: Group, work: Workload, machine: Machine, backend: str, on_traced: OnTraced
) -> tuple[tuple[Tiling, Programs], str]:
    """A group's tiling and programs, and the backend's name with any reason for using XLA."""

    def on_kernels() -> tuple[Tiling, Programs]:
        if backend == "kernel":
            # Only a refusal's reason is remembered, and this caller is to hear all of it.
            _refusals.clear()
        tiling = kernel_tiling(work, machine)
        if backend == "auto" and (reason := why_xla_is_better(work, tiling, machine)):
            raise UnsupportedError(reason)
        return tiling, _programs(group, tiling.backend, on_traced)

    def on_xla(machine: Machine = machine) -> tuple[Tiling, Programs]:
        tiling = xla_tiling(work, machine)
        programs = _programs(group, tiling.backend, on_traced)
        if programs.must_run_alone and len(machine.devices) > 1:
            return on_xla(machine._replace(devices=machine.devices[:1]))
        return tiling, programs

    return on_backend(backend, on_kernels, on_xla)


def _programs(group: Group, backend: Backend, on_traced: OnTraced) -> Programs:
    stages = group.stages._replace(target=backend.target)
    inputs = Signature.of((group.shared, group.inputs(np.zeros(1, int))), (None, 0))
    key = stages, backend, inputs
    for refused, kind, what in _refusals:
        if refused == key:
            raise kind(what)
    programs = _alive.get(key)
    if programs is None:
        try:
            with stages.loop.tracing():
                programs = _build(stages, backend, inputs, on_traced)
            if backend.target == "gpu":
                _try_out(programs, group, backend)
        except UnsupportedError as error:
            _refusals.append((key, type(error), error.what))
            raise
        _alive[key] = programs
    _kept.get(set()).add(programs)
    if programs in _latest:
        _latest.remove(programs)
    _latest.append(programs)
    for stale in [each for each in _latest if isinstance(each.begin, Sharded)][:-_MOST_ON_XLA]:
        _latest.remove(stale)
    return programs


def _build(stages: Stages, backend: Backend, inputs: Signature, on_traced: OnTraced) -> Programs:
    def build(function: Any, *more: tuple[Any, bool]) -> Executable:
        executable = backend.build(function, inputs.extended(*more))
        on_traced(executable)
        return executable

    begin = build(stages.begin)
    progress = begin.results, True
    advance = build(stages.advance, progress, (Stops.of(0, [(0, Action.NOTHING)]), False))
    return Programs(begin, advance, build(stages.finish, progress))


def _try_out(programs: Programs, group: Group, backend: Backend) -> None:
    """A kernel's first call on a GPU is checked against the CPU, so make it a short one."""
    indices = np.linspace(0, group.size - 1, backend.padded(1)).astype(int)
    inputs = backend.place(group.shared, False), backend.place(group.inputs(indices), True)
    stops = Stops.of(0, [(0, Action.RECORD), (1, Action.NOTHING), (4, Action.RECORD)])
    progress, _ = programs.advance(*inputs, programs.begin(*inputs), stops)
    programs.finish(*inputs, progress)
