"""Adam and SGD, by hand, in optax's form so that they chain with its transformations."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from jaxnet.checks import is_traced

Hyperparameter: TypeAlias = float | Float[Array, ""]
Rate: TypeAlias = Hyperparameter | Callable[[Int[Array, ""]], Hyperparameter]


class AdamState(NamedTuple):
    steps: Int[Array, ""]
    mean: PyTree
    mean_square: PyTree


class SGDState(NamedTuple):
    steps: Int[Array, ""]
    velocity: PyTree


def adam(
    learning_rate: Rate,
    b1: Hyperparameter = 0.9,
    b2: Hyperparameter = 0.999,
    eps: Hyperparameter = 1e-8,
    weight_decay: Hyperparameter = 0.0,
) -> optax.GradientTransformation:
    """Adam with decoupled weight decay; equal to `optax.adamw` with the same arguments.

    At step t = 1, 2, ..., with gradient g and parameter p:

        m = b1 m + (1 - b1) g
        v = b2 v + (1 - b2) g²
        update = -rate (m / (1 - b1ᵗ) / (sqrt(v / (1 - b2ᵗ)) + eps) + weight_decay p)

    The rate may be an optax schedule.

    >>> optimizer = adam(0.1)
    >>> updates, _ = optimizer.update(jnp.array([5.0, -0.01]), optimizer.init(jnp.zeros(2)))
    >>> [round(u, 4) for u in updates.tolist()]  # the rate's size, whatever the gradient's
    [-0.1, 0.1]
    """
    check_range(learning_rate=learning_rate, eps=eps, weight_decay=weight_decay)
    check_range(b1=b1, b2=b2, below=1)
    decays = not (isinstance(weight_decay, int | float) and weight_decay == 0)

    def init(params: PyTree) -> AdamState:
        return AdamState(jnp.zeros((), jnp.int32), _zeros(params), _zeros(params))

    def update(grads: PyTree, state: AdamState, params: PyTree = None) -> tuple[PyTree, AdamState]:
        _check_shapes(grads, state.mean)
        steps = optax.safe_increment(state.steps)
        mean = _map(lambda m, g: b1 * m + (1 - b1) * g, state.mean, grads)
        mean_square = _map(lambda v, g: b2 * v + (1 - b2) * g * g, state.mean_square, grads)
        # The averages start at zero, which biases them low. Two divisions here spare two for
        # every parameter.
        unbias1, unbias2 = 1 / (1 - b1**steps), 1 / (1 - b2**steps)
        direction = _map(
            lambda m, v: m * unbias1 / (jnp.sqrt(v * unbias2) + eps), mean, mean_square
        )
        if decays:
            if params is None:
                raise ValueError("weight decay needs the parameters: update(grads, state, params)")
            direction = _map(lambda d, p: d + weight_decay * p, direction, params)
        return _descend(direction, learning_rate, state.steps), AdamState(steps, mean, mean_square)

    return optax.GradientTransformation(init, update)


def sgd(
    learning_rate: Rate, momentum: Hyperparameter = 0.0, nesterov: bool = False
) -> optax.GradientTransformation:
    """Gradient descent; equal to `optax.sgd`.

        v = momentum v + g
        update = -rate v, or with `nesterov`, -rate (momentum v + g)

    >>> optimizer = sgd(0.5)
    >>> print(optimizer.update(jnp.array([2.0]), optimizer.init(jnp.zeros(1)))[0])
    [-1.]
    """
    check_range(learning_rate=learning_rate)
    check_range(momentum=momentum, below=1)

    def accelerate(velocity: PyTree, grads: PyTree) -> PyTree:
        return _map(lambda v, g: momentum * v + g, velocity, grads)

    def init(params: PyTree) -> SGDState:
        return SGDState(jnp.zeros((), jnp.int32), _zeros(params))

    def update(grads: PyTree, state: SGDState, params: PyTree = None) -> tuple[PyTree, SGDState]:
        _check_shapes(grads, state.velocity)
        velocity = accelerate(state.velocity, grads)
        direction = accelerate(velocity, grads) if nesterov else velocity
        updates = _descend(direction, learning_rate, state.steps)
        return updates, SGDState(optax.safe_increment(state.steps), velocity)

    return optax.GradientTransformation(init, update)


def check_range(below: float = float("inf"), **values: Any) -> None:
    """Refuse hyperparameters outside [0, below). Schedules and traced values pass."""
    for name, value in values.items():
        if not (callable(value) or is_traced(value) or 0 <= value < below):
            raise ValueError(f"{name} must be in [0, {below:g}), not {value}")


def _check_shapes(grads: PyTree, like: PyTree) -> None:
    """Refuse a gradient of the wrong shape, which would silently broadcast."""
    if [*map(jnp.shape, jax.tree.leaves(grads))] != [*map(jnp.shape, jax.tree.leaves(like))]:
        import chex  # It names the array, but is slow to import.

        message = "the gradients must be shaped like the parameters"
        chex.assert_trees_all_equal_shapes(
            grads, like, custom_message=message, exception_type=ValueError
        )


def _descend(direction: PyTree, learning_rate: Rate, steps: Int[Array, ""]) -> PyTree:
    rate = learning_rate(steps) if callable(learning_rate) else learning_rate
    return _map(lambda d: -rate * d, direction)


def _zeros(params: PyTree) -> PyTree:
    return jax.tree.map(jnp.zeros_like, params)


def _map(function: Callable[..., Array], tree: PyTree, *others: PyTree) -> PyTree:
    """`jax.tree.map` that keeps the precision of `tree`, whatever a hyperparameter's is."""
    return jax.tree.map(lambda a, *rest: function(a, *rest).astype(a.dtype), tree, *others)
