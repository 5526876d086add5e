"""One run of a sweep, in three functions: begin, advance and finish. A back end makes it many."""

import functools
import operator
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxnet.checks import Numbers
from jaxnet.engine.measures import Gauges, Measurements, gradient_norm
from jaxnet.training.architecture import Architecture
from jaxnet.training.data.batches import Count
from jaxnet.training.data.randomness import Salt, salt_of
from jaxnet.training.data.task import Source, rows_of
from jaxnet.training.learner import Learner, State, first_state
from jaxnet.training.objective import Objective
from jaxnet.training.recipe import Recipe
from jaxnet.training.skeleton import Params, flatten

# The most stops that one call of `advance` can make.
STOPS = 32


class Shared(NamedTuple):
    """What all the runs of a group have in common. A `tolerance` says what counts as solved."""

    train: Source
    test: Source | None
    tolerance: Float[Numbers, ""] | None
    steps_per_epoch: Count
    all_steps: Count


class Own(NamedTuple):
    """What tells a run from the others of its group. Only the recipe's floats differ."""

    seed: UInt32[Numbers, "*runs"]
    recipe: Recipe
    subset: Int[Numbers, "*runs"]
    start: Float[Numbers, "*runs parameters"] | None
    mask: Bool[Numbers, "*runs parameters"] | None


class Best(NamedTuple):
    """The network of least held-out loss so far, and its step: -1 before there is one."""

    net: Params
    loss: Float[Array, ""]
    step: Int[Array, ""]


class Progress(NamedTuple):
    """A run between two calls. `stopped` is the step at which `until` held, or -1 before that."""

    state: State
    salt: Salt
    best: Best | None
    stopped: Int[Array, ""] | None


class Finish(NamedTuple):
    """The network to report, and whether nothing had overflowed by the end."""

    parameters: Float[Array, " parameters"]
    grad_norm: Float[Array, ""]
    finite: Bool[Array, ""]


class Action(IntEnum):
    """What to do at a stop."""

    NOTHING = 0
    MEASURE = 1
    # Only a recorded epoch can be a run's best, or stop it.
    RECORD = 2


class Route(NamedTuple):
    """One call's way from step `first`: the first `length` of these steps, each with an action."""

    first: Int[Numbers, ""]
    length: Int[Numbers, ""]
    steps: Int[Numbers, " stops"]
    actions: Int[Numbers, " stops"]

    @classmethod
    def of(cls, first: int, stops: list[tuple[int, Action]]) -> "Route":
        table = np.zeros((2, STOPS), np.int32)
        table[:, : len(stops)] = np.transpose(stops)
        return cls(np.array(first, np.int32), np.array(len(stops), np.int32), *table)


