"""The loop around the step, which `train` and `sweep` both run: epochs, shuffles and fresh rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnet.training.data.batches import Count, Rows, batch_layout
from jaxnet.training.data.randomness import KeyBits, Stream, shuffled, stream_key
from jaxnet.training.data.task import RowsOfEpoch, Source, are_valid, fresh_rows, rows_of
from jaxnet.training.objective import Objective
from jaxnet.training.step import State, learn, take_batch

# The shuffled order is computed for about this many rows at a time: enough to vectorize.
_ROWS_PER_BLOCK = 128


class LoopResult(NamedTuple):
    """The state after some steps, and what happened in those steps.

    Attributes:
        total_loss: The loss, summed over all the rows used.
        bad_epoch: The last epoch in which a task drew invalid rows, or -1.
    """

    state: State
    total_loss: Float[Array, ""]
    bad_epoch: Int[Array, ""]


class Learner(NamedTuple):
    """One run's training loop and its constants. Gradients are summed `chunk` rows at a time."""

    objective: Objective
    rows: Rows
    fresh: RowsOfEpoch | None
    key_bits: KeyBits
    steps_per_epoch: Count
    all_steps: Count
    chunk: int

    @classmethod
    def of(
        cls, objective: Objective, source: Source, subset: Any, key_bits: KeyBits, *lengths: Any
    ) -> "Learner":
        rows = rows_of(source, objective.recipe, key_bits, subset)
        return cls(
            objective, rows, fresh_rows(source, objective.recipe, key_bits), key_bits, *lengths
        )

    def advance(self, state: State, first: Count, steps: Count) -> LoopResult:
        """Take `steps` steps from step `first`."""
        start = LoopResult(state, jnp.zeros((), self.objective.recipe.dtype), jnp.int32(-1))
        if (fresh := self.fresh) is None:
            return self._learn(start, first, steps)

        def learn_epoch(epoch: Int[Array, ""], so_far: LoopResult) -> LoopResult:
            begin = jnp.maximum(first, epoch * self.steps_per_epoch)
            end = jnp.minimum(first + steps, (epoch + 1) * self.steps_per_epoch)
            rows = fresh(epoch)
            bad = jnp.where(are_valid(rows.pool, self.objective.recipe), so_far.bad_epoch, epoch)
            return self._replace(rows=rows)._learn(
                so_far._replace(bad_epoch=bad), begin, end - begin
            )

        epochs = self._locate(first)[0], self._locate(first + steps + self.steps_per_epoch - 1)[0]
        result: LoopResult = jax.lax.fori_loop(*epochs, learn_epoch, start)
        return result

    def _learn(self, start: LoopResult, first: Count, steps: Count) -> LoopResult:
        recipe, carry = self.objective.recipe, start[:2]
        batch_size, most_batches = batch_layout(self.rows.pool.most_rows, recipe.batch_size)
        whole = self.rows.whole(self.chunk) if most_batches == 1 else None

        def update(step: Count, carry: Any, chosen: Int[Array, " rows"] | None = None) -> Any:
            _, index = self._locate(step)
            if not (batch := whole):
                chosen = self.rows.positions(index, batch_size) if chosen is None else chosen
                batch = take_batch(self.rows, chosen, index, self.chunk)
            key = None
            if self.objective.architecture.takes_key:
                key = jax.random.fold_in(stream_key(self.key_bits, Stream.DROPOUT), step)
            state, loss = learn(self.objective, carry[0], batch, step, self.all_steps, key)
            return state, carry[1] + loss * self.rows.size_of_batch(index, batch_size)

        ahead = max(1, _ROWS_PER_BLOCK // batch_size)
        ahead = min(ahead, steps) if isinstance(steps, int) else ahead

        def shuffled_block(block: Count, carry: Any) -> Any:
            base = first + block * ahead
            order = self._order(base + jnp.arange(ahead, dtype=jnp.int32), batch_size)
            count = jnp.minimum(ahead, steps - block * ahead)
            return jax.lax.fori_loop(0, count, lambda i, c: update(base + i, c, order[i]), carry)

        if whole or not recipe.shuffle:
            state, total = jax.lax.fori_loop(first, first + steps, update, carry)
        else:
            state, total = jax.lax.fori_loop(np.int32(0), -(-steps // ahead), shuffled_block, carry)
        return LoopResult(state, total, start.bad_epoch)

    def _locate(self, step: int | Int[Array, "*steps"]) -> tuple[Int[Array, "*steps"], ...]:
        """A step's epoch, and its batch in that epoch."""
        batches = jnp.asarray(self.steps_per_epoch, jnp.int32)
        return jax.lax.div(step, batches), jax.lax.rem(step, batches)

    def _order(self, steps: Int[Array, " steps"], batch_size: int) -> Int[Array, "steps rows"]:
        epochs, indices = self._locate(steps)
        positions = self.rows.positions(indices, batch_size)
        return shuffled(positions, self.rows.size, self.key_bits, epochs[:, None])
