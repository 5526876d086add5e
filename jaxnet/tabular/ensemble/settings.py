"""How an ensemble is trained, and the population that follows from that for a table's size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxnet.checks import whole_number
from jaxnet.tabular.features.splitting.splits import FEWEST_FOLDS
from jaxnet.training.recipe import Recipe


class Variant(NamedTuple):
    """What sets a fold's networks apart. All are numbers, so that one kernel trains them all.

    Attributes:
        decay: AdamW's weight decay for 1,024 rows. More rows need less holding back.
        bin_rate: The embedding's learning rate, over the network's. At 0 it has no bins.
        dropout: The share of hidden units that a step leaves out, at the schedule's peak.
        sharpness: At 1 the hidden units are SiLUs, and as it grows they become relus.
        power: For a multiplicative target, the power of its mean that its variance is taken to be.
            At 0, the network fits it like any other target.
    """

    decay: float
    bin_rate: float
    dropout: float
    sharpness: float
    power: float


# For exact tables, for noisy ones with thresholds, and for noisy smooth ones.
_FEW = (
    Variant(decay=0.06, bin_rate=0.6, dropout=0.0, sharpness=32.0, power=0.0),
    Variant(decay=0.15, bin_rate=3.0, dropout=0.2, sharpness=32.0, power=1.2),
    Variant(decay=0.7, bin_rate=0.0, dropout=0.0, sharpness=1.0, power=1.6),
)
_MANY = (
    *_FEW,
    Variant(decay=1.0, bin_rate=0.3, dropout=0.0, sharpness=2.0, power=1.1),
    Variant(decay=0.5, bin_rate=2.0, dropout=0.1, sharpness=32.0, power=1.1),
    Variant(decay=4.0, bin_rate=1.0, dropout=0.1, sharpness=32.0, power=1.3),
)


class Population(NamedTuple):
    """The networks that each fold trains. Each binned input has `functions` learnt of its bins."""

    variants: tuple[Variant, ...]
    hidden: tuple[int, ...]
    bins: int
    functions: int
    steps: int
    batch_size: int
    learning_rate: float = 0.02


_SMALL, _FEW_COLUMNS = 2048, 12
# By the most training rows that each is for. With ten folds, three networks a fold fill two of a
# core's vectors.
_POPULATIONS = {
    _SMALL: Population(_FEW, (64, 64), bins=32, functions=4, steps=1536, batch_size=64),
    16_384: Population(_MANY, (64, 64), bins=48, functions=4, steps=5120, batch_size=128),
    math.inf: Population(_FEW, (128, 128), bins=48, functions=4, steps=10_240, batch_size=128),
}


@dataclass(frozen=True)
class Settings:
    """`None` means: to suit the number of rows."""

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
        # A recipe checks these two, in the words that it has for any network.
        hidden: Any = usual.hidden if self.hidden is None else self.hidden
        given = Recipe(hidden=hidden, learning_rate=self.learning_rate)
        # Steps cost more with many columns, and a few rows are learnt by heart sooner. The count is
        # rounded, as each one costs a kernel.
        most = usual.steps * 2 / 3 if rows > _SMALL and columns > _FEW_COLUMNS else usual.steps
        steps = self.steps or 256 * max(3, round(min(most, 8 * rows) / 256))
        return usual._replace(hidden=given.hidden, steps=steps, learning_rate=given.learning_rate)
