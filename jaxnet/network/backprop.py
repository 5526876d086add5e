"""Backpropagation, by hand.

Layer l computes z = a W + b from the activations a below it, and passes on f(z). With
delta = dL/dz, the chain rule gives

    dL/dW = aᵀ delta
    dL/db = delta, summed over rows
    delta of the layer below = (delta Wᵀ) * f'(z of the layer below)

and the loss supplies the last layer's delta.
"""

import functools
from typing import Any

import jax
from jaxtyping import Array, Float

from jaxnet.network.examples import Batch, prepare_batch
from jaxnet.network.forward import mean_loss, propagate
from jaxnet.network.layout import PLAIN, Layout
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP, Layer


def backward(
    net: MLP, batch: Batch, loss: Loss, layout: Layout
) -> tuple[Float[Array, "*runs"], MLP]:
    """A batch's loss and gradient. Everything in jaxnet that learns does so through this."""
    sums, activations = propagate(net, batch.x, layout)
    inputs = (batch.x, *activations)

    delta = layout.each_row(loss.gradient, loss.broadcasts)(sums[-1], batch.y)
    if delta.shape != sums[-1].shape:
        raise ValueError(f"the {loss.name} loss's gradient must have the shape of z: (outputs,)")
    delta = delta * batch.shares

    gradients: list[Layer] = []
    for index, layer in reversed(list(enumerate(net.layers))):
        delta = layout.reused(delta)
        weight_gradient = layout.weight_gradient(inputs[index], delta)
        gradients.insert(0, Layer(weight_gradient, layout.sum_rows(delta), layer.activation))
        if index > 0:
            below = net.layers[index - 1].activation
            pull_back = layout.each_row(below.pull_back, below.broadcasts)
            delta = pull_back(sums[index - 1], layout.input_gradient(delta, layer.weights))

    # Where the caller drops the loss, as a sweep does, it is never computed.
    return mean_loss(sums[-1], batch, loss, layout), MLP(gradients)


@functools.partial(jax.jit, static_argnames="loss")
def batch_backprop(net: MLP, batch: Batch, loss: str | Loss) -> tuple[Float[Array, ""], MLP]:
    return backward(net, batch, get_loss(loss, net.output), PLAIN)


def backprop(
    net: MLP, x: Any, y: Any, loss: str | Loss, weights: Any = None
) -> tuple[Float[Array, ""], MLP]:
    """The mean loss and its gradient, which has the shape of `net`. No autodiff is used."""
    value, gradients = batch_backprop(net, prepare_batch(net, x, y, loss, weights), loss)
    return value, gradients
