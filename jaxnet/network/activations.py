"""Activation functions, each beside its derivative."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, SupportsIndex

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnet.checks import check_name
from jaxnet.experiment.knobs import Named

Units = Float[Array, " units"]

_FEW_UNITS = 12


@dataclass(frozen=True, repr=False)
class Activation(Named):
    """A function applied to each weighted sum z, and its derivative, also a function of z.

    Both are given one row of one run. Without a derivative, autodiff supplies it. One that you
    give is checked against autodiff before training, unless `check` is false.

    >>> sine = Activation("sine", jnp.sin)
    """

    name: str
    fn: Callable[[Units], Units]
    derivative: Callable[[Units], Units] | None = None
    _: KW_ONLY
    check: bool = True

    def __post_init__(self) -> None:
        functions = self.fn, self.derivative or self.fn
        if not (isinstance(self.name, str) and all(map(callable, functions))):
            raise TypeError("an Activation takes a name, a function and optionally its derivative")

    def __repr__(self) -> str:
        return f"Activation({self.name!r})"

    def __deepcopy__(self, memo: object) -> "Activation":
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # Built-in activations are compared by identity, so unpickling must give the same object.
        if self.is_built_in:
            return get_activation, (self.name,)
        return super().__reduce_ex__(protocol)

    @property
    def is_built_in(self) -> bool:
        return ACTIVATIONS.get(self.name) is self

    def pull_back(self, z: Units, gradient: Units) -> Units:
        """The chain rule: from the gradient at the activations to the gradient at `z`."""
        if self.derivative is None:
            pulled: Array = jax.vjp(self.fn, z)[1](gradient)[0]
            return pulled
        return gradient * self.derivative(z)

    def slope(self, z: Units) -> Units:
        return self.derivative(z) if self.derivative else self.pull_back(z, jnp.ones_like(z))


def sum_units(values: Units) -> Float[Array, ""]:
    """A sum, unrolled for few units: a CPU does that several times faster than a reduction."""
    if len(values) > _FEW_UNITS:
        return jnp.sum(values, axis=0)
    total: Array = functools.reduce(operator.add, values)
    return total


class _Softmax(Activation):
    def pull_back(self, z: Units, gradient: Units) -> Units:
        # Every output depends on every z: the Jacobian is diag(p) - p pᵀ.
        p = self.fn(z)
        return p * (gradient - sum_units(p * gradient)[None])


def _softmax(z: Units) -> Units:
    powers = jnp.exp(z - jax.lax.stop_gradient(z.max(axis=0, keepdims=True)))
    return powers / sum_units(powers)[None]


def _sigmoid_slope(z: Units) -> Units:
    s = jax.nn.sigmoid(z)
    return s * (1 - s)


def _relu(z: Units) -> Units:
    # Equal to max(z, 0), NaN included, and several times quicker on a CPU.
    return jnp.where(z <= 0, 0, z)


def _gelu_slope(z: Units) -> Units:
    # For the tanh approximation, which is jax.nn.gelu's default.
    scale, cubic = math.sqrt(2 / math.pi), 0.044715
    t = jnp.tanh(scale * (z + cubic * z**3))
    return 0.5 * (1 + t) + 0.5 * z * (1 - t**2) * scale * (1 + 3 * cubic * z**2)


def _silu_slope(z: Units) -> Units:
    return jax.nn.sigmoid(z) + z * _sigmoid_slope(z)


_ELEMENTWISE: dict[str, tuple[Callable[[Units], Units], Callable[[Units], Units]]] = {
    "linear": (lambda z: z, jnp.ones_like),
    "sigmoid": (jax.nn.sigmoid, _sigmoid_slope),
    "tanh": (jnp.tanh, lambda z: 1 - jnp.tanh(z) ** 2),
    "relu": (_relu, lambda z: (z > 0).astype(z.dtype)),
    "leaky_relu": (jax.nn.leaky_relu, lambda z: jnp.where(z >= 0, jnp.ones_like(z), 0.01)),
    "gelu": (jax.nn.gelu, _gelu_slope),
    "silu": (jax.nn.silu, _silu_slope),
}
HIDDEN = {name: Activation(name, *pair) for name, pair in _ELEMENTWISE.items()}
STEP = Activation("step", lambda z: (z >= 0).astype(z.dtype), jnp.zeros_like)
SOFTMAX = _Softmax("softmax", _softmax, lambda z: _softmax(z) * (1 - _softmax(z)))
ACTIVATIONS = HIDDEN | {"softmax": SOFTMAX, "step": STEP}


def get_activation(activation: str | Activation) -> Activation:
    if isinstance(activation, Activation):
        return activation
    if callable(activation):
        raise TypeError("your own activation needs a name too: pass Activation(name, fn)")
    check_name("activation", activation, ACTIVATIONS)
    return ACTIVATIONS[activation]


def get_hidden_activation(activation: str | Activation) -> Activation:
    found = get_activation(activation)
    if found in (SOFTMAX, STEP):
        raise ValueError(
            f"{found.name} is for the output only; hidden layers take {', '.join(HIDDEN)}"
        )
    return found
