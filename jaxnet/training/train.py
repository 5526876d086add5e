"""Training one network."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxnet.checks import is_traced
from jaxnet.experiment.knobs import check_read
from jaxnet.experiment.tracing import in_full_precision, shared_traces, traces_of
from jaxnet.network.initializers import check_key
from jaxnet.training.architecture import Architecture, to_user_tree
from jaxnet.training.data.batches import batch_layout
from jaxnet.training.data.randomness import Stream, bits_of
from jaxnet.training.data.task import Data, Draws, Source, Task, check_data, tasks_among
from jaxnet.training.fingerprints import trace_of_user_code
from jaxnet.training.loop import Learner
from jaxnet.training.objective import Objective
from jaxnet.training.preparation import (
    architecture_of,
    check_derivatives,
    check_drawn_rows,
    check_length,
    check_recipe,
    masks_of,
    pool_of,
    sample_pool,
    starts_of,
)
from jaxnet.training.recipe import Recipe
from jaxnet.training.step import State, init_state, trained_net


class Run(NamedTuple):
    """The trained network, and each epoch's mean loss, taken before each batch's update."""

    net: Any
    losses: Float[Array, "*runs epochs"]


@shared_traces()
def train(
    recipe: Recipe, data: Data, key: PRNGKeyArray, start: PyTree = None, *, mask: PyTree = None
) -> Run:
    """Train one network. This is a pure function, so it works under `jax.jit` and `jax.vmap`.

    The key decides the starting weights, the order of the rows, and a task's rows. An MLP takes
    its inputs and outputs from the data, or is `start`, whose layers then override the recipe's.
    Weights under a 0 of `mask`, which is shaped like the network, are zero throughout.

    >>> from jaxnet import Dataset
    >>> data = Dataset([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    >>> bool(train(Recipe(), data, jax.random.key(0)).losses[-1] < 0.001)
    True
    """
    check_recipe(recipe)
    check_data(data)
    check_key(key)
    check_read(
        recipe.knobs, [*recipe.functions, *(data.functions if isinstance(data, Task) else ())]
    )
    check_length(recipe, len(data))
    architecture = architecture_of(recipe, data, start)
    rows = starts_of(start, architecture, recipe.dtype), masks_of(mask, architecture)
    start, mask = jax.tree.map(lambda row: row[0], rows)
    return train_for(recipe.epochs, Objective(recipe, architecture, mask), data, key, start)


def train_for(
    epochs: int,
    objective: Objective,
    data: Data,
    key: PRNGKeyArray,
    start: Float[Array, " parameters"] | None,
) -> Run:
    """Train for only the first `epochs` of the recipe's epochs."""
    recipe, architecture, mask, _ = objective
    user_code = trace_of_user_code(recipe, architecture, tasks_among([data]))
    source: Source
    if isinstance(data, Task):
        data.check_size(recipe.knobs, runs=1)
        pool = sample_pool(
            data, *data.draw_scored(recipe.knobs, bits_of(key)), recipe, architecture
        )
        source = Draws(data, Stream.ROWS, architecture.sizes[-1])
    else:
        source = pool = pool_of(data, recipe, architecture)
    check_derivatives([recipe], architecture, pool.y)
    version = user_code and user_code.digest
    # Users' functions may broadcast, whatever JAX is set to allow.
    with traces_of(version), jax.numpy_rank_promotion("allow"), in_full_precision():
        run, bad_epoch = _train(epochs, architecture, recipe, source, key, start, mask)
    if isinstance(data, Task) and data.fresh and not is_traced(bad_epoch) and bad_epoch >= 0:
        check_drawn_rows(data, bits_of(key), int(bad_epoch), recipe, architecture)
    return Run(to_user_tree(architecture, run.net), run.losses)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _train(
    epochs: int,
    architecture: Architecture,
    recipe: Recipe,
    source: Source,
    key: PRNGKeyArray,
    start: Float[Array, " parameters"] | None,
    mask: Bool[Array, " parameters"] | None,
) -> tuple[Run, Int[Array, ""]]:
    """The run, and the last epoch in which a task drew invalid rows, or -1."""
    recipe = jax.tree.map(functools.partial(jnp.asarray, dtype=recipe.dtype), recipe)
    objective, rows = Objective.for_training(recipe, architecture, mask), source.most_rows
    _, steps = batch_layout(rows, recipe.batch_size)
    learner = Learner.of(objective, source, None, bits_of(key), steps, recipe.epochs * steps, rows)

    def epoch(state: State, index: Int[Array, ""]) -> tuple[State, Any]:
        state, total_loss, bad_epoch = learner.advance(state, index * steps, steps)
        return state, (total_loss / rows, bad_epoch)

    state = init_state(recipe, objective.init_params(key, start))
    state, (losses, bad_epochs) = jax.lax.scan(epoch, state, jnp.arange(epochs, dtype=jnp.int32))
    return Run(trained_net(objective, state), losses), bad_epochs.max(initial=-1)
