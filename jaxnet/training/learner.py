"""The training loop, which `train` and `sweep` both run."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PyTree

from jaxnet.training.data.batches import Chunks, Count, Rows, cut
from jaxnet.training.data.randomness import Salt, Stream, shuffled, stream_key
from jaxnet.training.data.task import RowsOfEpoch, Source, fresh_rows, rows_of
from jaxnet.training.knobs import name_of
from jaxnet.training.objective import Objective
from jaxnet.training.optimizers import adam, sgd
from jaxnet.training.recipe import Recipe
from jaxnet.training.schedules import SCHEDULES
from jaxnet.training.skeleton import Params

# The shuffle is worked out for about this many rows at a time: enough to vectorize.
_ROWS_AHEAD = 128


class State(NamedTuple):
    net: Params
    optimizer: PyTree


class Learner(NamedTuple):
    """What stays the same while a run learns. A gradient is summed over `chunk` rows at a time."""

    objective: Objective
    rows: Rows
    fresh: RowsOfEpoch | None
    salt: Salt
    steps_per_epoch: Count
    all_steps: Count
    chunk: int

    @classmethod
    def of(
        cls, objective: Objective, source: Source, subset: Any, salt: Salt, *lengths: Any
    ) -> "Learner":
        rows = rows_of(source, objective.recipe, salt, subset)
        return cls(objective, rows, fresh_rows(source, objective.recipe, salt), salt, *lengths)

    def advance(self, state: State, first: Count, steps: Count) -> tuple[State, Float[Array, ""]]:
        """Take `steps` steps from step `first`. Also sums the losses of the rows that they use."""
        carry, fresh = (state, jnp.zeros((), self.objective.recipe.dtype)), self.fresh
        if fresh is None:
            return self._learn(carry, first, steps)

        def learn_epoch(epoch: Int[Array, ""], carry: Any) -> Any:
            begin = jnp.maximum(first, epoch * self.steps_per_epoch)
            end = jnp.minimum(first + steps, (epoch + 1) * self.steps_per_epoch)
            return self._replace(rows=fresh(epoch))._learn(carry, begin, end - begin)

        epochs = self._locate(first)[0], self._locate(first + steps + self.steps_per_epoch - 1)[0]
        state, total = jax.lax.fori_loop(*epochs, learn_epoch, carry)
        return state, total

    def _learn(self, start: Any, first: Count, steps: Count) -> tuple[State, Float[Array, ""]]:
        recipe = self.objective.recipe
        batch_size, most_batches = cut(self.rows.pool.most_rows, recipe.batch_size)
        whole = self.rows.whole(self.chunk) if most_batches == 1 else None

        def learn(step: Count, carry: Any, chosen: Int[Array, " rows"] | None = None) -> Any:
            state, total = carry
            _, index = self._locate(step)
            if not whole and chosen is None:
                chosen = self.rows.positions(index, batch_size)
            real = self.rows.size_of_batch(index, batch_size)
            chunks = whole or self.rows.chunks(self.chunk, chosen, real)
            state, value = self._update(state, chunks, step)
            return state, total + value * real

        if whole or not recipe.shuffle:
            state, total = jax.lax.fori_loop(first, first + steps, learn, start)
            return state, total

        ahead = max(1, _ROWS_AHEAD // batch_size)
        ahead = min(ahead, steps) if isinstance(steps, int) else ahead

        def learn_block(block: Count, carry: Any) -> Any:
            base = first + block * ahead
            order = self._order(base + jnp.arange(ahead, dtype=jnp.int32), batch_size)
            count = jnp.minimum(ahead, steps - block * ahead)
            return jax.lax.fori_loop(0, count, lambda i, c: learn(base + i, c, order[i]), carry)

        state, total = jax.lax.fori_loop(np.int32(0), -(-steps // ahead), learn_block, start)
        return state, total

    def _locate(self, step: int | Int[Array, "*steps"]) -> tuple[Int[Array, "*steps"], ...]:
        """A step's epoch, and its batch in that epoch."""
        batches = jnp.asarray(self.steps_per_epoch, jnp.int32)
        return jax.lax.div(step, batches), jax.lax.rem(step, batches)

    def _order(self, steps: Int[Array, " steps"], batch_size: int) -> Int[Array, "steps rows"]:
        epochs, indices = self._locate(steps)
        positions = self.rows.positions(indices, batch_size)
        return shuffled(positions, self.rows.size, self.salt, epochs[:, None])

    def _update(self, state: State, chunks: Chunks, step: Count) -> tuple[State, Float[Array, ""]]:
        recipe, net = self.objective.recipe, state.net
        key = None
        if self.objective.architecture.takes_key:
            key = jax.random.fold_in(stream_key(self.salt, Stream.DROPOUT), step)
        value, gradients = self.objective.gradient(net, chunks, key)
        if recipe.clip_norm is not None:
            clip = optax.clip_by_global_norm(recipe.clip_norm)
            gradients, _ = clip.update(gradients, optax.EmptyState())

        progress = jnp.asarray(step, recipe.dtype) / jnp.asarray(self.all_steps, recipe.dtype)
        optimizer = optimizer_of(recipe, jnp.asarray(factor_at(progress, recipe), recipe.dtype))
        if callable(recipe.optimizer):
            updates, moments = _foreign_update(optimizer, gradients, state)
        else:
            # The same number, but one that all runs share, so Adam's powers of it are taken once.
            counted = state.optimizer._replace(steps=jnp.asarray(step, jnp.int32))
            updates, moments = optimizer.update(gradients, counted, net)
        return State(self.objective.masked(optax.apply_updates(net, updates)), moments), value