class Stages(NamedTuple):
    """What is fixed when a group's programs are compiled. The back end sets the last two."""

    architecture: Architecture
    gauges: Gauges
    keep_best: bool
    # Unused here, but a function that now computes something else makes these other stages.
    behaviour: str
    chunk: int = 1
    skips_branches: bool = False

    def begin(self, shared: Shared, own: Own) -> Progress:
        net, salt = first_network(self.architecture, own)
        never = jnp.full((), -1, jnp.int32)
        best = Best(net, jnp.zeros((), own.recipe.dtype), never) if self.keep_best else None
        return Progress(
            first_state(own.recipe, net), salt, best, never if self.gauges.until else None
        )

    def advance(
        self, shared: Shared, own: Own, progress: Progress, route: Route
    ) -> tuple[Progress, Measurements]:
        """Also gives what was measured at each stop, which spares a return to Python for it."""
        objective = Objective(own.recipe, self.architecture, own.mask)
        lengths = shared.steps_per_epoch, shared.all_steps, self.chunk
        learner = Learner.of(objective, shared.train, own.subset, progress.salt, *lengths)
        test = None
        if shared.test is not None:
            test = rows_of(shared.test, own.recipe, progress.salt, own.subset)

        @jax.jit
        def measure(net: Params) -> Measurements:
            held_out = None if test is None else test.whole(self.chunk)
            return self.gauges.read(objective, net, learner.rows.whole(self.chunk), held_out)

        def go(progress: Progress, now: Any, step: Any, action: Any) -> Any:
            state, _ = learner.advance(progress.state, now, step - now)
            values = jax.lax.cond(action > Action.NOTHING, measure, lambda _: blank, state.net)
            _, salt, best, stopped = progress
            if best is not None:
                best = _better(best, Best(state.net, values["test_loss"], step), action)
            if stopped is not None:
                holds = self.gauges.holds(own.recipe.knobs, values, shared.tolerance)
                stopped = jnp.where(holds & (action == Action.RECORD), step, stopped)
            return Progress(state, salt, best, stopped), values

        def visit(stop: Int[Array, ""], carry: Any) -> Any:
            now, progress, history = carry
            step, action = (jnp.asarray(column)[stop] for column in (route.steps, route.actions))
            progress, values = self._unless_stopped(
                progress.stopped, lambda: go(progress, now, step, action), (progress, blank)
            )
            history = {
                name: jax.lax.dynamic_update_index_in_dim(history[name], value, stop, 0)
                for name, value in values.items()
            }
            return step, progress, history

        blank = jax.tree.map(jnp.zeros_like, measure.eval_shape(progress.state.net))
        history = {name: jnp.zeros((STOPS, *a.shape), a.dtype) for name, a in blank.items()}
        carry = (route.first, progress, history)
        _, progress, history = jax.lax.fori_loop(np.int32(0), route.length, visit, carry)
        return progress, history

    def finish(self, shared: Shared, own: Own, progress: Progress) -> Finish:
        last, net = progress.state, (progress.best or progress.state).net
        rows = rows_of(shared.train, own.recipe, progress.salt, own.subset).whole(self.chunk)
        norm = gradient_norm(Objective(own.recipe, self.architecture, own.mask), net, rows)
        # Adam's squares, or the norm that clipping takes, can overflow and stop a run dead.
        start = first_state(own.recipe, jax.tree.map(jnp.zeros_like, last.net))
        finite = [
            (jnp.isfinite(now) | ~jnp.isfinite(then)).all()
            for now, then in zip(*map(jax.tree.leaves, (last, start)), strict=True)
            if jnp.issubdtype(now.dtype, jnp.floating)
        ]
        return Finish(flatten(net), norm, functools.reduce(operator.and_, finite, norm < jnp.inf))

    def _unless_stopped(self, stopped: Int[Array, ""] | None, go: Any, stay: Any) -> Any:
        if stopped is None:
            return go()
        if self.skips_branches:
            return jax.lax.cond(stopped < 0, go, lambda: stay)
        # `vmap` would run both branches, and give each run its own copy of all that they read.
        return jax.tree.map(functools.partial(jnp.where, stopped < 0), go(), stay)


def first_network(architecture: Architecture, own: Own) -> tuple[Params, Salt]:
    """All that a seed decides comes from these two."""

    def draw(own: Own) -> tuple[Params, Salt]:
        key = jax.random.key(own.seed)
        return Objective(own.recipe, architecture, own.mask).first(key, own.start), salt_of(key)

    # Under `vmap`, the rbg generators would give all runs numbers from the first one's key.
    in_turn = "rbg" in str(jax.config.values["jax_default_prng_impl"])
    net, salt = (jax.custom_batching.sequential_vmap(draw) if in_turn else draw)(own)
    return net, salt


def _better(old: Best, new: Best, action: Int[Array, ""]) -> Best:
    wins = (action == Action.RECORD) & ((new.loss < old.loss) | (old.step < 0))
    best: Best = jax.tree.map(lambda a, b: jnp.where(wins, a, b), new, old)
    return best
