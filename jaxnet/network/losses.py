"""Losses of one row, each beside its gradient with respect to the last weighted sums z."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnet.checks import check_name
from jaxnet.experiment.knobs import Named
from jaxnet.network import targets
from jaxnet.network.activations import (
    ACTIVATIONS,
    SOFTMAX,
    STEP,
    Activation,
    Units,
    get_activation,
    sum_units,
)
from jaxnet.network.targets import TargetTable, Weights

RowLoss = Float[Array, ""]


@dataclass(frozen=True, repr=False)
class Loss(Named):
    """A loss `value(z, y)` and its `gradient(z, y)` with respect to z.

    z is one row's last weighted sums, before the `output` activation that the loss goes with,
    and y is its target. Both have shape `(outputs,)`. Without a gradient, autodiff supplies it.

    Attributes:
        threshold: An output of this or more stands for class 1.
        check_targets: Raises `ValueError` for targets that the loss makes no sense of.
        guessing: The loss of the best constant prediction, given the targets and rows' weights.
        check: Whether to check `gradient` against autodiff. Turn it off for a surrogate.

    >>> absolute = Loss("mae", lambda z, y: abs(z - y).sum())
    """

    name: str
    value: Callable[..., RowLoss]
    gradient: Callable[..., Units] | None = None
    output: str | Activation = "linear"
    _: KW_ONLY
    threshold: float = 0.5
    check_targets: Callable[[TargetTable], None] | None = None
    guessing: Callable[[TargetTable, Weights], float] | None = None
    check: bool = True

    def __post_init__(self) -> None:
        functions = self.value, self.gradient or self.value
        if not (isinstance(self.name, str) and all(map(callable, functions))):
            raise TypeError("a Loss takes a name, a value function and optionally its gradient")
        get_activation(self.output)

    def __repr__(self) -> str:
        return f"Loss({self.name!r})"

    def delta(self, z: Units, y: Units) -> Units:
        """The gradient, as given or by autodiff."""
        return (self.gradient or jax.grad(lambda z, y: jnp.sum(self.value(z, y))))(z, y)

    def errors(self, outputs: Float[Array, "*shape"], y: Float[Array, "*shape"]) -> Array:
        """Each output's distance from its target, which a sweep compares with its tolerance."""
        return abs(outputs - y)


class _Hinge(Loss):
    def errors(self, outputs: Float[Array, "*shape"], y: Float[Array, "*shape"]) -> Array:
        # Only the output's sign matters.
        return jnp.where((2 * y - 1) * outputs > 0, 0, jnp.inf).astype(outputs.dtype)


def _mse(output: Activation) -> Loss:
    def value(z: Units, y: Units) -> RowLoss:
        return jnp.mean((output.fn(z) - y) ** 2, axis=0)

    def gradient(z: Units, y: Units) -> Units:
        return output.pull_back(z, (output.fn(z) - y) * (2 / len(z)))

    return Loss("mse", value, gradient, output, guessing=targets.variance)


def _bce(z: Units, y: Units) -> RowLoss:
    return jnp.mean(y * jax.nn.softplus(-z) + (1 - y) * jax.nn.softplus(z), axis=0)


def _bce_gradient(z: Units, y: Units) -> Units:
    # sigmoid(z) - y, arranged to avoid cancellation when the answer is confident and right.
    tail = jax.nn.sigmoid(-abs(z))
    return jnp.where(z >= 0, (1 - y) - tail, tail - y) / len(z)


def _cross_entropy(z: Units, y: Units) -> RowLoss:
    # The top class adds exactly 1 to the sum; log1p of the rest keeps a small loss's digits.
    top = jax.nn.one_hot(jnp.argmax(z, axis=0), len(z), axis=0, dtype=z.dtype)
    shifted = z - jnp.sum(top * z, axis=0, keepdims=True)
    return jnp.log1p(jnp.sum((1 - top) * jnp.exp(shifted), axis=0)) - jnp.sum(y * shifted, axis=0)


def _cross_entropy_gradient(z: Units, y: Units) -> Units:
    # p - y. For the right class p - 1 rounds to 0, so sum the other classes instead.
    p = SOFTMAX.fn(z)
    return jnp.where(y == 1, -sum_units(p * (1 - y))[None], p - y)


def _hinge(z: Units, y: Units) -> RowLoss:
    return jnp.mean(jax.nn.relu(1 - (2 * y - 1) * z), axis=0)


def _hinge_gradient(z: Units, y: Units) -> Units:
    sign = 2 * y - 1
    return jnp.where(sign * z < 1, -sign, 0) / len(z)


def _perceptron(z: Units, y: Units) -> RowLoss:
    return jnp.sum((STEP.fn(z) - y) * z, axis=0)


_BUILT_IN = (
    _mse(ACTIVATIONS["linear"]),
    Loss(
        "bce",
        _bce,
        _bce_gradient,
        "sigmoid",
        check_targets=targets.check_probabilities,
        guessing=targets.binary_entropy,
    ),
    Loss(
        "cross_entropy",
        _cross_entropy,
        _cross_entropy_gradient,
        "softmax",
        check_targets=targets.check_distributions,
        guessing=targets.entropy,
    ),
    _Hinge(
        "hinge",
        _hinge,
        _hinge_gradient,
        threshold=0,
        check_targets=functools.partial(targets.check_labels, "hinge"),
        guessing=lambda y, weights: 2 * targets.minority_share(y, weights),
    ),
    Loss(
        "perceptron",
        _perceptron,
        lambda z, y: STEP.fn(z) - y,
        "step",
        check_targets=functools.partial(targets.check_labels, "perceptron"),
    ),
)
LOSSES = {loss.name: loss for loss in _BUILT_IN}


def get_loss(loss: str | Loss, output: str | Activation | None = None) -> Loss:
    """The loss for a network whose last activation is `output`; by default, the loss's own."""
    if not isinstance(loss, Loss):
        check_name("loss", loss, LOSSES)
    found = loss if isinstance(loss, Loss) else LOSSES[loss]
    needed = get_activation(found.output)
    given = needed if output is None else get_activation(output)
    if given == needed:
        return found
    if loss != "mse":
        raise ValueError(f"the {found.name} loss needs a {needed.name} output, not {given.name}")
    if given is STEP:
        raise ValueError("a step output has no slope for mse to follow; use the perceptron loss")
    return _mse(given)
