"""Checking backprop against `jax.grad` and against central differences."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int

from jaxnet.network.backprop import batch_backprop
from jaxnet.network.examples import Batch, prepare_batch
from jaxnet.network.forward import batch_loss
from jaxnet.network.losses import Loss
from jaxnet.network.mlp import MLP, check_network

AUTODIFF_TOLERANCE = 1e-9
DIFFERENCE_TOLERANCE = 1e-5
_STEP = 1e-6
_JITTER = 1e-4
_PROBES_PER_ARRAY = 64


class GradientCheck(NamedTuple):
    """Backprop's distance from each reference, relative to the gradient's largest entry."""

    autodiff_error: float
    difference_error: float

    @property
    def ok(self) -> bool:
        return (
            self.autodiff_error <= AUTODIFF_TOLERANCE
            and self.difference_error <= DIFFERENCE_TOLERANCE
        )

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return (
            f"backprop is {self.autodiff_error:.1e} from jax.grad and {self.difference_error:.1e} "
            f"from central differences: {'ok' if self.ok else 'WRONG'}"
        )


def check_gradients(
    net: MLP, x: Any, y: Any, loss: str | Loss, weights: Any = None
) -> GradientCheck:
    """Check `backprop`, and with it any `Activation` or `Loss` of your own.

    The check runs in float64 whatever the network's precision, at a point about 1e-4 away from
    `net`: zero biases put relus exactly on their kink, where no one slope is right. Central
    differences probe up to 64 entries of each array.
    """
    check_network(net)
    random = np.random.default_rng(0)
    with jax.enable_x64(True):
        nearby = jax.tree.map(lambda p: np.asarray(p) + random.normal(0, _JITTER, p.shape), net)
        sizes = [array.size for array in jax.tree.leaves(net)]
        probes = np.concatenate(
            [
                end - size + random.permutation(size)[:_PROBES_PER_ARRAY]
                for size, end in zip(sizes, np.cumsum(sizes), strict=True)
            ]
        )
        batch = prepare_batch(nearby, x, y, loss, weights)
        value, ours, autodiff, (coarse, fine) = jax.device_get(
            _three_gradients(nearby, batch, probes, loss)
        )
    # Differences can't resolve a slope that is tiny beside the loss itself.
    scale = max(abs(autodiff).max(), abs(ours).max(), 1e-3 * abs(value), 1e-300)
    # Where halving the step changes the answer, the step crossed a kink.
    crossed = abs(coarse - fine) > DIFFERENCE_TOLERANCE / 4 * scale
    return GradientCheck(
        autodiff_error=float(abs(ours - autodiff).max() / scale),
        difference_error=float(abs(ours[probes] - fine)[~crossed].max(initial=0) / scale),
    )


@functools.partial(jax.jit, static_argnames="loss")
def _three_gradients(
    net: MLP, batch: Batch, probes: Int[Array, " probes"], loss: str | Loss
) -> tuple[Float[Array, ""], Float[Array, " n"], Float[Array, " n"], Float[Array, "2 probes"]]:
    point, unravel = ravel_pytree(net)

    def loss_at(point: Float[Array, " n"]) -> Float[Array, ""]:
        value: Array = batch_loss(unravel(point), batch, loss)
        return value

    def slopes(probe: Int[Array, ""]) -> Float[Array, " 2"]:
        steps = _STEP * jnp.array([1, 0.5, -1, -0.5])
        values = jax.vmap(lambda step: loss_at(point.at[probe].add(step)))(steps)
        return (values[:2] - values[2:]) / (2 * steps[:2])

    value, gradients = batch_backprop(net, batch, loss)
    differences = jax.lax.map(slopes, probes).T
    return value, ravel_pytree(gradients)[0], jax.grad(loss_at)(point), differences
