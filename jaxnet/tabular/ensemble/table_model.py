"""Fitted ensembles with all that they need to predict from a table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from jaxnet.storage.archive import Archive
from jaxnet.tabular.ensemble.member import EachOutputs, Member
from jaxnet.tabular.ensemble.saving import encode
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.uncertainty.calibration import Bounds, Calibration
from jaxnet.tabular.ensemble.uncertainty.new_values import extrapolation_std, interpolation_std
from jaxnet.tabular.features.imputer import DRAWS, Imputer
from jaxnet.tabular.features.schema import Cells, Outputs, PerRow, RowIndices, Schema
from jaxnet.tabular.features.splitting.splits import LaterTimes, NewSubjects
from jaxnet.tabular.features.training_range import RowWarning, TrainingRange, warn
from jaxnet.tabular.reading.labels import label_text, quote

_ROWS_AT_ONCE = 8192


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The members for one kind of row, as in `CrossValidation`. Classes have no `calibration`."""

    members: list[Member]
    calibration: Calibration | None
    scope: LaterTimes | NewSubjects | None
    title: str
    cv_score: float | None

    def predict(self, cells: Cells) -> EachOutputs:
        outputs = np.stack([member(cells) for member in self.members])
        return outputs if self.calibration is None else outputs.clip(*self.calibration.support)


