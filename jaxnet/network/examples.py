"""From a user's x and y to the arrays that a network and its loss work on."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnet.checks import Numbers, as_numbers, check_precision, check_values
from jaxnet.network.activations import SOFTMAX, get_activation
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP, check_network


class Batch(NamedTuple):
    """Rows of inputs and targets. `shares` is each row's weight in the mean loss.

    In training, `positions` is each row's index in the full batch, which may be split into chunks.
    """

    x: Float[Array, "rows inputs"]
    y: Float[Array, "rows outputs"]
    shares: Float[Array, "rows 1"]
    positions: Int[Array, " rows"] | None = None


def prepare_inputs(net: MLP, x: Any) -> Float[Array, "*rows inputs"]:
    check_network(net)
    x = as_numbers("x", x)
    check_width(x.shape, net.sizes)
    check_precision("x", x if x.ndim == 2 else x[None], net.dtype)
    return jnp.asarray(x.astype(net.dtype))


def prepare_batch(net: MLP, x: Any, y: Any, loss: str | Loss, weights: Any = None) -> Batch:
    x, y = prepare_inputs(net, x), as_numbers("y", y)
    if x.ndim == 1:
        x, y = x[None], y.reshape(1, -1)
    check_rows(x.shape, y.shape)
    targets = encode_targets(y, get_loss(loss, net.output), net.sizes[-1])
    check_precision("y", targets, net.dtype)
    weights = np.ones(len(x)) if weights is None else as_weights(weights, len(x))
    shares = (weights / weights.sum())[:, None]
    x, targets = replace_zero_weight_rows(weights, x, targets)
    return Batch(x, jnp.asarray(targets.astype(net.dtype)), jnp.asarray(shares.astype(net.dtype)))


def check_width(x_shape: tuple[int, ...], sizes: tuple[int, ...]) -> None:
    if len(x_shape) not in (1, 2) or x_shape[-1] != sizes[0]:
        raise ValueError(
            f"x has shape {x_shape}, but the first weights have shape {sizes[:2]}: "
            f"x must be (rows, {sizes[0]})"
        )


def check_rows(x_shape: tuple[int, ...], y_shape: tuple[int, ...]) -> None:
    if len(x_shape) != 2 or len(y_shape) not in (1, 2) or x_shape[0] != y_shape[0]:
        raise ValueError(
            f"x has shape {x_shape} and y has shape {y_shape}: x must be (rows, inputs), "
            "and y (rows,) or (rows, outputs)"
        )


def as_weights(weights: Any, rows: int) -> Numbers:
    array = as_numbers("weights", weights)
    if array.shape != (rows,):
        raise ValueError(f"weights has shape {array.shape}, but must be ({rows},): one a row")
    if isinstance(array, np.ndarray):
        check_values("weights", array, array >= 0, "no weight may be negative")
        if not array.any():
            raise ValueError("weights are all zero, which leaves no rows to learn from")
    return array


def replace_zero_weight_rows(weights: Numbers | None, *tables: Any) -> tuple[Any, ...]:
    """Replace rows of weight 0 by a row that counts, since 0 times an overflow is NaN."""
    if weights is None or (isinstance(weights, np.ndarray) and weights.all()):
        return tables
    numbers = np if isinstance(weights, np.ndarray) else jnp
    rows = numbers.where(weights > 0, np.arange(len(weights)), weights.argmax())
    return tuple((table if numbers is np else jnp.asarray(table))[rows] for table in tables)


def takes_class_indices(y: Numbers, loss: Loss) -> bool:
    return y.size == len(y) and loss.name != "mse" and get_activation(loss.output) is SOFTMAX


def encode_targets(y: Numbers, loss: Loss, outputs: int) -> Numbers:
    """`y` as (rows, outputs), with class indices made one-hot."""
    table = y.reshape(len(y), -1)
    if takes_class_indices(y, loss):
        return _one_hot(table, outputs)
    if table.shape[1] != outputs:
        raise ValueError(f"y has shape {y.shape}, but the outputs have shape {(len(y), outputs)}")
    if isinstance(y, np.ndarray) and loss.check_targets:
        loss.check_targets(y)
    return table


def _one_hot(column: Numbers, classes: int) -> Numbers:
    matches = column == np.arange(classes, dtype=column.dtype)[None]
    if isinstance(column, jax.Array):
        # A traced index can't raise an error, so a bad one poisons the loss.
        return jnp.where(matches.any(axis=1, keepdims=True), matches, jnp.nan)
    rule = f"a class index must be a whole number from 0 to {classes - 1}"
    check_values("y", column[:, 0], np.any(np.asarray(matches), axis=1), rule)
    return np.asarray(matches, np.float32)
