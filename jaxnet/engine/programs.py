"""A group's three programs, on the back end that suits it."""

import collections
import warnings
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxnet.checks import has_x64
from jaxnet.compiler.graph import UnsupportedError
from jaxnet.compiler.program import Signature
from jaxnet.compiler.targets.cards import CardError
from jaxnet.engine.backends import Backend, CardBackend, Executable
from jaxnet.engine.groups import Group
from jaxnet.engine.machine import Machine
from jaxnet.engine.stages import Action, Route, Stages
from jaxnet.engine.tiling import Tiling, Workload, kernel_tiling, why_xla_is_quicker, xla_tiling

Announce: TypeAlias = Callable[[Executable], None]

BACKENDS = ("auto", "kernel", "xla")


@dataclass(frozen=True, eq=False)
class Programs:
    begin: Executable
    advance: Executable
    finish: Executable

    def __iter__(self) -> Iterator[Executable]:
        return iter((self.begin, self.advance, self.finish))


# Programs live while a sweep needs them, and the latest few stay for the next sweep.
_alive: "weakref.WeakValueDictionary[Any, Programs]" = weakref.WeakValueDictionary()
_latest: collections.deque[Programs] = collections.deque(maxlen=16)
# Finding again that a kernel can't be had would cost a trace.
_refusals: collections.deque[tuple[Any, type[UnsupportedError], str]] = collections.deque(maxlen=16)


def choose(
    group: Group, work: Workload, machine: Machine, backend: str, announce: Announce
) -> tuple[Tiling, Programs, str]:
    """Also gives the back end in words, with the reason if "auto" chose XLA."""
    reason = None
    if backend != "xla":
        try:
            tiling = kernel_tiling(work, machine)
            reason = why_xla_is_quicker(work, tiling, machine) if backend == "auto" else None
            if reason is None:
                return tiling, _programs(group, tiling.backend, announce), "kernel"
        except UnsupportedError as error:
            if backend == "kernel":
                raise
            reason = error.what
            if isinstance(error, CardError):
                warnings.warn(f"XLA is used, as the GPU kernel had {reason}", stacklevel=5)
    tiling = xla_tiling(work, machine)
    return (
        tiling,
        _programs(group, tiling.backend, announce),
        f"xla ({reason})" if reason else "xla",
    )


def _programs(group: Group, backend: Backend, announce: Announce) -> Programs:
    stages = group.stages._replace(chunk=backend.chunk, skips_branches=backend.skips_branches)
    inputs = Signature.of((group.shared, group.own(np.zeros(1, int))), (None, 0))
    key = stages, backend, inputs
    for refused, kind, what in _refusals:
        if refused == key:
            raise kind(what)
    programs = _alive.get(key)
    if programs is None:
        # The x64 switch would put stray float64 in our own float32 code. Users' functions are
        # traced under it all the same, as it changes what they draw.
        x64 = has_x64() and (group.floats.dtype == "float64" or bool(stages.behaviour))
        try:
            with jax.enable_x64(x64), jax.numpy_rank_promotion("allow"):
                programs = _build(stages, backend, inputs, announce)
            if isinstance(backend, CardBackend):
                _try_out(programs, group, backend)
        except UnsupportedError as error:
            _refusals.append((key, type(error), error.what))
            raise
        _alive[key] = programs
    if programs in _latest:
        _latest.remove(programs)
    _latest.append(programs)
    return programs


def _build(stages: Stages, backend: Backend, inputs: Signature, announce: Announce) -> Programs:
    def build(function: Any, *more: tuple[Any, bool]) -> Executable:
        executable = backend.build(function, inputs.extended(*more))
        announce(executable)
        return executable

    begin = build(stages.begin)
    progress = begin.results, True
    advance = build(stages.advance, progress, (Route.of(0, [(0, Action.NOTHING)]), False))
    return Programs(begin, advance, build(stages.finish, progress))


def _try_out(programs: Programs, group: Group, backend: Backend) -> None:
    """A kernel's first call on a card is checked against the CPU, so make it a short one."""
    places = np.linspace(0, group.size - 1, backend.padded(1)).astype(int)
    # A schedule must see some progress, even if this group has no steps.
    length: Any = np.int32(8)
    shared = group.shared._replace(all_steps=length)
    inputs = backend.place(shared, per_run=False), backend.place(group.own(places), per_run=True)
    route = Route.of(0, [(0, Action.RECORD), (1, Action.NOTHING), (4, Action.RECORD)])
    progress, _ = programs.advance(*inputs, programs.begin(*inputs), route)
    programs.finish(*inputs, progress)
