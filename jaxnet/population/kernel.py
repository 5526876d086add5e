"""What a device does with one tile of runs: begin, advance, measure."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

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


class Shared(NamedTuple):
    """What all the runs of a group have in common."""

    train: Pool
    test: Pool | None
    start: MLP | None
    steps_per_epoch: Int[Array, ""]


class Progress(NamedTuple):
    """A tile between two calls, in the order of axes that its layout likes."""

    state: State
    salt: UInt32[Array, "..."]


class Kernel(NamedTuple):
    """The static side of a group. Its methods take and give arrays with the runs first."""

    architecture: Architecture
    loss: str | Loss
    targets: Targets
    tiling: Tiling
    record: tuple[tuple[str, Metric], ...]

    def begin(self, shared: Shared, runs: Runs) -> Progress:
        def draw(runs: Runs) -> tuple[MLP, UInt32[Array, " 2"]]:
            key = jax.random.key(runs.seeds)
            return first_network(runs.recipe, shared.train, key, shared.start)

        def begin(runs: Runs, net: MLP, salt: UInt32[Array, "..."]) -> Progress:
            return Progress(self._learner(shared, runs, salt).begin(net), salt)

        layout = self.tiling.layout
        return layout.over_runs(begin)(*layout.spread((runs, *jax.vmap(draw)(runs))))

    def advance(
        self, shared: Shared, runs: Runs, progress: Progress, span: Int[Array, " 2"]
    ) -> Progress:
        """Take steps `span[0]` up to `span[1]`."""

        def advance(runs: Runs, progress: Progress) -> Progress:
            learner = self._learner(shared, runs, progress.salt)
            state, _ = learner.advance(progress.state, span[0], span[1] - span[0])
            return progress._replace(state=state)

        layout = self.tiling.layout
        return layout.over_runs(advance)(layout.spread(runs), progress)

    def measure(
        self, shared: Shared, runs: Runs, progress: Progress
    ) -> tuple[dict[str, Float[Array, "runs ..."]], Float[Array, "runs parameters"]]:
        """The curves' values now, and the networks themselves."""
        layout, net = self.tiling.layout, progress.state.net

        def score(pool: Pool) -> Scores:
            def one(net: MLP, subset: Int[Array, "..."]) -> Scores:
                return self._examiner().scores(net, Rows(pool, subset))

            return layout.over_runs(one)(net, runs.subsets)

        values = score(shared.train)._asdict()
        if shared.test is not None:
            held_out = score(shared.test)
            values |= {"test_loss": held_out.loss, "test_accuracy": held_out.accuracy}
        if self.targets == "numbers":
            values = {name: value for name, value in values.items() if "accuracy" not in name}
        nets = layout.collect(net)
        for name, metric in self.record:
            values[name] = jnp.asarray(jax.vmap(metric)(nets), net.dtype)
        return values, flatten(nets)

    def gradient_norm(
        self, shared: Shared, runs: Runs, parameters: Float[Array, "runs parameters"]
    ) -> Float[Array, " runs"]:
        def gradient(net: MLP, subset: Int[Array, "..."]) -> MLP:
            return self._examiner().gradient(net, Rows(shared.train, subset))

        layout = self.tiling.layout
        nets = layout.spread(self.architecture.unflatten(parameters))
        gradients = layout.collect(layout.over_runs(gradient)(nets, runs.subsets))
        norms: Array = jnp.linalg.norm(flatten(gradients), axis=1)
        return norms

    def _learner(self, shared: Shared, runs: Runs, salt: UInt32[Array, "..."]) -> Learner:
        rows = Rows(shared.train, runs.subsets)
        return Learner(runs.recipe, rows, salt, shared.steps_per_epoch, self.tiling.layout)

    def _examiner(self) -> Examiner:
        loss = get_loss(self.loss, self.architecture.activations[-1])
        return Examiner(loss, self.targets, self.tiling.layout, self.tiling.chunk)
