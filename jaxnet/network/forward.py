"""The forward pass, and what follows from it: outputs, predicted classes and the loss."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.network.activations import SOFTMAX
from jaxnet.network.examples import Batch, prepare_batch, prepare_inputs
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP


class Trace(NamedTuple):
    """Each layer's values before and after its activation."""

    weighted_sums: tuple[Float[Array, "*rows _"], ...]
    activations: tuple[Float[Array, "*rows _"], ...]


def matmul(left: Float[Array, "m k"], right: Float[Array, "k n"]) -> Float[Array, "m n"]:
    # A GPU would otherwise multiply in TF32, which has too few digits to pass a gradient check.
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)


def propagate(net: MLP, x: Float[Array, "rows inputs"]) -> Trace:
    sums, activations = [], [x]
    for layer in net.layers:
        sums.append(matmul(activations[-1], layer.weights) + layer.bias[None])
        activations.append(jax.vmap(layer.activation.fn)(sums[-1]))
    return Trace(tuple(sums), tuple(activations[1:]))


def mean_loss(z: Float[Array, "rows outputs"], batch: Batch, loss: Loss) -> Float[Array, ""]:
    """The loss of a batch, given its last weighted sums."""
    shares, values = batch.shares.squeeze(1), jax.vmap(loss.value)(z, batch.y)
    if values.size != len(z):
        raise ValueError(f"the {loss.name} loss must give one number a row: sum over the outputs")
    return jnp.sum(values.reshape(len(z)) * shares)


@jax.jit
def _trace(net: MLP, x: Float[Array, "*rows inputs"]) -> Trace:
    traced = propagate(net, jnp.atleast_2d(x))
    return jax.tree.map(lambda rows: rows[0], traced) if x.ndim == 1 else traced


@functools.partial(jax.jit, static_argnames="loss")
def batch_loss(net: MLP, batch: Batch, loss: str | Loss) -> Float[Array, ""]:
    z = propagate(net, batch.x).weighted_sums[-1]
    return mean_loss(z, batch, get_loss(loss, net.output))


def trace(net: MLP, x: Any) -> Trace:
    """Every layer's weighted sums and activations, for one row or many."""
    traced: Trace = _trace(net, prepare_inputs(net, x))
    return traced


def forward(net: MLP, x: Any) -> Float[Array, "*rows outputs"]:
    """The network's outputs: (rows, outputs), or (outputs,) for one row."""
    return trace(net, x).activations[-1]


def predict(net: MLP, x: Any, threshold: float | None = None) -> Int[Array, "..."]:
    """A class for each row: a softmax's likeliest, or 1 where the output reaches `threshold`.

    Several outputs that aren't a softmax give a 0 or 1 each. The threshold is by default the
    network's own: 0 if it was trained on the hinge loss, and otherwise 0.5.
    """
    outputs = forward(net, x)
    if net.output is SOFTMAX:
        return jnp.argmax(outputs, axis=-1)
    classes = (outputs >= (net.threshold if threshold is None else threshold)).astype(int)
    return classes[..., 0] if net.sizes[-1] == 1 else classes


def loss(net: MLP, x: Any, y: Any, loss: str | Loss, weights: Any = None) -> Float[Array, ""]:
    """The mean loss over rows, weighted by `weights` if given."""
    value: Array = batch_loss(net, prepare_batch(net, x, y, loss, weights), loss)
    return value
