"""One run of a sweep, as three functions that a backend compiles: begin, advance and finish.

A *stop* is a step at which `advance` pauses the loop, usually to measure the run.
"""

import functools
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from jaxnet.checks import Numbers
from jaxnet.compiler.cost import bytes_of
from jaxnet.experiment.loop import Loop, Measurements, RunInputs, Step, Target

# One call of `advance` makes at most this many stops, and fewer if its measurements are large.
MOST_STOPS, _BYTES_PER_CALL = 32, 2**13


class Best(NamedTuple):
    """The best state so far, its score (less is better), and its step: -1 before there is one."""

    candidate: PyTree
    score: Float[Array, "*runs"]
    step: Int[Array, "*runs"]


class Progress(NamedTuple):
    """A run between two calls. `stopped` is the step at which `until` held, or -1 before that."""

    state: PyTree
    best: Best | None
    stopped: Int[Array, "*runs"] | None


class Action(IntEnum):
    """What to do at a stop."""

    NOTHING = 0
    MEASURE = 1
    # Only a recorded step can be a run's best, or stop it.
    RECORD = 2


class Stops(NamedTuple):
    """The work of one call: from step `first`, the first `length` of `steps` and `actions`."""

    first: Int[Numbers, ""]
    length: Int[Numbers, ""]
    steps: Int[Numbers, " stops"]
    actions: Int[Numbers, " stops"]

    @classmethod
    def of(cls, first: int, stops: list[tuple[int, Action]]) -> "Stops":
        table = np.zeros((2, MOST_STOPS), np.int32)
        table[:, : len(stops)] = np.transpose(stops)
        return cls(np.array(first, np.int32), np.array(len(stops), np.int32), *table)


class Stages(NamedTuple):
    """A loop with records, `until` and `keep_best` added. Equal `Stages` share their programs.

    `best_by` has the measurement that `keep_best` goes by, and 1 if more is better or else -1.
    """

    loop: Loop
    best_by: tuple[str, int] | None
    stops_early: bool
    target: Target = "xla"

    def begin(self, shared: PyTree, inputs: RunInputs) -> Progress:
        state, never, best = self.loop.begin(shared, inputs), jnp.full((), -1, jnp.int32), None
        if self.best_by:
            best = Best(self.loop.candidate(inputs, state), jnp.full((), jnp.nan, float), never)
        return Progress(state, best, never if self.stops_early else None)

    def advance(
        self, shared: PyTree, inputs: RunInputs, progress: Progress, stops: Stops
    ) -> tuple[Progress, Measurements]:
        """Run through `stops`, and give the measurements at each, without returning to Python."""
        run = self.loop.bind(shared, inputs, self.target)
        measure = jax.jit(lambda state, step: run.measure(state, step))

        def go(progress: Progress, now: Step, step: Step, action: Int[Array, ""]) -> Any:
            state, best, stopped = run.advance(progress.state, now, step - now), *progress[1:]
            measures, records = action > Action.NOTHING, action == Action.RECORD
            values = jax.lax.cond(measures, measure, lambda *_: blank, state, step)
            if self.best_by and best is not None:
                name, direction = self.best_by
                score = -direction * values[name].astype(best.score.dtype)
                wins = records & ((score < best.score) | jnp.isnan(best.score))
                best = _select(wins, Best(self.loop.candidate(inputs, state), score, step), best)
            if stopped is not None:
                stopped = jnp.where(records & run.should_stop(values, step), step, stopped)
            return Progress(run.reset(state, measures), best, stopped), values

        def visit(stop: Int[Array, ""], carry: Any) -> Any:
            now, progress, history = carry
            step, action = (jnp.asarray(column)[stop] for column in (stops.steps, stops.actions))
            progress, values = self._unless_stopped(
                progress.stopped, lambda: go(progress, now, step, action), (progress, blank)
            )
            history = {
                name: jax.lax.dynamic_update_index_in_dim(history[name], value, stop, 0)
                for name, value in values.items()
            }
            return step, progress, history

        blank = jax.tree.map(jnp.zeros_like, measure.eval_shape(progress.state, stops.first))
        slots = np.clip(_BYTES_PER_CALL // sum(map(bytes_of, blank.values())), 1, MOST_STOPS)
        history = {name: jnp.zeros((slots, *a.shape), a.dtype) for name, a in blank.items()}
        carry = (stops.first, progress, history)
        _, progress, history = jax.lax.fori_loop(np.int32(0), stops.length, visit, carry)
        return progress, history

    def finish(
        self, shared: PyTree, inputs: RunInputs, progress: Progress
    ) -> tuple[list[Array], Measurements]:
        return self.loop.finish(shared, inputs, self.target, progress.state, progress.best)

    def _unless_stopped(self, stopped: Step | None, go: Any, stay: Any) -> Any:
        if stopped is None:
            return go()
        if self.target != "xla":
            return jax.lax.cond(stopped < 0, go, lambda: stay)
        # `vmap` would run both branches, and give each run its own copy of all that they read.
        return _select(stopped < 0, go(), stay)


def _select(condition: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, condition), new, old)
