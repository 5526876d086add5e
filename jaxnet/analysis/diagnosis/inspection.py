"""Looking inside trained networks, for what keeps them from learning."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnet.network.backprop import backward
from jaxnet.network.examples import Batch
from jaxnet.network.flat import flatten
from jaxnet.network.forward import propagate
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP
from jaxnet.sweeps.plan import CLASS_TOLERANCE
from jaxnet.sweeps.result import SweepResult
from jaxnet.training.batches import Pool

# A slope below this passes back too little gradient to learn from.
_FLAT = 1e-4
_NUMBERS_AT_ONCE = 2**23


class Inspection(NamedTuple):
    """Those about units are of the hidden layer where they are worst.

    Attributes:
        symmetric: 1 if all of a layer's units have the same weights.
        dead_share: Of the units that are switched off for every row.
        live_units: How many units that leaves.
        saturated_share: Of the pairs of unit and row where the unit is pinned at a limit.
        pinned_outputs: The share of a sigmoid output's bad errors that are pinned at 0 or 1.
        pull: The gradient's norm on the unsolved rows alone, over their loss. It is small where
            those rows pull against each other, as they do in a local minimum.
        largest_weight: In size, of all the weights and biases.
        overshoot: One step of SGD, over the step that would reach the least loss in its direction.
            At 2, a run hops from one side of a valley to the other.
    """

    symmetric: Float[Array, "*runs"]
    dead_share: Float[Array, "*runs"]
    live_units: Float[Array, "*runs"]
    saturated_share: Float[Array, "*runs"]
    pinned_outputs: Float[Array, "*runs"]
    pull: Float[Array, "*runs"]
    largest_weight: Float[Array, "*runs"]
    overshoot: Float[Array, "*runs"]


def inspect(
    result: SweepResult,
    rows: Int[np.ndarray, " runs"],
    examples: Pool,
    rates: Float[np.ndarray, " runs"],
) -> Float[np.ndarray, "runs findings"]:
    """The `Inspection` of runs that have the same architecture and examples, and SGD's `rates`."""
    architecture, dtype = result.architecture(rows[0]), result.recipe(rows[0]).dtype
    per_run = len(examples.x) * sum(architecture.sizes) + architecture.parameters
    # One size of batch, padded, means one compilation.
    batch = int(np.clip(_NUMBERS_AT_ONCE // per_run, 1, 256))
    weights = np.ones(len(examples.x)) if examples.weights is None else examples.weights
    tolerance = result.plan.tolerance
    if tolerance is None:
        tolerance = 0 if result.runs["solved"].isna().iloc[rows[0]] else CLASS_TOLERANCE
    tables = examples.x, examples.y, weights[:, None] / weights.sum()
    arrays = (jnp.asarray(table[weights > 0], dtype) for table in tables)
    shared = Batch(*arrays), tolerance, result.recipe(rows[0]).loss
    places = np.arange(len(rows))
    batches = (np.resize(places[first : first + batch], batch) for first in places[::batch])
    parts = [_inspect_all(result.net(rows[at]), rates[at].astype(dtype), *shared) for at in batches]
    return np.concatenate([np.stack(part, axis=1) for part in parts])[: len(rows)]


@functools.partial(jax.jit, static_argnames="loss")
def _inspect_all(
    nets: MLP, rates: Float[Array, " runs"], batch: Batch, tolerance: float, loss: str | Loss
) -> Inspection:
    inspect_one = functools.partial(
        _inspect, batch=batch, tolerance=tolerance, loss=get_loss(loss, nets.output)
    )
    return jax.vmap(inspect_one)(nets, rates)


def _inspect(
    net: MLP, rate: Float[Array, ""], batch: Batch, tolerance: float, loss: Loss
) -> Inspection:
    x, y, weights = batch
    sums, activations = propagate(net, x)
    symmetric, dead, live, saturated = ([jnp.array(none)] for none in (False, 0.0, jnp.inf, 0.0))
    for layer, z in zip(net.layers[:-1], sums, strict=False):
        slope = layer.activation.derivative
        flat = abs(jax.vmap(slope)(z)) < _FLAT
        # A rectifier is flat only below zero; a squashing function is flat at both ends.
        squashes = abs(slope(jnp.full_like(z[0], 30))).max() < _FLAT
        units, off = z.shape[1], jnp.sum(flat.all(axis=0) & ~squashes)
        incoming = jnp.vstack([layer.weights, layer.bias])
        alike = jnp.ptp(incoming, axis=1).max() <= 1e-5 * abs(incoming).max()
        symmetric.append(alike & (units > 1))
        dead.append(off / units)
        live.append(jnp.where(off > 0, units - off, jnp.inf))
        saturated.append(flat.mean() * squashes)
    errors = abs(activations[-1] - y)
    wrong = errors > CLASS_TOLERANCE
    pinned = wrong & (abs(activations[-1] - 0.5) > 0.499) & (net.output.name == "sigmoid")
    unsolved = weights * (errors > tolerance).any(axis=1, keepdims=True)
    value, gradient = backward(net, Batch(x, y, unsolved), loss)
    return Inspection(
        symmetric=jnp.array(symmetric).any(),
        dead_share=jnp.array(dead).max(),
        live_units=jnp.array(live).min(),
        saturated_share=jnp.array(saturated).max(),
        pinned_outputs=pinned.sum() / jnp.maximum(wrong.sum(), 1),
        pull=jnp.linalg.norm(flatten(gradient)) / abs(value),
        largest_weight=abs(flatten(net)).max(),
        overshoot=_overshoot(net, rate, batch, loss),
    )


def _overshoot(net: MLP, rate: Float[Array, ""], batch: Batch, loss: Loss) -> Float[Array, ""]:
    _, gradient = backward(net, batch, loss)
    stepped = jax.tree.map(lambda weights, slope: weights - rate * slope, net, gradient)
    before, after = flatten(gradient), flatten(backward(stepped, batch, loss)[1])
    return 1 - jnp.sum(before * after) / jnp.sum(before * before)