@dataclass(frozen=True, eq=False)
class TableModel:
    """A row goes to the first of the `ensembles` whose scope contains it.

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
    # Without names of their own, the columns are called 1, 2... as in a file with no header.
    has_names: bool = True

    @property
    def labels(self) -> list[str]:
        """The classes as text, or none for a model of numbers."""
        return [] if self.classes is None else [*map(label_text, self.classes)]

    def outputs(self, cells: Cells) -> Outputs:
        """Probabilities of the classes, or one column of numbers."""
        outputs = np.empty((cells.rows, len(self.labels) or 1))
        for ensemble, rows in self._batches(cells):
            outputs[rows] = self._predict(ensemble, cells.take(rows))[0].mean(axis=0)
        return outputs

    def estimate(self, cells: Cells, coverage: float) -> tuple[PerRow, Bounds]:
        """For a model of numbers: the predictions, and their intervals."""
        predictions, lower, upper = estimates = np.empty((3, cells.rows))
        for ensemble, rows in self._batches(cells):
            assert ensemble.calibration is not None
            outputs, std = self._predict(ensemble, part := cells.take(rows))
            std = np.hypot(std, self._new_values_std(ensemble, part))
            scope, lags = ensemble.scope, np.zeros(part.rows)
            if isinstance(scope, LaterTimes):
                lags = scope.end - scope.last_times(part, self.schema)
            bounds = ensemble.calibration.bounds(part, outputs[..., 0], std, lags, coverage)
            estimates[:, rows] = [outputs.mean(axis=0)[:, 0], *bounds]
        return predictions, (lower, upper)

    def warnings(self, cells: Cells, frame: pd.DataFrame) -> list[RowWarning]:
        """New subjects, rows unlike those of training, and predictions clipped far by a bound."""
        found = list(self.training_range.warnings(cells, self.schema, frame))
        for scope in (each.scope for each in self.ensembles):
            if isinstance(scope, NewSubjects):
                name, *others = scope.key
                also = f" (with {quote(others)})" if others else ""
                complaint = f"has a value unseen in training{also}, so the answer is for a new one"
                found = [each for each in found if others or each.column != name]
                found += warn("unseen", name, scope.contains(cells, self.schema), complaint)
            elif scope:
                times, ends = cells.numbers[:, scope.number], scope.last_times(cells, self.schema)
                name = self.schema.names[self.schema.number_columns[scope.number]]
                complaint = f"is later than any training row of its {quote(scope.key)}"
                found += warn("later", name, (ends < times) & (times <= scope.end), complaint)
        clipped = np.full(cells.rows, np.nan)
        for ensemble, rows in self._batches(cells):
            if (limits := ensemble.calibration) and np.isfinite(limits.tolerated).any():
                part, (low, high) = cells.take(rows), limits.tolerated
                free = np.mean([each.unbounded()(part)[:, 0] for each in ensemble.members], axis=0)
                clipped[rows] = np.select([free < low, free > high], list(limits.support), np.nan)
        for bound in np.unique(clipped):
            complaint = f"would be predicted well beyond its inferred bound of {bound:.6g}"
            found += warn("bound", self.schema.target or "y", clipped == bound, complaint)
        return found

    def cells(self, frame: pd.DataFrame) -> Cells:
        """The cells of a typed frame. If it lacks the subjects' column, all subjects are new."""
        keys = (each.scope.key for each in self.ensembles if isinstance(each.scope, NewSubjects))
        absent = [key[0] for key in keys if len(key) == 1 and key[0] not in frame]
        return self.schema.cells(frame.reindex(columns=[*frame.columns, *absent]))

    def to_archive(self) -> Archive:
        return Archive("table model", *encode(self))

    def _batches(self, cells: Cells) -> Iterator[tuple[Ensemble, RowIndices]]:
        """The rows in batches, each with the ensemble that predicts it."""
        left = np.ones(cells.rows, bool)
        for ensemble in self.ensembles:
            chosen = left & ensemble.scope.contains(cells, self.schema) if ensemble.scope else left
            yield from ((ensemble, rows) for rows in _chunks(np.flatnonzero(chosen)))
            left = left & ~chosen

    def _predict(self, ensemble: Ensemble, cells: Cells) -> tuple[EachOutputs, PerRow]:
        """Each member's outputs, and the standard deviation that imputation adds to their mean."""
        outputs, std = ensemble.predict(cells), np.zeros(cells.rows)
        if self.imputer is None:
            return outputs, std
        unknown = self.training_range.unlearnt(cells)
        # A new subject's name is no input of its ensemble, so draws of it would only cost time.
        used = [[*map(bool, member.encoder.categories)] for member in ensemble.members]
        unknown[:, cells.numbers.shape[1] :] &= np.any(used, axis=0)
        for rows in _chunks(np.flatnonzero(unknown.any(axis=1)), _ROWS_AT_ONCE // DRAWS):
            filled = self.imputer.fill(cells.take(rows), unknown[rows])
            distinct, places = filled.unique()  # most draws of a label repeat
            drawn = ensemble.predict(distinct)[:, places.reshape(len(rows), DRAWS)]
            outputs[:, rows] = drawn.mean(axis=2)
            if ensemble.calibration is not None:
                std[rows] = ensemble.calibration.transform(drawn[..., 0].mean(axis=0)).std(axis=1)
        return outputs, std

    def _new_values_std(self, ensemble: Ensemble, cells: Cells) -> PerRow:
        """What numbers beyond the training range, or between its levels, add. Time has `drift`."""
        calibration, known = ensemble.calibration, self.training_range
        # A model of format 1 has no noise model, and its intervals stay as they were.
        if not (calibration and calibration.noise):
            return np.zeros(cells.rows)

        def predict(cells: Cells) -> PerRow:
            parts = map(cells.take, _chunks(np.arange(cells.rows)))
            means = [ensemble.predict(part).mean(axis=0) for part in parts]
            return calibration.transform(np.concatenate(means)[:, 0])

        inside = cells.numbers.clip(known.low, known.high)
        if drift := calibration.drift:
            inside[:, drift.number] = cells.numbers[:, drift.number]
        beyond = extrapolation_std(predict, cells, cells._replace(numbers=inside))
        return np.asarray(np.hypot(beyond, interpolation_std(predict, cells, known.levels)))


def _chunks(rows: RowIndices, size: int = _ROWS_AT_ONCE) -> Iterator[RowIndices]:
    return (rows[first : first + size] for first in range(0, len(rows), size))
