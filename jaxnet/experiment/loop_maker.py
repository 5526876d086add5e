"""Making an experiment's loop, with the checks that take more than one trace."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax

from jaxnet.experiment.experiment import Experiment
from jaxnet.experiment.functions import TracedFunctions
from jaxnet.experiment.skeleton import Skeleton
from jaxnet.experiment.stepping import ExperimentLoop
from jaxnet.experiment.tracing import check_pure, fresh_traces

_kept: ContextVar[dict[Any, ExperimentLoop | None]] = ContextVar("kept")


@contextmanager
def keeping_loops() -> Iterator[None]:
    """Reuse loops within a block whose sweeps differ only in seeds and knobs, as a search's do."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


class LoopMaker:
    """Makes the loops of one sweep."""

    def __init__(
        self, data: Skeleton | None, arrays: list[Any], until: Callable[..., Any] | None
    ) -> None:
        self._data, self._arrays, self._until = data, arrays, until
        self._loops = _kept.get({})

    def loop(self, experiment: Experiment, traces_floats: bool = True) -> ExperimentLoop:
        with fresh_traces():
            functions = TracedFunctions(experiment, self._data, self._arrays, traces_floats)
            functions.trace_the_rest()
            return ExperimentLoop(functions, self._until)

    def shared_loop(self, experiment: Experiment) -> ExperimentLoop | None:
        """A loop for all values of the float knobs, or None if each needs a loop of its own.

        It is None where a module holds a knob: traced, that would be an array, and be trained.
        """
        # The count of steps reaches a program as a number, and so is no part of what is compiled.
        if (structure := jax.tree.structure(experiment.knobs)) not in self._loops:
            self._loops[structure] = self._checked_loop(experiment)
        return self._loops[structure]

    def _checked_loop(self, experiment: Experiment) -> ExperimentLoop | None:
        loop = self.loop(experiment)
        cached = _check_cache(loop.digest)
        if not cached:
            again = self.loop(experiment)
            parts = (
                experiment.init,
                experiment.step,
                experiment.measure,
                experiment.keep,
                self._until,
            )
            for function, first, second in zip(parts, loop.traces, again.traces, strict=False):
                check_pure([function or experiment.init], first, second)
            cached.append(self._shares_floats(again.functions))
        return loop if cached[0] else None

    def _shares_floats(self, traced: TracedFunctions) -> bool:
        experiment = traced.experiment
        if not jax.tree.leaves(experiment.knobs):
            return True
        if traced.is_bare:
            with fresh_traces():
                plain = TracedFunctions(experiment, self._data, self._arrays, traces_floats=False)
        else:
            plain = self.loop(experiment, traces_floats=False).functions
        return plain.scalars_carried == traced.scalars_carried


@functools.lru_cache(maxsize=256)
def _check_cache(digest: str) -> list[bool]:
    """A cache slot for whether a loop shares its floats, so a repeated sweep traces only once."""
    return []
