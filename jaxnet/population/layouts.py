"""Quicker orders for the axes of a tile of runs. The mathematics stays in `network.backprop`.

A CPU works on 8 or 16 numbers at a time along an array's last axis, so that axis should be a
long one: the units of a wide layer, the rows of a large batch, or else the runs themselves.
"""

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, TypeVar, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from jaxnet.network.layout import Function, Layout, Parameters, Signals, hold, matmul

Tree = TypeVar("Tree")

# Up to this many terms, multiply-adds that fuse with their neighbours beat a matrix product.
_FEW_TERMS = 4
# Along the units of a wide layer they do so for longer.
_FEW_INPUTS = 16
_FOLD = 8
# A matrix times a vector is vectorized by JAX 0.10's compiler, and not by 0.12's.
_QUICK_VECTOR_PRODUCTS = jax.__version_info__ < (0, 11)


@dataclass(frozen=True)
class UnitsLast(Layout):
    """The textbook layout under `vmap`, for wide layers."""

    def weighted_sums(self, inputs: Signals, weights: Parameters, bias: Parameters) -> Signals:
        if len(weights) <= _FEW_INPUTS:
            return hold(_combine(inputs.T, weights) + bias)
        if weights.shape[1] == 1 and not _QUICK_VECTOR_PRODUCTS:
            return hold(inputs * weights.T).sum(axis=1, keepdims=True) + bias
        return super().weighted_sums(inputs, weights, bias)

    def weight_gradient(self, inputs: Signals, delta: Signals) -> Parameters:
        if len(delta) <= _FEW_TERMS:
            return _add(row[:, None] * change for row, change in zip(inputs, delta, strict=True))
        if delta.shape[1] == 1:
            return _sum_in_folds(inputs * delta)[:, None]
        return matmul(_transposed(inputs), delta)

    def sum_rows(self, signals: Signals) -> Parameters:
        return _sum_in_folds(signals)

    def reused(self, signals: Signals) -> Signals:
        return hold(signals)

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
        if len(delta) == 1 and not _QUICK_VECTOR_PRODUCTS:
            return hold(inputs * delta).sum(axis=1, keepdims=True)
        if len(inputs) <= _FEW_TERMS and _QUICK_VECTOR_PRODUCTS:
            return jnp.stack([matmul(delta, unit) for unit in inputs])
        return hold(matmul(delta, inputs.T).T)

    def sum_rows(self, signals: Signals) -> Parameters:
        return signals.sum(axis=1)

    def each_row(self, function: Function, broadcasts: bool) -> Function:
        return function if broadcasts else jax.vmap(function, in_axes=-1, out_axes=-1)


@dataclass(frozen=True)
class RunsLast(UnitsLast):
    """Signals are (rows, units, runs) and weights (inputs, outputs, runs): for tiny networks.

    There is no `vmap` here, as it would move the runs to the front. Inputs that all runs share
    have a last axis of 1, and then one true matrix product serves the whole tile.
    """

    def weighted_sums(self, inputs: Signals, weights: Parameters, bias: Parameters) -> Signals:
        if inputs.shape[-1] == 1 and len(weights) > _FEW_TERMS:
            return _shared_product(inputs[..., 0], weights) + bias
        return _add(inputs[:, k, None] * weights[k] for k in range(len(weights))) + bias

    def input_gradient(self, delta: Signals, weights: Parameters) -> Signals:
        return _add(delta[:, k, None] * weights[:, k] for k in range(weights.shape[1]))

    def weight_gradient(self, inputs: Signals, delta: Signals) -> Parameters:
        if inputs.shape[-1] == 1 and len(inputs) > _FOLD:
            return _shared_product(_transposed(inputs[..., 0]), delta)
        return _sum_in_folds(inputs[:, :, None] * delta[:, None])

    def each_row(self, function: Function, broadcasts: bool) -> Function:
        def units_first(*signals: Signals) -> Signals:
            result = function(*(array.swapaxes(0, 1) for array in signals))
            return cast(Signals, result.swapaxes(0, 1) if result.ndim == 3 else result)

        def one_by_one(*signals: Signals) -> Signals:
            return cast(Signals, jax.vmap(self.each_run(function))(*jnp.broadcast_arrays(*signals)))

        return cast(Function, units_first if broadcasts else one_by_one)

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


def _combine(left: Float[Array, "k m"], right: Float[Array, "k n"]) -> Float[Array, "m n"]:
    """leftᵀ right, written out as multiply-adds."""
    return _add(left[k][:, None] * right[k] for k in range(len(left)))


def _shared_product(
    shared: Float[Array, "m k"], each: Float[Array, "k n runs"]
) -> Float[Array, "m n runs"]:
    return matmul(shared, each.reshape(len(each), -1)).reshape(len(shared), *each.shape[1:])


def _sum_in_folds(terms: Float[Array, "rows ..."]) -> Float[Array, "..."]:
    """A sum over rows as plain additions, which XLA vectorizes better than a reduction.

    Adding slabs of rows first keeps the code short however many rows there are.
    """
    if len(terms) <= _FOLD:
        return _add(terms)
    slab = len(terms) // _FOLD
    folded = hold(_add(terms[k * slab : (k + 1) * slab] for k in range(_FOLD)))
    return _add([_sum_in_folds(folded), *terms[_FOLD * slab :]])


def _add(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def _transposed(matrix: Float[Array, "m n"]) -> Float[Array, "n m"]:
    """A real copy. XLA's quick CPU product can't take a left side that is transposed in place."""
    # Held flat, as XLA would give a matrix the old order in memory, and then copy it twice.
    return hold(matrix.T.reshape(-1)).reshape(matrix.shape[::-1])
