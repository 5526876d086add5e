"""Fitting a recipe to its data, before the first step: sizes, targets and starting weights."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, UInt32

from jaxnet.checks import check_precision, check_values, float_type, type_name
from jaxnet.network.activations import get_activation
from jaxnet.network.examples import (
    check_width,
    encode_targets,
    takes_class_indices,
    without_weightless,
)
from jaxnet.network.flat import Architecture
from jaxnet.network.initializers import init
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP, check_network, check_output
from jaxnet.training.batches import Pool, cut
from jaxnet.training.dataset import MOST_CLASSES, Dataset
from jaxnet.training.recipe import Recipe
from jaxnet.training.schedules import check_schedule

MOST_STEPS = 2**31 - 1024


def check_recipe(recipe: Recipe, start: MLP | None) -> None:
    if not isinstance(recipe, Recipe):
        raise TypeError(f"expected a jaxnet.Recipe, not {type_name(recipe)}")
    float_type(recipe.dtype)
    if start is not None:
        check_network(start)
        for array in jax.tree.leaves(start):
            if not isinstance(array, jax.core.Tracer):
                values = np.asarray(array)
                check_values("start", values, np.isfinite(values), "weights must be finite")


def check_length(recipe: Recipe, rows: int) -> None:
    """Check the number of steps, and what becomes of the rate over them."""
    steps = recipe.epochs * cut(rows, recipe.batch_size)[1]
    if steps > MOST_STEPS:
        raise ValueError(
            f"this run would take {steps:,} steps, and the limit is {MOST_STEPS:,}: "
            "use fewer epochs or larger batches"
        )
    if callable(recipe.schedule):
        check_schedule(recipe.schedule)


def loss_of(recipe: Recipe, start: MLP | None) -> Loss:
    return get_loss(recipe.loss, recipe.output if start is None else start.output)


def architecture_of(recipe: Recipe, data: Dataset, start: MLP | None) -> Architecture:
    """That of `start`, or the recipe's hidden layers between the data's inputs and outputs."""
    if start is not None:
        check_width(data.x.shape, start.sizes)
        return Architecture.of(start)._replace(threshold=loss_of(recipe, start).threshold)
    loss, outputs = loss_of(recipe, None), data.y.size // len(data)
    if takes_class_indices(data.y, loss):
        if data.classes is None:
            raise ValueError(
                f"{loss.name} needs class indices in y: whole numbers from 0 to at most "
                f"{MOST_CLASSES - 1:,}. If y is traced, give Dataset(x, y, classes=...)"
            )
        outputs = data.classes
    output = get_activation(loss.output)
    check_output(output, outputs)
    hidden = (get_activation(recipe.activation),) * len(recipe.hidden)
    return Architecture(
        (data.x.shape[1], *recipe.hidden, outputs), (*hidden, output), loss.threshold
    )


def pool_of(data: Dataset, loss: Loss, outputs: int, dtype: str) -> Pool:
    """The data in the form and precision that training needs, still on the host if concrete."""
    x, y = without_weightless(data.weights, data.x, data.y)
    y = encode_targets(y, loss, outputs)
    check_precision("x", x, dtype)
    check_precision("y", y, dtype)
    weights = None if data.weights is None else data.weights / data.weights.mean()
    return Pool(*jax.tree.map(lambda a: a.astype(dtype, copy=False), (x, y, weights)))


def first_network(
    recipe: Recipe, pool: Pool, key: PRNGKeyArray, start: MLP | None
) -> tuple[MLP, UInt32[Array, " 2"]]:
    """All that a seed decides: the starting weights, and the salt of the shuffles."""
    # The shuffle has a hash of its own, so the key needs no split, which is slow to compile.
    salt = jax.random.key_data(key)[-2:]
    loss = loss_of(recipe, start)
    if start is None:
        sizes = (pool.x.shape[1], *recipe.hidden, pool.y.shape[1])
        drawing = recipe.initializer, recipe.init_scale, recipe.dtype
        start = init(key, sizes, recipe.activation, loss.output, *drawing)
    layers = jax.tree.map(lambda array: jnp.asarray(array, recipe.dtype), start.layers)
    return MLP(layers, loss.threshold), salt
