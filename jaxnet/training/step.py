"""One step of training: take a batch, backpropagate its loss, and update the parameters."""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jaxnet.training import optax_optimizers
from jaxnet.training.architecture import Params
from jaxnet.training.data.batches import Chunks, Count, Rows
from jaxnet.training.objective import Objective
from jaxnet.training.optimizers import adam, sgd
from jaxnet.training.recipe import Recipe
from jaxnet.training.schedules import factor_at


class State(NamedTuple):
    """All that changes as a run learns: the network, and the optimizer's running averages."""

    net: Params
    optimizer: PyTree


def init_state(recipe: Recipe, net: Params) -> State:
    fresh = optimizer_of(recipe, 1.0).init(net)
    return State(net, optax_optimizers.strongly_typed(fresh))


def take_batch(rows: Rows, chosen: Int[Array, " rows"], index: Count, chunk: int) -> Chunks:
    """Gather the `chosen` rows as batch `index` of an epoch. The last batch may be short."""
    return rows.chunks(chunk, chosen, rows.size_of_batch(index, len(chosen)))


def learn(
    objective: Objective,
    state: State,
    batch: Chunks,
    step: Count,
    all_steps: Count,
    dropout_key: PRNGKeyArray | None,
) -> tuple[State, Float[Array, ""]]:
    """The state after this step, and the batch's loss before it."""
    recipe, (net, opt_state) = objective.recipe, state

    # For the built-in network, this is the backprop of `network/backprop.py`.
    loss, gradients = objective.gradient(net, batch, dropout_key)
    if recipe.clip_norm is not None:
        clip = optax.clip_by_global_norm(recipe.clip_norm)
        gradients, _ = clip.update(gradients, optax.EmptyState())

    progress = jnp.asarray(step, recipe.dtype) / jnp.asarray(all_steps, recipe.dtype)
    factor = factor_at(progress, recipe.schedule, recipe.knobs)
    optimizer = optimizer_of(recipe, jnp.asarray(factor, recipe.dtype))
    if callable(recipe.optimizer):
        updates, opt_state = optax_optimizers.update(optimizer, gradients, opt_state, net)
    else:
        # `step` equals the state's count, but all runs share it, and so Adam's bias correction.
        opt_state = opt_state._replace(steps=jnp.asarray(step, jnp.int32))
        updates, opt_state = optimizer.update(gradients, opt_state, net)

    moved = optax.apply_updates(net, updates)
    return State(objective.constrained(moved, net), opt_state), loss


def optimizer_of(recipe: Recipe, factor: float | Float[Array, ""]) -> optax.GradientTransformation:
    """The recipe's optimizer, with the schedule's `factor` on its rate."""
    rate = recipe.learning_rate * factor
    if callable(recipe.optimizer):
        return optax_optimizers.make(recipe.optimizer, rate, recipe.knobs)
    if recipe.optimizer == "sgd":
        return sgd(rate, recipe.momentum)
    return adam(rate, weight_decay=recipe.weight_decay)


def trained_net(objective: Objective, state: State) -> Params:
    """The network to score and to keep. Some of optax's optimizers train at other weights."""
    net = optax_optimizers.evaluation_weights(state.optimizer, state.net)
    return net if net is state.net else objective.constrained(net, state.net)
