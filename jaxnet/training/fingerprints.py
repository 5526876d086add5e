"""Fingerprinting the user's functions in a recipe by tracing them, to detect changes.

jaxnet's own loop is left out, so that a checkpoint outlives a change to it, and a repeated sweep
needn't trace it again.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jaxnet.experiment.knobs import Knobs, is_code
from jaxnet.experiment.tracing import Trace, check_pure, fresh_traces
from jaxnet.network.losses import Loss
from jaxnet.training.architecture import (
    Architecture,
    MLPArchitecture,
    Params,
    abstract_knobs,
    flatten,
)
from jaxnet.training.data.randomness import bits_of
from jaxnet.training.data.task import Task
from jaxnet.training.objective import Objective
from jaxnet.training.recipe import Recipe
from jaxnet.training.schedules import factor_at
from jaxnet.training.step import optimizer_of


def trace_of_user_code(
    recipe: Recipe, architecture: Architecture, tasks: tuple[Task, ...] = ()
) -> Trace | None:
    """One trace of all the user's functions that training calls, or None if there are none."""
    user_code = (*(value for value in vars(recipe).values() if is_code(value)), *tasks)
    if not user_code and all(activation.is_built_in for activation in architecture.activations):
        return None
    trace = functools.partial(trace_of, functools.partial(_call_each, tasks), recipe, architecture)
    now = trace()
    seen = _last_seen(user_code, architecture, recipe.dtype, jax.tree.structure(recipe.knobs))
    if seen != [now.digest] and (recipe.model or tasks) and not now.matches(trace()):
        for task in tasks:
            check_pure(task.functions, *(trace_of_task(task, recipe, architecture) for _ in "12"))
        check_pure(recipe.functions, now, trace())
    if seen and seen != [now.digest]:
        # Otherwise `forward` would keep using code compiled from the old functions.
        jax.clear_caches()
    seen[:] = [now.digest]
    return now


def trace_of_task(task: Task, recipe: Recipe, architecture: Architecture) -> Trace:
    def draw(objective: Objective, _: Params, key: PRNGKeyArray) -> Any:
        return task.draw_scored(objective.recipe.knobs, bits_of(key))

    return trace_of(draw, recipe, architecture)


def trace_of_network(recipe: Recipe, architecture: Architecture) -> Trace:
    """A trace of the network's forward pass."""

    def outputs(objective: Objective, net: Params, _: PRNGKeyArray) -> Any:
        return objective.outputs(objective.sums(net, _dummy_row(net, architecture)))

    return trace_of(outputs, recipe, architecture)


def trace_of(
    function: Callable[[Objective, Params, PRNGKeyArray], Any],
    recipe: Recipe,
    architecture: Architecture,
) -> Trace:
    """Trace `function(objective, params, key)`. The recipe's floats don't affect the result."""

    def call(flat: jax.Array, key: PRNGKeyArray, knobs: Knobs) -> list[Any]:
        objective = Objective(recipe.replace(knobs=knobs), architecture)
        return jax.tree.leaves(function(objective, architecture.skeleton.unflatten(flat), key))

    flat = jax.ShapeDtypeStruct((architecture.skeleton.size,), recipe.dtype)
    key, knobs = jax.eval_shape(jax.random.key, 0), abstract_knobs(recipe.knobs, recipe.dtype)
    with fresh_traces():
        return Trace(call, flat, key, knobs)


@functools.lru_cache(maxsize=128)
def _last_seen(*functions: Hashable) -> list[str]:
    """A cached, mutable cell that holds the latest digest of `functions`."""
    return []


def _dummy_row(net: Params, architecture: Architecture) -> jax.Array:
    return jnp.resize(flatten(net), (1, architecture.sizes[0]))


def _call_each(
    tasks: tuple[Task, ...], objective: Objective, net: Params, key: PRNGKeyArray
) -> list[Any]:
    """Call each of the user's functions. Checkpoints store the trace's digest: keep it stable."""
    recipe, architecture = objective.recipe, objective.architecture
    results: list[Any] = []
    if isinstance(architecture, MLPArchitecture):
        z, y = net.layers[-1].bias, net.layers[-1].weights[0]
        for layer in net.layers:
            if not layer.activation.is_built_in:
                results += layer.activation.fn(layer.bias), layer.activation.slope(layer.bias)
            if callable(recipe.initializer):
                initializer = recipe.knobs.give("the initializer", recipe.initializer)
                results.append(initializer(key, layer.weights.shape, net.dtype))
    else:
        apply = functools.partial(architecture.sums, recipe.knobs, x=_dummy_row(net, architecture))
        # Backwards too, as `stop_gradient` and custom derivatives don't affect the forward pass.
        sums, pull_back = jax.vjp(functools.partial(apply, keys=key[None]), net)
        z, y, output = sums[0], apply(net)[0], architecture.activations[-1]
        results += jax.tree.leaves(architecture.init_params(recipe, key)), z, y, pull_back(sums)
        results += () if output.is_built_in else (output.fn(z),)
    if isinstance(recipe.loss, Loss):
        results += objective.loss.value(z, y), objective.loss.delta(z, y)
    if callable(recipe.schedule):
        results.append(factor_at(z[0], recipe.schedule, recipe.knobs))
    if callable(recipe.optimizer):
        optimizer = optimizer_of(recipe.replace(learning_rate=1.0), z[0])
        results.append(optimizer.update(jax.tree.map(jnp.negative, net), optimizer.init(net), net))
    if recipe.penalty is not None:
        results.append(jax.grad(objective.penalty)(net))
    return results + [task.draw_scored(recipe.knobs, bits_of(key)) for task in tasks]
