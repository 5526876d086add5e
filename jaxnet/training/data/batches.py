"""Cutting a run's rows into batches."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from optax.tree_utils import tree_add

from jaxnet.checks import Numbers
from jaxnet.network.examples import Batch

Count: TypeAlias = int | Int[Array, ""]
T = TypeVar("T")


class Subsets(NamedTuple):
    """Which rows of a pool belong to each fold or dataset. Short ones are padded."""

    members: Int[Numbers, "subsets most"]
    counts: Int[Numbers, " subsets"]
    mean_weights: Float[Numbers, " subsets"] | None


class Pool(NamedTuple):
    """The training arrays that runs share. Without `subsets`, every run uses every row."""

    x: Float[Numbers, "rows inputs"]
    y: Float[Numbers, "rows outputs"]
    weights: Float[Numbers, " rows"] | None = None
    subsets: Subsets | None = None

    @property
    def most_rows(self) -> int:
        return len(self.x) if self.subsets is None else self.subsets.members.shape[1]


class Chunks(NamedTuple):
    """A batch in parts, each small enough for its activations to stay in a core's cache."""

    number: int
    chunk: Callable[[Count], Batch]

    def reduce(self, function: Callable[[Batch], T], combine: Callable[[T, T], T] = tree_add) -> T:
        """Apply `function` to each chunk, and `combine` the results: by default, sum them."""
        if self.number == 1:
            return function(self.chunk(0))
        visit = jax.jit(lambda index: function(self.chunk(index)))
        first, last = np.int32(0), np.int32(self.number)
        zeros = jax.tree.map(jnp.zeros_like, visit.eval_shape(first))
        total: T = jax.lax.fori_loop(first, last, lambda k, total: combine(total, visit(k)), zeros)
        return total


class Rows(NamedTuple):
    """The rows of a pool that one run learns from, or is measured on."""

    pool: Pool
    subset: Int[Numbers, ""] | None = None

    @property
    def size(self) -> Count:
        subsets = self.pool.subsets
        return len(self.pool.x) if subsets is None else jnp.asarray(subsets.counts)[self.subset]

    def size_of_batch(self, index: Count, batch_size: int) -> Count:
        if batch_size == self.pool.most_rows:
            return self.size
        return jnp.minimum(self.size - index * batch_size, batch_size)

    def positions(self, index: int | Int[Array, "*steps"], size: int) -> Int[Array, "*steps size"]:
        """Batch `index`'s positions in an epoch. A short batch repeats its last position."""
        first = jnp.asarray(index, jnp.int32)[..., None] * size
        offsets = jax.lax.broadcast_to_rank(jnp.arange(size, dtype=jnp.int32), first.ndim)
        return jnp.minimum(first + offsets, self.size - 1)

    def whole(self, most: int) -> Chunks:
        """All the rows, in chunks. A single chunk is gathered once, outside any loop."""
        chunks = self.chunks(most, None, self.size)
        if chunks.number > 1:
            return chunks
        batch = chunks.chunk(0)
        return Chunks(1, lambda _: batch)

    def chunks(self, most: int, chosen: Int[Array, " rows"] | None, real: Count) -> Chunks:
        """The first `real` of the `chosen` rows (default: all), at most `most` to a chunk."""
        x, y, weights, subsets = jax.tree.map(jnp.asarray, self.pool)
        rows = self.pool.most_rows if chosen is None else len(chosen)
        count = -(-rows // most)
        size = -(-rows // count)
        if weights is not None:
            # Relative to the mean of all the run's rows, or a batch of one would lose its weight.
            mean = weights.mean() if subsets is None else subsets.mean_weights[self.subset]

        def chunk(index: Count) -> Batch:
            # The last chunk may overlap the one before, and the repeated rows get weight 0.
            first = 0 if count == 1 else jnp.minimum(index * size, rows - size)
            offsets = first + jnp.arange(size, dtype=jnp.int32)
            shares = ((offsets >= index * size) & (offsets < real)) / jnp.asarray(real, x.dtype)
            picks = None if chosen is None else _window(chosen, first, size)
            if subsets is not None:
                picks = _pick(subsets.members, self.subset, offsets if picks is None else picks)

            def take(table: Array) -> Array:
                return _window(table, first, size) if picks is None else _pick(table, picks)

            shares = shares if weights is None else shares * take(weights) / mean
            return Batch(take(x), take(y), shares[:, None], offsets)

        return Chunks(count, chunk)


def _window(table: Array, first: Count, size: int) -> Array:
    return jax.lax.dynamic_slice_in_dim(table, first, size, allow_negative_indices=False)


def _pick(table: Array, *index: Any) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def batch_layout(rows: int, batch_size: int | None) -> tuple[int, int]:
    """The size of a full batch, and the number of batches in an epoch."""
    size = min(batch_size or rows, rows)
    return size, -(-rows // size)
