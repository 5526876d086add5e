"""Networks as flat vectors: each layer's weights, row by row, then its bias."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnet.checks import Numbers
from jaxnet.network.activations import Activation
from jaxnet.network.mlp import MLP, Layer


class Architecture(NamedTuple):
    """A network without its numbers."""

    sizes: tuple[int, ...]
    activations: tuple[Activation, ...]
    threshold: float

    @classmethod
    def of(cls, net: MLP) -> "Architecture":
        return cls(net.sizes, tuple(layer.activation for layer in net.layers), net.threshold)

    @property
    def parameters(self) -> int:
        return count_parameters(self.sizes)

    def unflatten(self, flat: Float[Numbers, "*runs parameters"]) -> MLP:
        layers, start = [], 0
        for shape, activation in zip(pairwise(self.sizes), self.activations, strict=True):
            middle = start + shape[0] * shape[1]
            weights = flat[..., start:middle].reshape(*flat.shape[:-1], *shape)
            start = middle + shape[1]
            layers.append(Layer(weights, flat[..., middle:start], activation))
        return MLP(layers, self.threshold)


def count_parameters(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def flatten(net: MLP) -> Float[Array, "*runs parameters"]:
    runs = net.layers[0].bias.shape[:-1]
    return jnp.concatenate([array.reshape(*runs, -1) for array in jax.tree.leaves(net)], axis=-1)
