"""The parameters of a multilayer perceptron, as a pytree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Shaped

from jaxnet.checks import type_name
from jaxnet.network.activations import SOFTMAX, Activation, get_activation, get_hidden_activation
from jaxnet.network.pytree import pytree


@pytree("weights", "bias")
@dataclass(frozen=True, init=False)
class Layer:
    """`activation(inputs @ weights + bias)`. The arrays are leaves; the activation is static.

    The arrays hold floats, except where an `MLP` serves as a mask.
    """

    weights: Shaped[Array, "*runs inputs outputs"]
    bias: Shaped[Array, "*runs outputs"]
    activation: Activation

    def __init__(self, weights: Any, bias: Any, activation: str | Activation) -> None:
        vars(self).update(
            weights=_floats(weights), bias=_floats(bias), activation=get_activation(activation)
        )


@pytree("layers")
@dataclass(frozen=True, init=False, repr=False)
class MLP:
    """A network of any depth. Its gradient is an `MLP` too.

    An output of `threshold` or more stands for class 1. Training copies the threshold from the
    loss. A network prints as its shape, and its arrays are in `layers`.

    >>> MLP([Layer(np.ones((2, 8)), np.ones(8), "tanh"), Layer(np.ones((8, 1)), [0], "sigmoid")])
    MLP(2-8-1: tanh, sigmoid)
    """

    layers: tuple[Layer, ...]
    threshold: float

    def __init__(self, layers: Sequence[Layer], threshold: float = 0.5) -> None:
        vars(self).update(layers=tuple(layers), threshold=float(threshold))

    def __repr__(self) -> str:
        shapes = [getattr(layer.weights, "shape", ()) for layer in self.layers]
        if not shapes or min(map(len, shapes)) < 2:
            # As a pytree it may hold anything, such as each array's norm.
            return f"MLP({list(self.layers)})"
        stack = "".join(f"{count:,} x " for count in shapes[0][:-2])
        activations = ", ".join(layer.activation.name for layer in self.layers)
        return f"MLP({stack}{'-'.join(map(str, self.sizes))}: {activations})"

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then each layer's number of units."""
        inputs = self.layers[0].weights.shape[-2]
        return (inputs, *(layer.weights.shape[-1] for layer in self.layers))

    @property
    def output(self) -> Activation:
        return self.layers[-1].activation

    @property
    def dtype(self) -> np.dtype[Any]:
        return jnp.result_type(*jax.tree.leaves(self))


def _floats(values: Any) -> Any:
    array = values if isinstance(values, jax.Array | np.ndarray) else jnp.asarray(values)
    return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)


def is_stack(net: MLP) -> bool:
    return net.layers[0].weights.ndim > 2


def check_network(net: MLP, *, may_be_stack: bool = False) -> None:
    """Refuse anything but a network whose layers fit together."""
    if not isinstance(net, MLP) or not net.layers:
        raise TypeError(f"expected a jaxnet.MLP with at least one layer, not {type_name(net)}")
    inputs, runs = None, net.layers[0].weights.shape[:-2]
    if len(runs) > may_be_stack:
        raise ValueError(
            f"this is a stack of {runs[0]} networks where one is expected: map over it with "
            "jax.vmap, or take one with jax.tree.map(lambda array: array[0], nets)"
        )
    for index, layer in enumerate(net.layers):
        shape = layer.weights.shape[len(runs) :]
        fits = layer.weights.shape == (*runs, *shape) and layer.bias.shape == (*runs, *shape[1:])
        if len(shape) != 2 or not fits:
            raise ValueError(
                f"layer {index} has weights of shape {layer.weights.shape} and a bias of shape "
                f"{layer.bias.shape}; they must be (inputs, outputs) and (outputs,)"
            )
        if inputs not in (None, shape[0]):
            raise ValueError(f"layer {index} has weights of shape {shape} but gets {inputs} inputs")
        inputs = shape[1]
    for layer in net.layers[:-1]:
        get_hidden_activation(layer.activation)
    check_output(net.output, net.sizes[-1])


def check_output(output: Activation, units: int) -> None:
    if output is SOFTMAX and units == 1:
        raise ValueError(
            "a softmax over one unit is always 1: use a unit for each class, or a sigmoid with bce"
        )
