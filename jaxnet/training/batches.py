"""Cutting a run's rows into batches."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.network.checks import Numbers
from jaxnet.network.examples import Batch
from jaxnet.network.layout import Layout


class Subsets(NamedTuple):
    """Which rows of a pool belong to each fold or dataset. Short ones are padded."""

    members: Int[Numbers, "subsets most"]
    counts: Int[Numbers, " subsets"]
    mean_weights: Float[Numbers, " subsets"]


class Pool(NamedTuple):
    """The one copy of the data. Without `subsets`, every run has all of it."""

    x: Float[Numbers, "rows inputs"]
    y: Float[Numbers, "rows outputs"]
    weights: Float[Numbers, " rows"] | None = None
    subsets: Subsets | None = None

    @property
    def most_rows(self) -> int:
        return len(self.x) if self.subsets is None else self.subsets.members.shape[1]


class Rows(NamedTuple):
    """The rows of a pool that one run learns from, or is measured on."""

    pool: Pool
    subset: Int[Numbers, "*runs"] | None = None

    @property
    def size(self) -> int | Int[Array, "*runs"]:
        subsets = self.pool.subsets
        return len(self.pool.x) if subsets is None else jnp.asarray(subsets.counts)[self.subset]

    def positions(
        self, index: int | Int[Array, "..."], batch_size: int, layout: Layout
    ) -> Int[Array, "..."]:
        """Where in an epoch batch `index` lies. A short batch is padded with the last position."""
        first = jnp.asarray(index, jnp.int32)[..., None] * batch_size
        positions = layout.for_all_runs(first + jnp.arange(batch_size, dtype=jnp.int32))
        return jnp.minimum(positions, self.size - 1)

    def size_of_batch(self, index: int | Int[Array, ""], batch_size: int) -> Int[Array, "*runs"]:
        return jnp.clip(self.size - index * batch_size, 0, batch_size)

    def batch(
        self,
        index: int | Int[Array, ""],
        batch_size: int,
        layout: Layout,
        chosen: Int[Array, "rows *runs"] | None = None,
    ) -> Batch:
        """Batch `index` of an epoch: the `chosen` rows, or by default those next in order."""
        x, y, weights, subsets = jax.tree.map(jnp.asarray, self.pool)
        if subsets is None and batch_size == len(x):
            chosen = None
        elif chosen is None:
            chosen = self.positions(index, batch_size, layout)
        if subsets is not None:
            chosen = subsets.members[self.subset, chosen]

        def gather(table: Float[Array, "rows columns"]) -> Float[Array, "rows *runs columns"]:
            if chosen is None:
                return jnp.moveaxis(layout.for_all_runs(table), 1, -1)
            return table.at[chosen].get(mode="promise_in_bounds", wrap_negative_indices=False)

        real = self.size_of_batch(index, batch_size)
        offsets = layout.for_all_runs(jnp.arange(batch_size))
        shares = (offsets < real).astype(x.dtype) / jnp.maximum(real, 1).astype(x.dtype)
        if weights is not None:
            # Relative to the mean of all the run's rows, or a batch of one would lose its weight.
            mean = weights.mean() if subsets is None else subsets.mean_weights[self.subset]
            shares = shares * gather(weights[:, None])[..., 0] / mean
        return Batch(*map(layout.arrange, (gather(x), gather(y), shares[..., None])))


def cut(rows: int, batch_size: int | None) -> tuple[int, int]:
    """The size of a full batch, and the number of batches in an epoch."""
    size = min(batch_size or rows, rows)
    return size, -(-rows // size)
