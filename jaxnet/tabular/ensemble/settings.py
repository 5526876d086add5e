"""The user's training settings, and the networks that follow from them and a table's size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxtyping import Float

from jaxnet.checks import Numbers, whole_number
from jaxnet.training.recipe import Recipe

FEWEST_FOLDS = 3

_PerRun = Float[Numbers, "*runs"] | float


class Hyperparameters(NamedTuple):
    """What differs among a fold's networks. All are numbers, so that one kernel trains them all.

    Attributes:
        decay: AdamW's weight decay for 1,024 rows. It is scaled down for more rows.
        bin_rate: The embedding's learning rate, relative to the network's. 0 turns the bins off.
        dropout: The dropout rate at the peak of the schedule.
        sharpness: At 1 the hidden units are SiLUs, and as it grows they become relus.
        power: The Tweedie power for a multiplicative target. At 0, the loss is squared error.
        variation: A multiplicative target's coefficient of variation, which each fold fills in.
    """

    decay: _PerRun
    bin_rate: _PerRun
    dropout: _PerRun
    sharpness: _PerRun
    power: _PerRun
    variation: _PerRun = 0.0


# For exact tables, for noisy ones with thresholds, and for noisy smooth ones.
_FEW = (
    Hyperparameters(decay=0.06, bin_rate=0.6, dropout=0.0, sharpness=32.0, power=0.0),
    Hyperparameters(decay=0.15, bin_rate=3.0, dropout=0.2, sharpness=32.0, power=1.2),
    Hyperparameters(decay=0.7, bin_rate=0.0, dropout=0.0, sharpness=1.0, power=1.6),
)
_MANY = (
    *_FEW,
    Hyperparameters(decay=1.0, bin_rate=0.3, dropout=0.0, sharpness=2.0, power=1.1),
    Hyperparameters(decay=0.5, bin_rate=2.0, dropout=0.1, sharpness=32.0, power=1.1),
    Hyperparameters(decay=4.0, bin_rate=1.0, dropout=0.1, sharpness=32.0, power=1.3),
)


class Population(NamedTuple):
    """The networks that each fold trains, and the sizes that they share."""

    networks: tuple[Hyperparameters, ...]
    hidden: tuple[int, ...]
    bins: int
    steps: int
    batch_size: int
    learning_rate: float = 0.02


_SMALL, _FEW_COLUMNS = 2048, 12
# Keyed by the most training rows. Ten folds of three networks fill two of a core's SIMD vectors.
_POPULATIONS = {
    _SMALL: Population(_FEW, (64, 64), bins=32, steps=1536, batch_size=64),
    16_384: Population(_MANY, (64, 64), bins=48, steps=5120, batch_size=128),
    math.inf: Population(_FEW, (128, 128), bins=48, steps=10_240, batch_size=128),
}


@dataclass(frozen=True)
class Settings:
    """`hidden` and `steps` of None are chosen to suit the number of rows."""

    hidden: int | Sequence[int] | None = None
    folds: int = 10
    steps: int | None = None
    learning_rate: float = 0.02
    seed: int = 0

    def __post_init__(self) -> None:
        whole_number("folds", self.folds, FEWEST_FOLDS)
        if self.steps is not None:
            whole_number("steps", self.steps)
        if not 0 <= self.seed < 2**32:
            raise ValueError(f"the seed must be from 0 to 2^32 - 1, not {self.seed}")

    def population(self, rows: int, columns: int) -> Population:
        """For folds with at most `rows` training rows."""
        usual = next(each for most, each in _POPULATIONS.items() if rows <= most)
        # A recipe checks these two arguments, with its usual messages.
        hidden: Any = usual.hidden if self.hidden is None else self.hidden
        given = Recipe(hidden=hidden, learning_rate=self.learning_rate)
        # Steps cost more with many columns, and few rows are memorized sooner. The count is
        # rounded, as each different count compiles a kernel.
        most = usual.steps * 2 / 3 if rows > _SMALL and columns > _FEW_COLUMNS else usual.steps
        steps = self.steps or 256 * max(3, round(min(most, 8 * rows) / 256))
        return usual._replace(hidden=given.hidden, steps=steps, learning_rate=given.learning_rate)
