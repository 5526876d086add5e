"""Looking inside trained networks, for units that have stopped learning."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnet.network.forward import propagate
from jaxnet.network.layout import PLAIN
from jaxnet.network.mlp import MLP
from jaxnet.population.result import SweepResult
from jaxnet.training.batches import Pool

# A slope below this passes back too little gradient to learn from.
_FLAT = 1e-4
_NUMBERS_AT_ONCE = 2**23


class UnitStates(NamedTuple):
    """Each is of the hidden layer where it is worst.

    Attributes:
        symmetric: 1 if all of a layer's units have the same weights.
        dead_share: Of the units that are switched off for every row.
        live_units: How many units that leaves.
        saturated_share: Of the pairs of unit and row where the unit is pinned at a limit.
        pinned_outputs: The share of a sigmoid output's bad errors that are pinned at 0 or 1.
    """

    symmetric: Float[Array, "*runs"]
    dead_share: Float[Array, "*runs"]
    live_units: Float[Array, "*runs"]
    saturated_share: Float[Array, "*runs"]
    pinned_outputs: Float[Array, "*runs"]


def inspect_units(
    result: SweepResult, rows: Int[np.ndarray, " runs"], examples: Pool
) -> Float[np.ndarray, "runs states"]:
    """The `UnitStates` of runs that have the same architecture and examples."""
    architecture, dtype = result.architecture(rows[0]), result.recipe(rows[0]).dtype
    per_run = len(examples.x) * sum(architecture.sizes) + architecture.parameters
    # One size of batch, padded, means one compilation.
    batch = int(np.clip(_NUMBERS_AT_ONCE // per_run, 1, 256))
    x, y = examples.x.astype(dtype), examples.y.astype(dtype)
    parts = [
        np.stack(_inspect_all(result.net(np.resize(rows[first : first + batch], batch)), x, y), 1)
        for first in range(0, len(rows), batch)
    ]
    return np.concatenate(parts)[: len(rows)]


def _inspect(
    net: MLP, x: Float[Array, "rows inputs"], y: Float[Array, "rows outputs"]
) -> UnitStates:
    sums, activations = propagate(net, x, PLAIN)
    symmetric, dead, live, saturated = [False], [0.0], [jnp.inf], [0.0]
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
    wrong = abs(activations[-1] - y) > 0.4
    pinned = wrong & (abs(activations[-1] - 0.5) > 0.499) & (net.output.name == "sigmoid")
    return UnitStates(
        symmetric=jnp.array(symmetric).any(),
        dead_share=jnp.array(dead).max(),
        live_units=jnp.array(live).min(),
        saturated_share=jnp.array(saturated).max(),
        pinned_outputs=pinned.sum() / jnp.maximum(wrong.sum(), 1),
    )


_inspect_all = jax.jit(jax.vmap(_inspect, in_axes=(0, None, None)))
