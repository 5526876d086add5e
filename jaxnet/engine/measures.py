"""What a sweep measures of a network, a chunk of rows at a time so that memory stays small."""

from typing import Literal, NamedTuple, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnet.network.backprop import backward
from jaxnet.network.examples import Batch
from jaxnet.network.flat import flatten
from jaxnet.network.forward import mean_loss, propagate
from jaxnet.network.losses import Loss
from jaxnet.network.mlp import MLP
from jaxnet.training.batches import Chunks

Targets: TypeAlias = Literal["numbers", "labels", "one_hot"]


class Measured(NamedTuple):
    loss: Float[Array, ""]
    accuracy: Float[Array, ""]
    worst_error: Float[Array, ""]


class _Tally(NamedTuple):
    loss: Float[Array, ""]
    right: Float[Array, ""]
    wrong: Float[Array, ""]
    worst_error: Float[Array, ""]


def score(net: MLP, rows: Chunks, loss: Loss, targets: Targets) -> Measured:
    def tally(batch: Batch) -> _Tally:
        sums, activations = propagate(net, batch.x)
        outputs, shares = activations[-1], batch.shares.squeeze(1)
        if targets == "one_hot":
            is_right = outputs.argmax(1) == batch.y.argmax(1)
        else:
            is_right = jnp.all((outputs >= loss.threshold) == (batch.y == 1), axis=1)
        return _Tally(
            mean_loss(sums[-1], batch, loss),
            jnp.sum(shares * is_right),
            jnp.sum(shares * ~is_right),
            jnp.where(shares > 0, loss.errors(outputs, batch.y).max(1), 0).max(),
        )

    def combine(a: _Tally, b: _Tally) -> _Tally:
        worst_error = jnp.maximum(a.worst_error, b.worst_error)
        return _Tally(a.loss + b.loss, a.right + b.right, a.wrong + b.wrong, worst_error)

    total = rows.reduce(tally, combine)
    # Unlike a plain sum of shares, this ratio is exactly 1 when nothing is wrong.
    return Measured(total.loss, total.right / (total.right + total.wrong), total.worst_error)


def gradient_norm(net: MLP, rows: Chunks, loss: Loss) -> Float[Array, ""]:
    """Of the mean loss over all the rows."""
    gradient = flatten(rows.reduce(lambda batch: backward(net, batch, loss)[1]))
    return jnp.sqrt(jnp.sum(gradient * gradient))
