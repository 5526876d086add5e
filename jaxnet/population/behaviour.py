"""What users' own functions compute now, whatever their names.

A function can be edited, or read a variable that has changed since. Programs and checkpoints are
therefore matched by this digest. It covers none of jaxnet's code, so it outlasts an upgrade.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnet.network.flat import Architecture
from jaxnet.network.losses import Loss
from jaxnet.population.grid import is_code
from jaxnet.population.plan import Metric
from jaxnet.storage.archive import digest
from jaxnet.training.learner import optimizer_of
from jaxnet.training.recipe import Recipe


def behaviour_of(recipe: Recipe, architecture: Architecture, record: Mapping[str, Metric]) -> str:
    """A digest of the functions as the compiler sees them; empty if there are none."""
    own = [each for each in architecture.activations if not each.is_built_in]
    if not (record or own or any(map(is_code, vars(recipe).values()))):
        return ""

    def call_each(flat: Float[Array, " parameters"], key: PRNGKeyArray) -> list[Array]:
        net, number = architecture.unflatten(flat), flat[0]
        results: list[Any] = [metric(net) for metric in record.values()]
        for layer in net.layers:
            if layer.activation in own:
                results += layer.activation.fn(layer.bias), layer.activation.derivative(layer.bias)
            if callable(recipe.initializer):
                inputs, outputs = layer.weights.shape
                results.append(recipe.initializer(key, (inputs, outputs), flat.dtype))
        if isinstance(recipe.loss, Loss):
            z, y = net.layers[-1].bias, net.layers[-1].weights[0]
            results += recipe.loss.value(z, y), recipe.loss.gradient(z, y)
        if callable(recipe.schedule):
            results.append(recipe.schedule(number))
        if callable(recipe.optimizer):
            optimizer = optimizer_of(recipe.replace(learning_rate=1.0), number)
            gradients = jax.tree.map(jnp.negative, net)
            results.append(optimizer.update(gradients, optimizer.init(net), net))
        return jax.tree.leaves(results)

    flat = jax.ShapeDtypeStruct((architecture.parameters,), recipe.dtype)
    with jax.numpy_rank_promotion("allow"):
        traced = jax.jit(call_each).trace(flat, jax.eval_shape(jax.random.key, 0))
    # For one platform, so that every machine gets the same digest.
    return digest(traced.lower(lowering_platforms=("cpu",)).as_text(), {})
