"""How arrays are laid out: the little that forward and backprop need to know of their axes.

This is the textbook layout, a row per example. Sweeps run the same forward and backprop through
subclasses that put the axes in a quicker order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

# A value for each row and unit, with its axes in the layout's order.
Signals = Float[Array, "..."]
Parameters = Float[Array, "..."]
Function = TypeVar("Function", bound=Callable[..., Any])


def matmul(left: Float[Array, "m k"], right: Float[Array, "k n"]) -> Float[Array, "m n"]:
    # A GPU would otherwise multiply in TF32, which has too few digits to pass a gradient check.
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)


def hold(array: Shaped[Array, "*shape"]) -> Shaped[Array, "*shape"]:
    """Make XLA compute an array once and store it, rather than again inside each of its uses."""
    held: Array = jax.lax.optimization_barrier(array)
    return held


@dataclass(frozen=True)
class Layout:
    """Signals are (rows, units) and weights are (inputs, outputs)."""

    row_axis: ClassVar[int] = 0
    unit_axis: ClassVar[int] = 1

    def weighted_sums(self, inputs: Signals, weights: Parameters, bias: Parameters) -> Signals:
        return matmul(inputs, weights) + bias[None]

    def input_gradient(self, delta: Signals, weights: Parameters) -> Signals:
        return matmul(delta, weights.T)

    def weight_gradient(self, inputs: Signals, delta: Signals) -> Parameters:
        return matmul(inputs.T, delta)

    def sum_rows(self, signals: Signals) -> Parameters:
        return jnp.sum(signals, axis=self.row_axis)

    def reused(self, signals: Signals) -> Signals:
        """A hint that `signals` will be used several times."""
        return signals

    def arrange(self, table: Float[Array, "rows *runs units"]) -> Signals:
        """Put rows of data in this layout."""
        return jnp.moveaxis(table, -1, self.unit_axis)

    def each_row(self, function: Function, broadcasts: bool) -> Function:
        """Apply a function of one row's units to every row."""
        return jax.vmap(function)

    def each_run(self, function: Function) -> Function:
        """Apply a function of one run to every run that the arrays hold: here, the only one."""
        return function

    def for_all_runs(self, shared: Shaped[Array, "..."]) -> Shaped[Array, "..."]:
        """Shape an array that is the same for all runs so that it broadcasts against them."""
        return shared


PLAIN = Layout()
