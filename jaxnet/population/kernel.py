"""What a device does with one tile of runs: begin, advance and finish."""

from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxnet.network.checks import Numbers
from jaxnet.network.flat import Architecture, flatten
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP
from jaxnet.population.groups import Runs
from jaxnet.population.measures import Examiner, Scores
from jaxnet.population.plan import Metric
from jaxnet.population.tasks import Targets
from jaxnet.population.tiling import Tiling
from jaxnet.training.batches import Pool, Rows
from jaxnet.training.learner import Learner, State
from jaxnet.training.preparation import first_network

Measurements = dict[str, Float[Array, "runs ..."]]


class Shared(NamedTuple):
    """What all the runs of a group have in common."""

    train: Pool
    test: Pool | None
    start: MLP | None
    steps_per_epoch: Int[Array, ""]


class Best(NamedTuple):
    """Each run's network of least held-out loss so far, and its step: -1 before there is one."""

    parameters: Float[Array, "runs parameters"]
    loss: Float[Array, " runs"]
    step: Int[Array, " runs"]


class Progress(NamedTuple):
    """A tile between two calls. `state` and `salt` have their axes in the layout's order."""

    step: Int[Array, ""]
    state: State
    salt: UInt32[Array, "..."]
    best: Best | None


class Ending(NamedTuple):
    """The networks to report, the steps that they are from, and whether the last were finite."""

    parameters: Float[Array, "runs parameters"]
    step: Int[Array, " runs"]
    grad_norm: Float[Array, " runs"]
    finite: Bool[Array, " runs"]


class Action(IntEnum):
    """What to do at the end of a leg of training."""

    END = 0
    PAUSE = 1
    MEASURE = 2
    MEASURE_AND_KEEP_BEST = 3


class Kernel(NamedTuple):
    """The static side of a group. Its methods take and give arrays with the runs first."""

    architecture: Architecture
    loss: str | Loss
    targets: Targets
    tiling: Tiling
    record: tuple[tuple[str, Metric], ...]
    keep_best: bool
    # Unused here, but a function that now computes something else makes this another kernel.
    behaviour: str

    def begin(self, shared: Shared, runs: Runs) -> Progress:
        def draw(runs: Runs) -> tuple[MLP, UInt32[Array, " 2"]]:
            key = jax.random.key(runs.seeds)
            return first_network(runs.recipe, shared.train, key, shared.start)

        def begin(runs: Runs, net: MLP, salt: UInt32[Array, "..."]) -> tuple[State, Array]:
            return self._learner(shared, runs, salt).begin(net), salt

        layout, count = self.tiling.layout, len(runs.seeds)
        nets, salts = jax.vmap(draw)(runs)
        state, salt = layout.over_runs(begin)(*layout.spread((runs, nets, salts)))
        best = Best(flatten(nets), jnp.zeros(count, nets.dtype), jnp.full(count, -1, jnp.int32))
        return Progress(jnp.int32(0), state, salt, best if self.keep_best else None)

    def advance(
        self, shared: Shared, runs: Runs, progress: Progress, legs: Int[Array, "legs 2"]
    ) -> tuple[Progress, Measurements]:
        """Follow an itinerary: each leg is a step to train up to, and an `Action` to take there.

        Also gives what was measured, as (runs, legs). Measuring here spares a return to Python
        at every recorded epoch.
        """

        def follow(leg: Int[Array, ""], carry: tuple[Progress, Measurements]) -> Any:
            progress, history = carry
            end, action = legs[leg]
            progress = self._train(shared, runs, progress, end)
            values = jax.lax.cond(action >= Action.MEASURE, measure, lambda _: blank, progress)
            if self.keep_best:
                progress = self._keep_best(progress, values["test_loss"], action)
            return progress, {name: history[name].at[leg].set(values[name]) for name in values}

        measure = jax.jit(lambda progress: self._measure(shared, runs, progress.state.net))
        blank = jax.tree.map(jnp.zeros_like, measure.eval_shape(progress))
        history = {name: jnp.zeros((len(legs), *a.shape), a.dtype) for name, a in blank.items()}
        count = jnp.sum(legs[:, 1] != Action.END)
        progress, history = jax.lax.fori_loop(0, count, follow, (progress, history))
        return progress, {name: values.swapaxes(0, 1) for name, values in history.items()}

    def finish(self, shared: Shared, runs: Runs, progress: Progress) -> Ending:
        def gradient(net: MLP, subset: Int[Numbers, "..."]) -> MLP:
            return self._examiner().gradient(net, Rows(shared.train, subset))

        layout, net = self.tiling.layout, progress.state.net
        parameters, steps = flatten(layout.collect(net)), jnp.full(len(runs.seeds), progress.step)
        finite = jnp.isfinite(parameters).all(axis=1)
        if progress.best is not None:
            parameters, _, steps = progress.best
            net = layout.spread(self.architecture.unflatten(parameters))
        gradients = layout.collect(layout.over_runs(gradient)(net, runs.subsets))
        return Ending(parameters, steps, jnp.linalg.norm(flatten(gradients), axis=1), finite)

    def _train(self, shared: Shared, runs: Runs, progress: Progress, end: Array) -> Progress:
        def train(runs: Runs, state: State, salt: UInt32[Array, "..."]) -> State:
            learner = self._learner(shared, runs, salt)
            return learner.advance(state, progress.step, end - progress.step)[0]

        layout = self.tiling.layout
        state = layout.over_runs(train)(layout.spread(runs), progress.state, progress.salt)
        return progress._replace(step=end, state=state)

    def _measure(self, shared: Shared, runs: Runs, net: MLP) -> Measurements:
        layout = self.tiling.layout

        def score(pool: Pool) -> Scores:
            def one(net: MLP, subset: Int[Numbers, "..."]) -> Scores:
                return self._examiner().scores(net, Rows(pool, subset))

            return layout.over_runs(one)(net, runs.subsets)

        values = score(shared.train)._asdict()
        if shared.test is not None:
            held_out = score(shared.test)
            values |= {"test_loss": held_out.loss, "test_accuracy": held_out.accuracy}
        if self.targets == "numbers":
            values = {name: value for name, value in values.items() if "accuracy" not in name}
        for name, metric in self.record:
            values[name] = jnp.asarray(jax.vmap(metric)(layout.collect(net)), net.dtype)
        return values

    def _keep_best(
        self, progress: Progress, loss: Float[Array, " runs"], action: Int[Array, ""]
    ) -> Progress:
        best = progress.best
        assert best is not None
        better = (action == Action.MEASURE_AND_KEEP_BEST) & ((loss < best.loss) | (best.step < 0))
        parameters = flatten(self.tiling.layout.collect(progress.state.net))
        best = Best(
            jnp.where(better[:, None], parameters, best.parameters),
            jnp.where(better, loss, best.loss),
            jnp.where(better, progress.step, best.step),
        )
        return progress._replace(best=best)

    def _learner(self, shared: Shared, runs: Runs, salt: UInt32[Array, "..."]) -> Learner:
        rows = Rows(shared.train, runs.subsets)
        return Learner(runs.recipe, rows, salt, shared.steps_per_epoch, self.tiling.layout)

    def _examiner(self) -> Examiner:
        loss = get_loss(self.loss, self.architecture.activations[-1])
        return Examiner(loss, self.targets, self.tiling.layout, self.tiling.chunk)
