"""Quicker orders for the axes of a tile of runs. The mathematics stays in `network.backprop`.

A CPU works on 8 or 16 numbers at a time along an array's last axis, so that axis should be a
long one: the units of a wide layer, the rows of a large batch, or else the runs themselves.
"""

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from jaxnet.network.layout import Function, Layout, Parameters, Signals, matmul

Tree = TypeVar("Tree")

# Up to this many terms, multiply-adds that fuse with their neighbours beat a matrix product.
_FEW_TERMS = 4


@dataclass(frozen=True)
class UnitsLast(Layout):
    """The textbook layout under `vmap`, for wide layers."""

    def weight_gradient(self, inputs: Signals, delta: Signals) -> Parameters:
        if len(delta) <= _FEW_TERMS:
            return _add(row[:, None] * change for row, change in zip(inputs, delta, strict=True))
        return matmul(inputs.T if delta.shape[1] == 1 else _transposed(inputs), delta)

    def over_runs(self, function: Function) -> Function:
        """Make a function of the arrays of this layout take a whole tile."""
        return jax.vmap(function)

    def spread(self, tree: Tree) -> Tree:
        """From arrays whose first axis is the runs to what `over_runs` takes."""
        return tree

    def collect(self, tree: Tree) -> Tree:
        """The inverse of `spread`."""
        return tree


@dataclass(frozen=True)
class RowsLast(UnitsLast):
    """Signals are (units, rows), under `vmap`: for narrow layers and large batches."""

    row_axis: ClassVar[int] = 1
    unit_axis: ClassVar[int] = 0

    def weighted_sums(self, inputs: Signals, weights: Parameters, bias: Parameters) -> Signals:
        if len(weights) <= _FEW_TERMS:
            return _combine(weights, inputs) + bias[:, None]
        return matmul(_transposed(weights), inputs) + bias[:, None]

    def input_gradient(self, delta: Signals, weights: Parameters) -> Signals:
        return _combine(weights.T, delta) if len(delta) <= _FEW_TERMS else matmul(weights, delta)

    def weight_gradient(self, inputs: Signals, delta: Signals) -> Parameters:
        return matmul(delta, inputs.T).T

    def each_row(self, function: Function, broadcasts: bool) -> Function:
        return function if broadcasts else jax.vmap(function, in_axes=-1, out_axes=-1)


@dataclass(frozen=True)
class RunsLast(RowsLast):
    """Signals are (units, rows, runs) and weights (inputs, outputs, runs): for tiny networks.

    There is no `vmap` here, as it would move the runs to the front.
    """

    def weighted_sums(self, inputs: Signals, weights: Parameters, bias: Parameters) -> Signals:
        return _combine(weights, inputs) + bias[:, None]

    def input_gradient(self, delta: Signals, weights: Parameters) -> Signals:
        return _combine(weights.swapaxes(0, 1), delta)

    def weight_gradient(self, inputs: Signals, delta: Signals) -> Parameters:
        return _combine(inputs.swapaxes(0, 1), delta.swapaxes(0, 1))

    def sum_rows(self, signals: Signals) -> Parameters:
        return _add(signals[:, row] for row in range(signals.shape[1]))

    def each_row(self, function: Function, broadcasts: bool) -> Function:
        if broadcasts:
            return function
        mapped = self.each_run(super().each_row(function, broadcasts))
        return cast(Function, lambda *signals: mapped(*jnp.broadcast_arrays(*signals)))

    def each_run(self, function: Function) -> Function:
        return jax.vmap(function, in_axes=-1, out_axes=-1)

    def for_all_runs(self, shared: Shaped[Array, "..."]) -> Shaped[Array, "..."]:
        return shared[..., None]

    def over_runs(self, function: Function) -> Function:
        return function

    def spread(self, tree: Tree) -> Tree:
        return cast(Tree, jax.tree.map(lambda array: jnp.moveaxis(array, 0, -1), tree))

    def collect(self, tree: Tree) -> Tree:
        return cast(Tree, jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), tree))


def _combine(
    left: Float[Array, "k m *runs"], right: Float[Array, "k n *runs"]
) -> Float[Array, "m n *runs"]:
    """leftᵀ right, written out as multiply-adds."""
    return _add(left[k][:, None] * right[k] for k in range(len(left)))


def _add(terms: Iterable[Any]) -> Any:
    return functools.reduce(operator.add, terms)


def _transposed(matrix: Float[Array, "m n"]) -> Float[Array, "n m"]:
    """A real copy. XLA's quick CPU product can't take a left side that is transposed in place."""
    copy: Array = jax.lax.optimization_barrier(matrix.T)
    return copy
