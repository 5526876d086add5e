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
from jaxnet.network.forward import matmul, mean_loss, propagate
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP, Layer


def backward(net: MLP, batch: Batch, loss: Loss) -> tuple[Float[Array, ""], MLP]:
    """A batch's mean loss and its gradient. All training of an MLP uses this function."""
    sums, activations = propagate(net, batch.x)
    inputs = (batch.x, *activations)

    delta = last_delta(sums[-1], batch, loss)
    gradients: list[Layer] = []
    for index, layer in reversed(list(enumerate(net.layers))):
        gradients.append(Layer(matmul(inputs[index].T, delta), delta.sum(0), layer.activation))
        if index > 0:
            pull_back = jax.vmap(net.layers[index - 1].activation.pull_back)
            delta = pull_back(sums[index - 1], matmul(delta, layer.weights.T))

    return mean_loss(sums[-1], batch, loss), MLP(gradients[::-1], net.threshold)


def last_delta(
    z: Float[Array, "rows outputs"], batch: Batch, loss: Loss
) -> Float[Array, "rows outputs"]:
    delta = jax.vmap(loss.delta)(z, batch.y)
    if delta.shape != z.shape:
        raise ValueError(f"the {loss.name} loss's gradient must have the shape of z: (outputs,)")
    return delta * batch.shares


@functools.partial(jax.jit, static_argnames="loss")
def batch_backprop(net: MLP, batch: Batch, loss: str | Loss) -> tuple[Float[Array, ""], MLP]:
    return backward(net, batch, get_loss(loss, net.output))


def backprop(
    net: MLP, x: Any, y: Any, loss: str | Loss, weights: Any = None
) -> tuple[Float[Array, ""], MLP]:
    """The mean loss and its gradient, which has the shape of `net`.

    Autodiff is used only for an `Activation` or `Loss` of your own that has no derivative.
    """
    value, gradients = batch_backprop(net, prepare_batch(net, x, y, loss, weights), loss)
    return value, gradients
