"""What users' own functions compute now, whatever their names.

A function can be edited, or read a variable that has changed since. Programs and checkpoints are
therefore matched by a digest of its traced form. jaxnet's own loop is left out, so that a
checkpoint outlives a change to it, and a repeated sweep needn't trace it again.
"""

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Literal
from jaxtyping import PRNGKeyArray

from jaxnet.compiler.program import on_host
from jaxnet.engine.stages import Metric
from jaxnet.network.flat import Architecture
from jaxnet.network.losses import Loss
from jaxnet.network.mlp import MLP
from jaxnet.storage.archive import digest
from jaxnet.sweeps.grid import is_code
from jaxnet.training.learner import optimizer_of, update_with
from jaxnet.training.recipe import Recipe


def behaviour_of(recipe: Recipe, architecture: Architecture, record: Mapping[str, Metric]) -> str:
    """Empty if there are no such functions."""
    parts = []
    own = [value for value in vars(recipe).values() if is_code(value)]
    if own or not all(activation.is_built_in for activation in architecture.activations):
        now = _digest(functools.partial(_call_each, recipe), architecture, recipe.dtype)
        seen = _last_seen(tuple(own), architecture, recipe.dtype)
        if seen and seen != [now]:
            # Or `forward` and `train` would look at this sweep's runs through the old functions.
            jax.clear_caches()
        seen[:] = [now]
        parts.append(now)
    if record:
        parts.append(
            _digest(lambda net, _: [f(net) for f in record.values()], architecture, recipe.dtype)
        )
    return "".join(parts)


@functools.lru_cache(maxsize=128)
def _last_seen(*functions: Hashable) -> list[str]:
    """A place to keep the latest digest of these functions."""
    return []


def _call_each(recipe: Recipe, net: MLP, key: PRNGKeyArray) -> list[Any]:
    z, y = net.layers[-1].bias, net.layers[-1].weights[0]
    results: list[Any] = []
    for layer in net.layers:
        if not layer.activation.is_built_in:
            results += layer.activation.fn(layer.bias), layer.activation.derivative(layer.bias)
        if callable(recipe.initializer):
            inputs, outputs = layer.weights.shape
            results.append(recipe.initializer(key, (inputs, outputs), net.dtype))
    if isinstance(recipe.loss, Loss):
        results += recipe.loss.value(z, y), recipe.loss.gradient(z, y)
    if callable(recipe.schedule):
        results.append(recipe.schedule(z[0]))
    if callable(recipe.optimizer):
        optimizer = optimizer_of(recipe.replace(learning_rate=1.0), z[0])
        results.append(
            update_with(optimizer, jax.tree.map(jnp.negative, net), optimizer.init(net), net)
        )
    return results


def _digest(
    function: Callable[[MLP, PRNGKeyArray], Any], architecture: Architecture, dtype: str
) -> str:
    def call(flat: jax.Array, key: PRNGKeyArray) -> list[Any]:
        return jax.tree.leaves(function(architecture.unflatten(flat), key))

    flat = jax.ShapeDtypeStruct((architecture.parameters,), dtype)
    with jax.numpy_rank_promotion("allow"):
        traced = jax.jit(call).trace(flat, jax.eval_shape(jax.random.key, 0))
    # For one platform, so that every machine gets the same digest.
    text = traced.lower(lowering_platforms=("cpu",)).as_text()
    return digest(text, {str(i): on_host(c) for i, c in enumerate(_constants(traced.jaxpr))})


def _constants(jaxpr: Any) -> Iterator[Any]:
    """At any depth. From JAX 0.12 on, a program's text leaves out the large ones."""
    yield from getattr(jaxpr, "consts", ())
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    used = [*jaxpr.outvars, *(value for equation in jaxpr.eqns for value in equation.invars)]
    yield from (value.val for value in used if isinstance(value, Literal))
    for equation in jaxpr.eqns:
        for parameter in equation.params.values():
            for inner in parameter if isinstance(parameter, tuple | list) else [parameter]:
                if hasattr(inner, "eqns"):
                    yield from _constants(inner)
