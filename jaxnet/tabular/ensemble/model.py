"""A fitted ensemble with all that it needs to predict from a table."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from jaxnet.storage.archive import Archive
from jaxnet.tabular.ensemble.intervals import Bounds, Calibration
from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.ensemble.packing import pack, unpack
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.features.experience import Experience
from jaxnet.tabular.features.filling import DRAWS, Filler
from jaxnet.tabular.features.schema import Cells, Schema, label_text
from jaxnet.tabular.reading import DateOrder
from jaxnet.tabular.reading.labels import quote

_ROWS_AT_ONCE = 8192


@dataclasses.dataclass(frozen=True, eq=False)
class TableModel:
    """`classes` is None for a model of numbers, and `calibration` is None for one of classes."""

    schema: Schema
    settings: Settings
    members: list[Member]
    classes: Shaped[np.ndarray, " classes"] | None
    calibration: Calibration | None
    experience: Experience
    cv_score: float
    importances: Float[np.ndarray, " columns"]
    filler: Filler | None = None
    # Without names of their own, columns are called 1, 2... as in a file with no header.
    has_names: bool = True
    # How the training file was written, for later files that don't show it.
    date_order: DateOrder | None = None
    decimal: str | None = None
    units: dict[str, str] = dataclasses.field(default_factory=dict)

    def outputs(self, cells: Cells) -> Float[np.ndarray, "rows outputs"]:
        """Probabilities of the classes, or one column of numbers."""
        return np.concatenate([self._consult(part)[0].mean(axis=0) for part in _parts(cells)])

    def estimate(self, cells: Cells, coverage: float) -> tuple[Float[np.ndarray, " rows"], Bounds]:
        """For a model of numbers: the predictions, and their intervals."""
        assert self.calibration is not None
        each, doubts = zip(*map(self._consult, _parts(cells)), strict=True)
        predictions = np.concatenate(each, axis=1)[..., 0]
        bounds = self.calibration.bounds(predictions, coverage, np.concatenate(doubts))
        return predictions.mean(axis=0), bounds

    def answers(
        self, cells: Cells, threshold: float | None = None, coverage: float | None = None
    ) -> pd.DataFrame:
        """`prediction`, then `lower` and `upper`, or one probability a class."""
        if self.classes is None:
            if threshold is not None:
                raise ValueError("threshold is for two classes, and this model predicts numbers")
            prediction, (lower, upper) = self.estimate(cells, 0.9 if coverage is None else coverage)
            return pd.DataFrame({"prediction": prediction, "lower": lower, "upper": upper})
        if coverage is not None:
            raise ValueError("coverage is for a model of numbers, and this one predicts classes")
        labels, probabilities = [*map(label_text, self.classes)], self.outputs(cells)
        table = pd.DataFrame(probabilities, columns=[f"probability_{label}" for label in labels])
        table.insert(0, "prediction", np.take(labels, _choose(probabilities, labels, threshold)))
        return table

    def to_archive(self) -> Archive:
        return Archive("table model", *pack(self))

    @classmethod
    def from_archive(cls, archive: Archive) -> "TableModel":
        return unpack(cls, archive.metadata, archive.arrays)

    def _consult(
        self, cells: Cells
    ) -> tuple[Float[np.ndarray, "members rows outputs"], Float[np.ndarray, " rows"]]:
        """Each member's answers, and the standard deviation that gaps leave in their mean."""
        answers, doubts = np.stack([member(cells) for member in self.members]), np.zeros(cells.rows)
        if self.filler is None:
            return answers, doubts
        unknown = self.experience.new_gaps(cells)
        gappy = np.flatnonzero(np.column_stack(unknown).any(axis=1))
        for first in range(0, len(gappy), _ROWS_AT_ONCE // DRAWS):
            rows = gappy[first : first + _ROWS_AT_ONCE // DRAWS]
            filled = self.filler.fill(cells.take(rows), unknown.take(rows))
            drawn = np.stack([m(filled).reshape(len(rows), DRAWS, -1) for m in self.members])
            answers[:, rows] = drawn.mean(axis=2)
            doubts[rows] = drawn[..., 0].mean(axis=0).std(axis=1)
        return answers, doubts


def _parts(cells: Cells) -> list[Cells]:
    firsts = range(0, cells.rows, _ROWS_AT_ONCE)
    return [cells.take(slice(first, first + _ROWS_AT_ONCE)) for first in firsts]


def _choose(
    probabilities: Float[np.ndarray, "rows classes"], labels: list[str], threshold: float | None
) -> Any:
    if threshold is None:
        return probabilities.argmax(axis=1)
    if len(labels) != 2:
        raise ValueError(f"threshold is for two classes, and this model has {quote(labels)}")
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be from 0 to 1, not {threshold}")
    return (probabilities[:, 1] >= threshold).astype(int)
