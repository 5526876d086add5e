"""What users' own functions compute now, whatever their names.

A function can be edited, or read a variable that has changed since. Programs and checkpoints are
therefore matched by a digest of its traced form. jaxnet's own loop is left out, so that a
checkpoint outlives a change to it, and a repeated sweep needn't trace it again.
"""

import functools
import uuid
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Literal
from jaxtyping import PRNGKeyArray

from jaxnet.checks import is_traced
from jaxnet.compiler.program import on_host
from jaxnet.network.losses import Loss
from jaxnet.storage.archive import digest
from jaxnet.training.architecture import Architecture, MLPArchitecture, abstract
from jaxnet.training.data.randomness import salt_of
from jaxnet.training.data.task import Task
from jaxnet.training.knobs import Knobs, is_code, name_of
from jaxnet.training.learner import factor_at, optimizer_of, update_with
from jaxnet.training.objective import Objective
from jaxnet.training.recipe import Recipe
from jaxnet.training.skeleton import Params, flatten

_UNIQUE = "unique "


def behaviour_of(recipe: Recipe, architecture: Architecture, tasks: tuple[Task, ...] = ()) -> str:
    """Of the functions that a run learns by. Empty if none is a user's."""
    own = (*(value for value in vars(recipe).values() if is_code(value)), *tasks)
    if not own and all(activation.is_built_in for activation in architecture.activations):
        return ""
    now = digest_of(functools.partial(_call_each, tasks), recipe, architecture)
    seen = _last_seen(own, architecture, recipe.dtype, jax.tree.structure(recipe.knobs))
    if seen != [now] and (recipe.model or tasks):
        _check_pure(now, recipe, architecture, tasks)
    if seen and seen != [now]:
        # Or `forward` would look at the new runs through the old functions.
        jax.clear_caches()
    seen[:] = [now]
    return now


def behaviour_of_task(task: Task, recipe: Recipe, architecture: Architecture) -> str:
    def draw(objective: Objective, _: Params, key: PRNGKeyArray) -> Any:
        return task.scored(objective.recipe.knobs, salt_of(key))

    return digest_of(draw, recipe, architecture)


def _check_pure(
    first: str, recipe: Recipe, architecture: Architecture, tasks: tuple[Task, ...]
) -> None:
    """NumPy's random numbers would be drawn once, in the trace, and serve every seed."""
    again = digest_of(functools.partial(_call_each, tasks), recipe, architecture)
    if again == first or again.startswith(_UNIQUE):
        return
    unsteady = [
        t for t in tasks if len({behaviour_of_task(t, recipe, architecture) for _ in range(2)}) > 1
    ]
    suspects = unsteady[0].functions if unsteady else recipe.functions
    raise ValueError(
        f"{' or '.join(repr(name_of(each)) for each in suspects)} gives other values each time it "
        "is called with the same key: draw all random numbers from that key, with jax.random"
    )


@functools.lru_cache(maxsize=128)
def _last_seen(*functions: Hashable) -> list[str]:
    """A place to keep the latest digest of these functions."""
    return []


def _call_each(
    tasks: tuple[Task, ...], objective: Objective, net: Params, key: PRNGKeyArray
) -> list[Any]:
    """Checkpoints hold the digest of this, so what it traces for a given recipe must not change."""
    recipe, architecture, _ = objective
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
        x = jnp.resize(flatten(net), (1, architecture.sizes[0]))
        apply = functools.partial(architecture.sums, recipe.knobs, x=x)
        # Backwards too, as `stop_gradient` and custom derivatives leave no mark on the way forward.
        sums, pull_back = jax.vjp(functools.partial(apply, keys=key[None]), net)
        z, y, output = sums[0], apply(net)[0], architecture.activations[-1]
        results += jax.tree.leaves(architecture.first(recipe, key)), z, y, pull_back(sums)
        results += () if output.is_built_in else (output.fn(z),)
    if isinstance(recipe.loss, Loss):
        results += objective.loss.value(z, y), objective.loss.delta(z, y)
    if callable(recipe.schedule):
        results.append(factor_at(z[0], recipe))
    if callable(recipe.optimizer):
        optimizer = optimizer_of(recipe.replace(learning_rate=1.0), z[0])
        results.append(
            update_with(optimizer, jax.tree.map(jnp.negative, net), optimizer.init(net), net)
        )
    if recipe.penalty is not None:
        results.append(jax.grad(objective.penalty)(net))
    return results + [task.scored(recipe.knobs, salt_of(key)) for task in tasks]


def digest_of(
    function: Callable[[Objective, Params, PRNGKeyArray], Any],
    recipe: Recipe,
    architecture: Architecture,
) -> str:
    """It is the same for all values of the recipe's floats."""

    def call(flat: jax.Array, key: PRNGKeyArray, knobs: Knobs) -> list[Any]:
        objective = Objective(recipe.replace(knobs=knobs), architecture)
        return jax.tree.leaves(function(objective, architecture.skeleton.unflatten(flat), key))

    flat = jax.ShapeDtypeStruct((architecture.skeleton.size,), recipe.dtype)
    key, knobs = jax.eval_shape(jax.random.key, 0), abstract(recipe.knobs, recipe.dtype)
    with jax.numpy_rank_promotion("allow"):
        traced = jax.jit(call).trace(flat, key, knobs)
    constants = list(_constants(traced.jaxpr))
    if len(traced.jaxpr.in_avals) > 2 + len(jax.tree.leaves(knobs)) or any(
        map(is_traced, constants)
    ):
        # It reads a value that an outer transformation is tracing, and so is like no other.
        return _UNIQUE + uuid.uuid4().hex
    # For one platform, so that every machine gets the same digest.
    text = traced.lower(lowering_platforms=("cpu",)).as_text()
    return digest(text, {str(index): on_host(each) for index, each in enumerate(constants)})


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
