"""The training loop, which `train` and `sweep` both run."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree, UInt32

from jaxnet.network.backprop import backward
from jaxnet.network.examples import Batch
from jaxnet.network.layout import Layout
from jaxnet.network.losses import get_loss
from jaxnet.network.mlp import MLP
from jaxnet.training.batches import Rows, cut
from jaxnet.training.optimizers import adam, sgd
from jaxnet.training.recipe import SCHEDULES, Recipe
from jaxnet.training.shuffle import shuffled

Step = int | Int[Array, ""]

# The shuffle is worked out for about this many rows at a time: enough to vectorize.
_ROWS_AHEAD = 128


class State(NamedTuple):
    net: MLP
    optimizer: PyTree


class Learner(NamedTuple):
    """What stays the same while a run learns."""

    recipe: Recipe
    rows: Rows
    salt: UInt32[Array, "2 *runs"]
    steps_per_epoch: Step
    layout: Layout

    def begin(self, net: MLP) -> State:
        def init(recipe: Recipe, net: MLP) -> PyTree:
            return optimizer_of(recipe, 1.0).init(net)

        # Weak types would change after the first step, and with them the compiled program.
        fresh = self._isolated(init)(self.recipe, net)
        return State(net, jax.tree.map(lambda array: jnp.asarray(array, array.dtype), fresh))

    def advance(
        self, state: State, first: Step, steps: Step
    ) -> tuple[State, Float[Array, "*runs"]]:
        """Take `steps` steps from step `first`. Also sums the losses of the rows that they use."""
        batch_size, most_batches = cut(self.rows.pool.most_rows, self.recipe.batch_size)
        whole = self.rows.batch(0, batch_size, self.layout) if most_batches == 1 else None

        def learn(step: Step, carry: Any, chosen: Int[Array, "rows *runs"] | None = None) -> Any:
            state, total = carry
            index = step % self.steps_per_epoch
            batch = whole or self.rows.batch(index, batch_size, self.layout, chosen)
            state, value = self._update(state, batch, step)
            return state, total + value * self.rows.size_of_batch(index, batch_size)

        start = (state, jnp.zeros(self.salt.shape[1:], state.net.dtype))
        if whole or not self.recipe.shuffle:
            state, total = jax.lax.fori_loop(first, first + steps, learn, start)
            return state, total

        ahead = max(1, _ROWS_AHEAD // batch_size)
        ahead = min(ahead, steps) if isinstance(steps, int) else ahead

        def learn_block(block: Step, carry: Any) -> Any:
            base = first + block * ahead
            chosen = self._order(base + jnp.arange(ahead, dtype=jnp.int32), batch_size)
            count = jnp.minimum(ahead, steps - block * ahead)
            return jax.lax.fori_loop(0, count, lambda i, c: learn(base + i, c, chosen[i]), carry)

        state, total = jax.lax.fori_loop(0, -(-steps // ahead), learn_block, start)
        return state, total

    def _order(self, steps: Int[Array, " steps"], batch_size: int) -> Int[Array, "steps rows ..."]:
        epochs, indices = jnp.divmod(steps, self.steps_per_epoch)
        positions = self.rows.positions(indices, batch_size, self.layout)
        epochs = self.layout.for_all_runs(epochs[:, None])
        return shuffled(positions, self.rows.size, self.salt, epochs)

    def _update(self, state: State, batch: Batch, step: Step) -> tuple[State, Float[Array, "..."]]:
        recipe, net = self.recipe, state.net
        value, gradients = backward(net, batch, get_loss(recipe.loss, net.output), self.layout)
        if recipe.clip_norm is not None:
            gradients = self.layout.each_run(_clip)(gradients, recipe.clip_norm)

        schedule = recipe.schedule if callable(recipe.schedule) else SCHEDULES[recipe.schedule]
        all_steps = jnp.asarray(recipe.epochs * self.steps_per_epoch, net.dtype)
        factor = jnp.asarray(schedule(jnp.asarray(step, net.dtype) / all_steps), net.dtype)

        def descend(recipe: Recipe, gradients: MLP, state: State) -> State:
            optimizer = optimizer_of(recipe, factor)
            updates, moments = optimizer.update(gradients, state.optimizer, state.net)
            return State(optax.apply_updates(state.net, updates), moments)

        return self._isolated(descend)(recipe, gradients, state), value

    def _isolated(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Show a user's optimizer one run at a time, as it may take norms over whole arrays."""
        return self.layout.each_run(function) if callable(self.recipe.optimizer) else function


def optimizer_of(recipe: Recipe, factor: float | Float[Array, ""]) -> optax.GradientTransformation:
    """The recipe's optimizer, with the schedule's `factor` on its rate."""
    rate = recipe.learning_rate * factor
    if callable(recipe.optimizer):
        made = recipe.optimizer(rate)
        if not isinstance(made, optax.GradientTransformation):
            raise TypeError("optimizer(learning_rate) must give an optax.GradientTransformation")
        return made
    if recipe.optimizer == "sgd":
        return sgd(rate, recipe.momentum)
    return adam(rate, weight_decay=recipe.weight_decay)


def _clip(gradients: MLP, norm: float | Float[Array, ""]) -> MLP:
    clipped: MLP = optax.clip_by_global_norm(norm).update(gradients, optax.EmptyState())[0]
    return clipped
