"""One run of a sweep, in three functions: begin, advance and finish. A back end makes it many."""

import functools
import operator
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxnet.checks import Numbers
from jaxnet.engine.measures import Targets, gradient_norm, score
from jaxnet.network.flat import Architecture, flatten
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP
from jaxnet.training.batches import Count, Pool, Rows
from jaxnet.training.learner import Learner, State, first_state
from jaxnet.training.preparation import first_network
from jaxnet.training.recipe import Recipe

Metric: TypeAlias = Callable[[MLP], Array]
Measurements: TypeAlias = dict[str, Float[Array, "..."]]

SCORES = ("loss", "accuracy", "test_loss", "test_accuracy")
# The most stops that one call of `advance` can make.
STOPS = 32


class Shared(NamedTuple):
    """What all the runs of a group have in common."""

    train: Pool
    test: Pool | None
    start: MLP | None
    steps_per_epoch: Count
    all_steps: Count


class Own(NamedTuple):
    """What tells a run from the others of its group. Only the recipe's float fields differ."""

    seed: UInt32[Numbers, "*runs"]
    recipe: Recipe
    subset: Int[Numbers, "*runs"]


class Best(NamedTuple):
    """The network of least held-out loss so far, and its step: -1 before there is one."""

    net: MLP
    loss: Float[Array, ""]
    step: Int[Array, ""]


class Progress(NamedTuple):
    """A run between two calls."""

    state: State
    salt: UInt32[Array, " 2"]
    best: Best | None


class Finish(NamedTuple):
    """The network to report, and whether nothing had overflowed by the end."""

    parameters: Float[Array, " parameters"]
    grad_norm: Float[Array, ""]
    finite: Bool[Array, ""]


class Action(IntEnum):
    """What to do at a stop."""

    NOTHING = 0
    MEASURE = 1
    MEASURE_AND_KEEP_BEST = 2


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
    """What is fixed when a group's programs are compiled. `chunk` is as for a `Learner`."""

    architecture: Architecture
    loss: str | Loss
    targets: Targets
    record: tuple[tuple[str, Metric], ...]
    keep_best: bool
    # Unused here, but a function that now computes something else makes these other stages.
    behaviour: str
    chunk: int = 1

    def begin(self, shared: Shared, own: Own) -> Progress:
        def draw(own: Own, shared: Shared) -> Any:
            return first_network(own.recipe, shared.train, jax.random.key(own.seed), shared.start)

        # Under `vmap`, the rbg generators would give all runs numbers from the first one's key.
        in_turn = "rbg" in str(jax.config.values["jax_default_prng_impl"])
        net, salt = (jax.custom_batching.sequential_vmap(draw) if in_turn else draw)(own, shared)
        best = Best(net, jnp.zeros((), net.dtype), jnp.full((), -1, jnp.int32))
        return Progress(first_state(own.recipe, net), salt, best if self.keep_best else None)

    def advance(
        self, shared: Shared, own: Own, progress: Progress, route: Route
    ) -> tuple[Progress, Measurements]:
        """Also gives what was measured at each stop, which spares a return to Python for it."""
        rows = Rows(shared.train, own.subset)
        learner = Learner(
            own.recipe, rows, progress.salt, shared.steps_per_epoch, shared.all_steps, self.chunk
        )

        def go_to(stop: Int[Array, ""], carry: Any) -> Any:
            now, state, best, history = carry
            step, action = (jnp.asarray(column)[stop] for column in (route.steps, route.actions))
            state, _ = learner.advance(state, now, step - now)
            values = jax.lax.cond(action > Action.NOTHING, measure, lambda _: blank, state.net)
            if best is not None:
                best = _better(best, Best(state.net, values["test_loss"], step), action)
            history = {
                name: jax.lax.dynamic_update_index_in_dim(history[name], value, stop, 0)
                for name, value in values.items()
            }
            return step, state, best, history

        measure = jax.jit(lambda net: self._measure(shared, own, net))
        blank = jax.tree.map(jnp.zeros_like, measure.eval_shape(progress.state.net))
        history = {name: jnp.zeros((STOPS, *a.shape), a.dtype) for name, a in blank.items()}
        carry = (route.first, progress.state, progress.best, history)
        _, state, best, history = jax.lax.fori_loop(np.int32(0), route.length, go_to, carry)
        return Progress(state, progress.salt, best), history

    def finish(self, shared: Shared, own: Own, last: State, kept: MLP | None) -> Finish:
        net, rows = kept or last.net, Rows(shared.train, own.subset).whole(self.chunk)
        norm = gradient_norm(net, rows, get_loss(self.loss, net.output))
        # Adam's squares, or the norm that clipping takes, can overflow and stop a run dead.
        start = first_state(own.recipe, jax.tree.map(jnp.zeros_like, last.net))
        finite = [
            (jnp.isfinite(now) | ~jnp.isfinite(then)).all()
            for now, then in zip(*map(jax.tree.leaves, (last, start)), strict=True)
            if jnp.issubdtype(now.dtype, jnp.floating)
        ]
        return Finish(flatten(net), norm, functools.reduce(operator.and_, finite, norm < jnp.inf))

    def _measure(self, shared: Shared, own: Own, net: MLP) -> Measurements:
        loss, values = get_loss(self.loss, net.output), {}
        for prefix, pool in (("", shared.train), ("test_", shared.test)):
            if pool is not None:
                scores = score(net, Rows(pool, own.subset).whole(self.chunk), loss, self.targets)
                values[f"{prefix}loss"] = scores.loss
                if self.targets != "numbers":
                    values[f"{prefix}accuracy"] = scores.accuracy
                values.setdefault("worst_error", scores.worst_error)
        return values | {name: jnp.asarray(metric(net), net.dtype) for name, metric in self.record}


def _better(old: Best, new: Best, action: Int[Array, ""]) -> Best:
    wins = (action == Action.MEASURE_AND_KEEP_BEST) & ((new.loss < old.loss) | (old.step < 0))
    best: Best = jax.tree.map(lambda a, b: jnp.where(wins, a, b), new, old)
    return best
