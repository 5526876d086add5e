"""Fitted ensembles with all that they need to predict from a table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped

from jaxnet.storage.archive import Archive
from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.ensemble.saving import decode, encode
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.uncertainty.calibration import Calibration
from jaxnet.tabular.ensemble.uncertainty.conformal import Bounds
from jaxnet.tabular.features.imputer import DRAWS, Imputer
from jaxnet.tabular.features.schema import Cells, Schema
from jaxnet.tabular.features.splitting.scope import Later, Unseen
from jaxnet.tabular.features.training_range import Surprise, TrainingRange
from jaxnet.tabular.reading.labels import quote

_ROWS_AT_ONCE = 8192
# No scored row shows how a trend goes on, so this share of what it adds to an answer is in doubt.
_TREND_DOUBT = 1 / 3


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Members for one kind of row, as in a `Validation`. Classes have no `calibration`."""

    members: list[Member]
    calibration: Calibration | None
    scope: Later | Unseen | None
    title: str
    cv_score: float | None

    def ask(self, cells: Cells) -> Float[np.ndarray, "members rows outputs"]:
        answers = np.stack([member(cells) for member in self.members])
        return answers if self.calibration is None else answers.clip(*self.calibration.support)


@dataclass(frozen=True, eq=False)
class TableModel:
    """A row goes to the first of the `ensembles` whose scope holds it.

    `classes` is None for a model of numbers.
    """

    schema: Schema
    settings: Settings
    ensembles: list[Ensemble]
    classes: Shaped[np.ndarray, " classes"] | None
    training_range: TrainingRange
    imputer: Imputer | None
    cv_score: float
    importances: Float[np.ndarray, " columns"]
    # Without names of their own, columns are called 1, 2... as in a file with no header.
    has_names: bool = True

    def outputs(self, cells: Cells) -> Float[np.ndarray, "rows outputs"]:
        """Probabilities of the classes, or one column of numbers."""
        outputs = np.empty((cells.rows, 1 if self.classes is None else len(self.classes)))
        for ensemble, rows in self._parts(cells):
            outputs[rows] = self._consult(ensemble, cells.take(rows))[0].mean(axis=0)
        return outputs

    def estimate(self, cells: Cells, coverage: float) -> tuple[Float[np.ndarray, " rows"], Bounds]:
        """For a model of numbers: the predictions, and their intervals."""
        predictions, lower, upper = estimates = np.empty((3, cells.rows))
        for ensemble, rows in self._parts(cells):
            assert ensemble.calibration is not None
            answers, doubts = self._consult(ensemble, part := cells.take(rows))
            doubts = np.hypot(doubts, self._extrapolation_doubts(ensemble, part))
            bounds = ensemble.calibration.bounds(part, answers[..., 0], doubts, coverage)
            estimates[:, rows] = [answers.mean(axis=0)[:, 0], *bounds]
        return predictions, (lower, upper)

    def surprises(self, cells: Cells, frame: pd.DataFrame | None = None) -> list[Surprise]:
        """New subjects, rows unlike those of training, and answers that a bound holds well back."""
        surprises = self.training_range.surprises(cells, self.schema, frame)
        for scope in (each.scope for each in self.ensembles if isinstance(each.scope, Unseen)):
            name, *others = scope.key
            surprises = [each for each in surprises if others or each.column != name]
            if len(rows := np.flatnonzero(scope.holds(cells, self.schema))):
                also = f" (with {quote(others)})" if others else ""
                complaint = f"has a value unseen in training{also}, so the answer is for a new one"
                surprises.append(Surprise("unseen", name, rows, complaint))
        held = np.full(cells.rows, np.nan)
        for ensemble, rows in self._parts(cells):
            if (limits := ensemble.calibration) and np.isfinite(limits.tolerated).any():
                part, (low, high) = cells.take(rows), limits.tolerated
                free = np.mean([each.unbounded()(part)[:, 0] for each in ensemble.members], axis=0)
                held[rows] = np.select([free < low, free > high], list(limits.support), np.nan)
        for bound in np.unique(held[~np.isnan(held)]):
            complaint = f"would be predicted well beyond its inferred bound of {bound:.6g}"
            rows = np.flatnonzero(held == bound)
            surprises.append(Surprise("bound", self.schema.target or "y", rows, complaint))
        return surprises

    def cells(self, frame: pd.DataFrame) -> Cells:
        """Without the column that names the subjects, they are all new."""
        keys = (each.scope.key for each in self.ensembles if isinstance(each.scope, Unseen))
        absent = [key[0] for key in keys if len(key) == 1 and key[0] not in frame]
        return self.schema.cells(frame.reindex(columns=[*frame.columns, *absent]))

    def to_archive(self) -> Archive:
        return Archive("table model", *encode(self))

    @classmethod
    def from_archive(cls, archive: Archive) -> "TableModel":
        model: TableModel = decode(cls, archive.metadata, archive.arrays)
        return model

    def _parts(self, cells: Cells) -> Iterator[tuple[Ensemble, Int[np.ndarray, " _"]]]:
        """The rows in batches, each with the ensemble that answers for it."""
        left = np.ones(cells.rows, bool)
        for ensemble in self.ensembles:
            chosen = left & ensemble.scope.holds(cells, self.schema) if ensemble.scope else left
            rows, left = np.flatnonzero(chosen), left & ~chosen
            for first in range(0, len(rows), _ROWS_AT_ONCE):
                yield ensemble, rows[first : first + _ROWS_AT_ONCE]

    def _consult(
        self, ensemble: Ensemble, cells: Cells
    ) -> tuple[Float[np.ndarray, "members rows outputs"], Float[np.ndarray, " rows"]]:
        """Each member's answers, and the standard deviation that gaps leave in their mean."""
        answers, doubts = ensemble.ask(cells), np.zeros(cells.rows)
        if self.imputer is None:
            return answers, doubts
        unknown = self.training_range.new_gaps(cells)
        gappy = np.flatnonzero(np.column_stack(unknown).any(axis=1))
        for first in range(0, len(gappy), _ROWS_AT_ONCE // DRAWS):
            rows = gappy[first : first + _ROWS_AT_ONCE // DRAWS]
            filled = self.imputer.fill(cells.take(rows), unknown.take(rows))
            drawn = ensemble.ask(filled).reshape(len(answers), len(rows), DRAWS, -1)
            answers[:, rows] = drawn.mean(axis=2)
            if ensemble.calibration is not None:
                doubts[rows] = ensemble.calibration.warp(drawn[..., 0].mean(axis=0)).std(axis=1)
        return answers, doubts

    def _extrapolation_doubts(self, ensemble: Ensemble, cells: Cells) -> Float[np.ndarray, " rows"]:
        """From how far answers move as numbers leave the training range. Time has its drift."""
        doubts, calibration = np.zeros(cells.rows), ensemble.calibration
        inside = cells.numbers.clip(self.training_range.low, self.training_range.high)
        if calibration and (drift := calibration.drift):
            inside[:, drift.number] = cells.numbers[:, drift.number]
        rows = np.flatnonzero((abs(inside - cells.numbers) > 0).any(axis=1))
        # Without a model of the noise, a calibration gives all rows one scale.
        if len(rows) and calibration and calibration.noise:
            both = (ensemble.ask(c.take(rows)) for c in (cells, cells._replace(numbers=inside)))
            far, near = (calibration.warp(answers.mean(axis=0)[:, 0]) for answers in both)
            doubts[rows] = _TREND_DOUBT * abs(far - near)
        return doubts
