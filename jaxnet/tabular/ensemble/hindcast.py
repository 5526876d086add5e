"""The part of a model in time order that answers for times before the last training row."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.ensemble.uncertainty.calibration import Calibration
from jaxnet.tabular.features.schema import Cells


@dataclass(frozen=True, eq=False)
class Hindcast:
    """Members from shuffled folds. Those that forecast are stopped, blended and judged on the
    newest rows, which says nothing of how they fill in the past.

    `number` is the place of the time in `Cells.numbers`, and `end` its last value in training.
    """

    number: int
    end: float
    members: list[Member]
    calibration: Calibration | None

    def answers_for(self, cells: Cells) -> Bool[np.ndarray, " rows"]:
        """An unknown time is among them, as the imputer draws it from those of training."""
        return np.asarray(~(cells.numbers[:, self.number] >= self.end))
