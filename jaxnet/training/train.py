"""Training one network."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnet.network.initializers import check_key
from jaxnet.network.mlp import MLP
from jaxnet.training.batches import Pool, Rows, cut
from jaxnet.training.dataset import Dataset, check_dataset
from jaxnet.training.learner import Learner, State, first_state
from jaxnet.training.preparation import (
    architecture_of,
    check_length,
    check_recipe,
    first_network,
    loss_of,
    pool_of,
)
from jaxnet.training.recipe import Recipe


class Run(NamedTuple):
    """The trained network, and each epoch's mean loss, taken before each batch's update."""

    net: MLP
    losses: Float[Array, " epochs"]


def train(recipe: Recipe, data: Dataset, key: PRNGKeyArray, start: MLP | None = None) -> Run:
    """Train one network. This is a pure function, so it works under `jax.jit` and `jax.vmap`.

    The key decides the starting weights and the order of the rows. The network takes its inputs
    and outputs from the data, or is `start`, whose architecture then overrides the recipe's.

    >>> data = Dataset([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    >>> bool(train(Recipe(), data, jax.random.key(0)).losses[-1] < 0.001)
    True
    """
    check_recipe(recipe, start)
    check_dataset(data)
    check_key(key)
    check_length(recipe, len(data))
    outputs = architecture_of(recipe, data, start).sizes[-1]
    pool = pool_of(data, loss_of(recipe, start), outputs, recipe.dtype)
    # Users' functions may broadcast, whatever JAX is set to allow.
    with jax.numpy_rank_promotion("allow"):
        run: Run = _train(recipe, pool, key, start)
    return run


@jax.jit
def _train(recipe: Recipe, pool: Pool, key: PRNGKeyArray, start: MLP | None) -> Run:
    recipe = jax.tree.map(functools.partial(jnp.asarray, dtype=recipe.dtype), recipe)
    net, salt = first_network(recipe, pool, key, start)
    _, steps = cut(len(pool.x), recipe.batch_size)
    learner = Learner(recipe, Rows(pool), salt, steps, recipe.epochs * steps, chunk=len(pool.x))

    def epoch(state: State, index: Int[Array, ""]) -> tuple[State, Float[Array, ""]]:
        state, total = learner.advance(state, index * steps, steps)
        return state, total / len(pool.x)

    epochs = jnp.arange(recipe.epochs, dtype=jnp.int32)
    state, losses = jax.lax.scan(epoch, first_state(recipe, net), epochs)
    return Run(state.net, losses)
