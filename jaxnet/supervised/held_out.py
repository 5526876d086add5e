"""Held-out scores on two halves of the rows, so that rows which choose never score their choice."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnet.experiment.loop import Measurements
from jaxnet.network.examples import Batch
from jaxnet.storage.archive import Arrays
from jaxnet.training.data.randomness import random_bit

HELD_OUT = ("test_loss", "test_accuracy")


class HalfSums(NamedTuple):
    """For each half, the sum of its rows' shares, and of those times the rows' scores."""

    shares: Float[Array, " 2"]
    loss: Float[Array, " 2"]
    right: Float[Array, " 2"]
    square_loss: Float[Array, ""]

    @classmethod
    def of(
        cls,
        batch: Batch,
        losses: Float[Array, " rows"],
        is_right: Bool[Array, " rows"],
        split: Int[Array, ""],
    ) -> "HalfSums":
        assert batch.positions is not None
        # One of each two neighbours, at random, as rows often alternate between classes. Folds
        # start on either side, as they may have a single row.
        half = ((batch.positions + split) & 1) ^ random_bit(batch.positions >> 1)
        shares = batch.shares.squeeze(1)
        halves = jax.nn.one_hot(half, 2, dtype=shares.dtype, axis=0) * shares
        loss, right = (jnp.sum(halves * each, axis=1) for each in (losses, is_right))
        return cls(halves.sum(axis=1), loss, right, jnp.sum(shares * losses**2))

    def measurements(self, has_classes: bool) -> Measurements:
        """As scalars, which the engine reports at a run's end even if that isn't recorded."""
        sums = {"shares": self.shares, "test_loss": self.loss}
        sums |= {"test_accuracy": self.right} if has_classes else {}
        values = {f"half{half}/{name}": a[half] for name, a in sums.items() for half in (0, 1)}
        return values | {"square_test_loss": self.square_loss}


def held_out_columns(columns: Arrays, best_by: tuple[str, int] | None) -> Arrays:
    """The columns `halves/NAME` (see `Runs.halves`) and `square_test_loss`, from the half sums.

    Where `keep_best` went by a held-out score, this also replaces those scores. Each half is then
    scored at the record that the other half found best.
    """
    if "last/square_test_loss" not in columns:
        return {}

    def both(kind: str, name: str) -> Float[np.ndarray, "runs 2 *records"]:
        return np.stack([columns[f"{kind}/half{half}/{name}"] for half in (0, 1)], axis=1)

    shares, found = both("last", "shares"), {"square_test_loss": columns["last/square_test_loss"]}
    for name in (name for name in HELD_OUT if f"last/{name}" in columns):
        chooses = scores = both("last", name)
        if best_by and best_by[0] in HELD_OUT:
            merits = np.nan_to_num(best_by[1] * both("curve", best_by[0]), nan=-np.inf)
            # A half with no rows has no preference, and takes the last record.
            order = np.arange(merits.shape[-1]) * (merits == 0) - (merits != 0)
            best = np.where(shares > 0, merits.argmax(-1), order.argmax(-1))[..., None]
            curves = both("curve", name)
            chooses, scores = (
                np.take_along_axis(curves, at, -1)[..., 0] for at in (best, best[:, ::-1])
            )
            found[f"last/{name}"] = scores.sum(axis=1) / shares.sum(axis=1)
        with np.errstate(invalid="ignore"):
            found[f"halves/{name}"] = np.stack([chooses, scores], axis=1) / shares[:, None]
    return found
