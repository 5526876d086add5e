"""The training steps of one network. `fuse` vectorizes them over all folds' networks."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped
from optax.tree_utils import tree_add, tree_zeros_like

from jaxnet.checks import Numbers
from jaxnet.network.forward import propagate
from jaxnet.network.mlp import MLP, Layer
from jaxnet.tabular.ensemble.embedding import Bins, Embedding
from jaxnet.tabular.ensemble.settings import Hyperparameters
from jaxnet.training.optimizers import AdamState, adam

_ADAM = adam(1.0, b2=0.99)
# The gains learn faster than the rest, so that useless inputs are soon suppressed.
_GAIN_RATE = 2.0
_LARGEST_LOG = 20.0


class Parameters(NamedTuple):
    """`gains` scale the inputs, and their embeddings with them. The leaves may be stacks."""

    net: MLP
    embedding: Float[Numbers, "*runs binned bins functions"]
    gains: Float[Numbers, "*runs inputs"]

    def sharpened(self, sharpness: Float[Numbers, ""] | float) -> MLP:
        """The network whose hidden units give silu(s z) / s, which for a large s is a relu."""
        *hidden, last = self.net.layers
        if not hidden:
            return self.net
        layers = [Layer(each.weights, each.bias * sharpness, each.activation) for each in hidden]
        layers[0] = Layer(hidden[0].weights * sharpness, layers[0].bias, hidden[0].activation)
        return MLP([*layers, Layer(last.weights / sharpness, last.bias, last.activation)])

    def scaled_embedding(self, bins: Bins) -> Embedding:
        return Embedding(bins, self.embedding * self.gains[bins.inputs, None, None])


class PooledData(NamedTuple):
    """Every fold's rows, as that fold encodes them, and uniform `draws` that decide the dropout."""

    x: Float[Numbers, "rows inputs"]
    y: Shaped[Numbers, " rows"]
    weights: Float[Numbers, " rows"]
    draws: Float[Numbers, "draws chunk units"]


def train_steps(
    parameters: Parameters,
    moments: AdamState,
    hyper: Hyperparameters,
    bins: Bins,
    batches: Int[Array, "steps chunks chunk"],
    val_rows: Int[Array, "val_chunks chunk"],
    first_step: Int[Array, ""],
    schedule: Float[Array, " steps"],
    peak_rate: Float[Array, ""],
    pooled: PooledData,
) -> tuple[Parameters, AdamState, Float[Array, ""]]:
    """A step of AdamW on each batch, and then the summed loss of the validation set.

    A chunk of rows is small enough for its activations to stay in a core's cache.
    """

    def loss(parameters: Parameters, rows: Array, draw: Any = None, dropout: Any = 0) -> Array:
        x, y, weights = (jnp.asarray(a).at[rows].get(mode="promise_in_bounds") for a in pooled[:3])
        values = [x * parameters.gains[None], parameters.scaled_embedding(bins)(x)]
        units, first = jnp.concatenate(values, axis=1), 0
        *hidden, last = parameters.sharpened(hyper.sharpness).layers
        for layer in hidden:
            units = propagate(MLP([layer]), units).activations[0]
            if draw is not None:
                draws = pooled.draws[draw % len(pooled.draws), :, first : first + len(layer.bias)]
                units = units * jnp.where(draws < dropout, 0, 1 / (1 - dropout))
            first += len(layer.bias)
        z = propagate(MLP([last]), units).weighted_sums[0]
        return jnp.sum(weights * _deviance(z, y, hyper))

    def step(index: Array, state: tuple[Parameters, AdamState]) -> tuple[Parameters, AdamState]:
        (parameters, moments), count, chunks = state, first_step + index, batches.shape[1]
        # Dropout fades with the rate, so that the last steps fit the network as it will be used.
        dropout = hyper.dropout * jnp.sqrt(schedule[index])

        def add(chunk: Array, total: Parameters) -> Any:
            rows, draw = batches[index, chunk], count * chunks + chunk
            return tree_add(total, jax.grad(loss)(parameters, rows, draw, dropout))

        gradient = jax.lax.fori_loop(0, chunks, add, tree_zeros_like(parameters))
        update, moments = _ADAM.update(gradient, moments._replace(steps=count))
        rate = peak_rate * schedule[index]

        def moved(part: Any, update: Any, speed: Any, decay: Any) -> Any:
            return jax.tree.map(lambda p, d: p + rate * (speed * d - decay * p), part, update)

        speeds = (1.0, hyper.bin_rate, _GAIN_RATE)
        decays = (hyper.decay, hyper.decay / 2, hyper.decay / 2)
        return Parameters(*map(moved, parameters, update, speeds, decays)), moments

    parameters, moments = jax.lax.fori_loop(0, len(batches), step, (parameters, moments))
    return parameters, moments, jax.lax.map(lambda rows: loss(parameters, rows), val_rows).sum()


def _deviance(
    z: Float[Array, "rows outputs"], y: Shaped[Array, " rows"], hyper: Hyperparameters
) -> Float[Array, " rows"]:
    """Log loss, squared error, or Tweedie's deviance for a power between 1 and 2.

    With Tweedie's, exp(z) estimates the mean of the target, relative to its overall mean. Squared
    error on logarithms would underestimate that mean.
    """
    if jnp.issubdtype(y.dtype, jnp.integer):
        right = jax.nn.one_hot(y, z.shape[1], dtype=z.dtype)
        return -jnp.sum(right * jax.nn.log_softmax(z), axis=1)
    z, a, b = z[:, 0], 1 - hyper.power, 2 - hyper.power
    ratio, logs = abs(1 + hyper.variation * y), z.clip(-_LARGEST_LOG, _LARGEST_LOG)
    logs = jnp.where(hyper.power > 0, logs, 0)
    tweedie = ratio**b / (a * b) - ratio * jnp.exp(a * logs) / a + jnp.exp(b * logs) / b
    return jnp.where(hyper.power > 0, 2 * tweedie, (z - y) ** 2)
