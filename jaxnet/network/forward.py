"""The forward pass, and what is read from it: outputs, classes and the loss."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.network.activations import SOFTMAX
from jaxnet.network.examples import Batch, prepare_batch, prepare_inputs
from jaxnet.network.layout import PLAIN, Layout, Signals
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP


class Trace(NamedTuple):
    """Each layer's values before and after its activation."""

    weighted_sums: tuple[Signals, ...]
    activations: tuple[Signals, ...]


def propagate(net: MLP, x: Signals, layout: Layout) -> Trace:
    sums, activations = [], [x]
    for layer in net.layers:
        activate = layout.each_row(layer.activation.fn, layer.activation.broadcasts)
        sums.append(layout.weighted_sums(activations[-1], layer.weights, layer.bias))
        activations.append(activate(sums[-1]))
    return Trace(tuple(sums), tuple(activations[1:]))


def mean_loss(z: Signals, batch: Batch, loss: Loss, layout: Layout) -> Float[Array, "*runs"]:
    """The loss of a batch, given its last weighted sums."""
    shares = batch.shares.squeeze(layout.unit_axis)
    values = layout.each_row(loss.value, loss.broadcasts)(z, batch.y)
    if values.size * z.shape[layout.unit_axis] != z.size:
        raise ValueError(f"the {loss.name} loss must give one number a row: sum over the outputs")
    return jnp.sum(values.reshape(z.sum(layout.unit_axis).shape) * shares, axis=0)


@jax.jit
def _trace(net: MLP, x: Float[Array, "*rows inputs"]) -> Trace:
    traced = propagate(net, jnp.atleast_2d(x), PLAIN)
    return jax.tree.map(lambda rows: rows[0], traced) if x.ndim == 1 else traced


@functools.partial(jax.jit, static_argnames="loss")
def batch_loss(net: MLP, batch: Batch, loss: str | Loss) -> Float[Array, ""]:
    z = propagate(net, batch.x, PLAIN).weighted_sums[-1]
    return mean_loss(z, batch, get_loss(loss, net.output), PLAIN)


def trace(net: MLP, x: Any) -> Trace:
    """Every layer's weighted sums and activations, for one row or many."""
    traced: Trace = _trace(net, prepare_inputs(net, x))
    return traced


def forward(net: MLP, x: Any) -> Float[Array, "*rows outputs"]:
    """The network's outputs: (rows, outputs), or (outputs,) for one row."""
    return trace(net, x).activations[-1]


def predict(net: MLP, x: Any, threshold: float = 0.5) -> Int[Array, "..."]:
    """A class for each row: a softmax's likeliest, or 1 where the output reaches `threshold`.

    Several outputs that aren't a softmax give a 0 or 1 each. The hinge loss divides the classes
    at `threshold=0`.
    """
    outputs = forward(net, x)
    if net.output is SOFTMAX:
        return jnp.argmax(outputs, axis=-1)
    classes = (outputs >= threshold).astype(int)
    return classes[..., 0] if net.sizes[-1] == 1 else classes


def loss(net: MLP, x: Any, y: Any, loss: str | Loss, weights: Any = None) -> Float[Array, ""]:
    """The mean loss over rows, weighted by `weights` if given."""
    value: Array = batch_loss(net, prepare_batch(net, x, y, loss, weights), loss)
    return value
