"""What a sweep measures of its networks, a chunk of rows at a time so that memory stays small."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnet.network.backprop import backward
from jaxnet.network.examples import Batch
from jaxnet.network.forward import mean_loss, propagate
from jaxnet.network.layout import Layout
from jaxnet.network.losses import HINGE, Loss
from jaxnet.network.mlp import MLP
from jaxnet.population.tasks import Targets
from jaxnet.training.batches import Rows, cut


class Scores(NamedTuple):
    loss: Float[Array, "*runs"]
    accuracy: Float[Array, "*runs"]
    worst_error: Float[Array, "*runs"]


class Examiner(NamedTuple):
    loss: Loss
    targets: Targets
    layout: Layout
    chunk: int

    def scores(self, net: MLP, rows: Rows) -> Scores:
        units = self.layout.unit_axis

        def tally(batch: Batch) -> tuple[Any, Array]:
            sums, activations = propagate(net, batch.x, self.layout)
            outputs, shares = activations[-1], batch.shares.squeeze(units)
            if self.loss is HINGE:
                errors = jnp.where((2 * batch.y - 1) * outputs > 0, 0, jnp.inf).astype(net.dtype)
            else:
                errors = abs(outputs - batch.y)
            right = self._is_right(outputs, batch.y)
            totals = (
                mean_loss(sums[-1], batch, self.loss, self.layout),
                jnp.sum(shares * right, axis=0),
                jnp.sum(shares * ~right, axis=0),
            )
            return totals, jnp.where(shares > 0, errors.max(units), 0).max(axis=0)

        (loss, right, wrong), worst_error = self._over_chunks(tally, rows)
        # Unlike a plain sum of shares, this ratio is exactly 1 when nothing is wrong.
        return Scores(loss, right / (right + wrong), worst_error)

    def gradient(self, net: MLP, rows: Rows) -> MLP:
        """Of the mean loss over all the rows."""

        def tally(batch: Batch) -> tuple[MLP, Array]:
            return backward(net, batch, self.loss, self.layout)[1], jnp.zeros(())

        gradient: MLP = self._over_chunks(tally, rows)[0]
        return gradient

    def _is_right(self, outputs: Array, y: Array) -> Array:
        units = self.layout.unit_axis
        if self.targets == "one_hot":
            return outputs.argmax(units) == y.argmax(units)
        return jnp.all((outputs >= (0 if self.loss is HINGE else 0.5)) == (y == 1), axis=units)

    def _over_chunks(self, tally: Callable[[Batch], tuple[Any, Array]], rows: Rows) -> Any:
        """The sum of what `tally` gives first, and the largest of what it gives second."""
        _, count = cut(rows.pool.most_rows, self.chunk)
        size = -(-rows.pool.most_rows // count)

        def visit(index: Any) -> tuple[Any, Array]:
            batch = rows.batch(index, size, self.layout)
            dtype = batch.x.dtype
            part = rows.size_of_batch(index, size).astype(dtype) / jnp.asarray(rows.size, dtype)
            return tally(batch._replace(shares=batch.shares * part))

        def add(index: Any, so_far: Any) -> Any:
            totals, largest = visit(index)
            return jax.tree.map(jnp.add, so_far[0], totals), jnp.maximum(so_far[1], largest)

        if count == 1:
            return visit(0)
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(visit, 0))
        return jax.lax.fori_loop(0, count, add, zeros)