def factor_at(progress: Float[Array, ""], recipe: Recipe) -> Any:
    if callable(recipe.schedule):
        return recipe.knobs.give("the schedule", recipe.schedule)(progress)
    return SCHEDULES[recipe.schedule](progress)


def first_state(recipe: Recipe, net: Params) -> State:
    fresh = optimizer_of(recipe, 1.0).init(net)
    # Weak types would change after the first step, and with them the compiled program.
    return State(net, jax.tree.map(lambda array: jnp.asarray(array, array.dtype), fresh))


def optimizer_of(recipe: Recipe, factor: float | Float[Array, ""]) -> optax.GradientTransformation:
    """The recipe's optimizer, with the schedule's `factor` on its rate."""
    rate = recipe.learning_rate * factor
    if callable(recipe.optimizer):
        made = recipe.knobs.give("the optimizer", recipe.optimizer)(rate)
        if not isinstance(made, optax.GradientTransformation):
            raise TypeError(
                f"the optimizer {name_of(recipe.optimizer)!r} gets the learning rate, and must "
                "give an optax.GradientTransformation"
            )
        return made
    if recipe.optimizer == "sgd":
        return sgd(rate, recipe.momentum)
    return adam(rate, weight_decay=recipe.weight_decay)


def _foreign_update(
    optimizer: optax.GradientTransformation, gradients: Params, state: State
) -> tuple[Params, PyTree]:
    def keeps_rate(node: Any) -> bool:
        return hasattr(node, "hyperparams")

    def with_this_rate(old: Any, new: Any) -> Any:
        return old._replace(hyperparams=new.hyperparams) if keeps_rate(old) else old

    moments = state.optimizer
    # `optax.inject_hyperparams` keeps the rate in its state, where a schedule wouldn't reach it.
    if any(map(keeps_rate, jax.tree.leaves(moments, keeps_rate))):
        fresh = optimizer.init(state.net)
        moments = jax.tree.map(with_this_rate, moments, fresh, is_leaf=keeps_rate)
    updates, moments = update_with(optimizer, gradients, moments, state.net)
    # A loop's state must keep its types.
    return updates, jax.tree.map(
        lambda new, old: jnp.asarray(new, old.dtype), moments, state.optimizer
    )


def update_with(
    optimizer: optax.GradientTransformation, gradients: Params, moments: PyTree, net: Params
) -> Any:
    try:
        return optimizer.update(gradients, moments, net)
    except TypeError as error:
        if "required keyword-only" not in str(error):
            raise
        raise TypeError(
            "this optimizer needs more than gradients and weights, as one with a line search "
            f"(such as optax.lbfgs) does, and training gives it only those: {error}"
        ) from None
