"""A fitted ensemble with all that it needs to predict from a table."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped

from jaxnet.storage.archive import Archive
from jaxnet.tabular.ensemble import saving
from jaxnet.tabular.ensemble.hindcast import Hindcast
from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.uncertainty.calibration import Calibration
from jaxnet.tabular.ensemble.uncertainty.conformal import Bounds
from jaxnet.tabular.features.experience import Experience, Surprise
from jaxnet.tabular.features.imputer import DRAWS, Imputer
from jaxnet.tabular.features.schema import Cells, Schema

_ROWS_AT_ONCE = 8192
# No scored row shows how a trend goes on, so this share of what it adds to an answer is in doubt.
_TREND_DOUBT = 1 / 3


@dataclass(frozen=True, eq=False)
class TableModel:
    """`classes` is None for a model of numbers, and `calibration` is None for one of classes."""

    schema: Schema
    settings: Settings
    members: list[Member]
    classes: Shaped[np.ndarray, " classes"] | None
    calibration: Calibration | None
    experience: Experience
    imputer: Imputer | None
    cv_score: float
    importances: Float[np.ndarray, " columns"]
    hindcast: Hindcast | None = None
    # Without names of their own, columns are called 1, 2... as in a file with no header.
    has_names: bool = True

    def outputs(self, cells: Cells) -> Float[np.ndarray, "rows outputs"]:
        """Probabilities of the classes, or one column of numbers."""
        outputs = np.empty((cells.rows, 1 if self.classes is None else len(self.classes)))
        for model, rows in self._parts(cells):
            outputs[rows] = model._consult(cells.take(rows))[0].mean(axis=0)
        return outputs

    def estimate(self, cells: Cells, coverage: float) -> tuple[Float[np.ndarray, " rows"], Bounds]:
        """For a model of numbers: the predictions, and their intervals."""
        predictions, lower, upper = estimates = np.empty((3, cells.rows))
        for model, rows in self._parts(cells):
            assert model.calibration is not None
            answers, doubts = model._consult(part := cells.take(rows))
            doubts = np.hypot(doubts, model._extrapolation_doubts(part))
            bounds = model.calibration.bounds(part, answers[..., 0], doubts, coverage)
            estimates[:, rows] = [answers.mean(axis=0)[:, 0], *bounds]
        return predictions, (lower, upper)

    def surprises(self, cells: Cells, frame: pd.DataFrame | None = None) -> list[Surprise]:
        """Rows unlike those of training, and rows whose answer a bound holds well back."""
        held = np.full(cells.rows, np.nan)
        for model, rows in self._parts(cells):
            if (limits := model.calibration) and np.isfinite(limits.tolerated).any():
                part, (low, high) = cells.take(rows), limits.tolerated
                free = np.mean([member.unbounded()(part)[:, 0] for member in model.members], axis=0)
                held[rows] = np.select([free < low, free > high], list(limits.support), np.nan)
        surprises = self.experience.surprises(cells, self.schema, frame)
        for bound in np.unique(held[~np.isnan(held)]):
            complaint = f"would be predicted well beyond its inferred bound of {bound:.6g}"
            rows = np.flatnonzero(held == bound)
            surprises.append(Surprise("bound", self.schema.target or "y", rows, complaint))
        return surprises

    def to_archive(self) -> Archive:
        classes = self.classes
        labels = None if classes is None else {"labels": classes, "dtype": classes.dtype.str}
        parts = {
            "settings": saving.encode_record(self.settings),
            "members": saving.join_all([*map(saving.encode_member, self.members)]),
            "calibration": saving.encode_calibration(self.calibration),
            "hindcast": saving.encode_hindcast(self.hindcast),
            "experience": saving.encode_record(self.experience),
            "imputer": saving.encode_record(self.imputer),
        }
        plain = {"classes": labels, "cv_score": self.cv_score, "has_names": self.has_names}
        metadata, arrays = saving.join(parts, schema=self.schema.to_json(), **plain)
        return Archive("table model", metadata, arrays | {"importances": self.importances})

    @classmethod
    def from_archive(cls, archive: Archive) -> "TableModel":
        saved, part = archive.metadata, functools.partial(saving.part, encoded=archive[1:])
        settings, classes = saving.decode_record(Settings, part("settings")), saved["classes"]
        if isinstance(settings.hidden, list):
            settings = replace(settings, hidden=tuple(settings.hidden))
        return cls(
            schema=Schema.from_json(saved["schema"]),
            settings=settings,
            members=[*map(saving.decode_member, saving.each_part(part("members")))],
            classes=classes and np.array(classes["labels"], classes["dtype"]),
            calibration=saving.decode_calibration(part("calibration")),
            experience=saving.decode_record(Experience, part("experience")),
            imputer=saving.decode_record(Imputer, part("imputer")),
            cv_score=saved["cv_score"],
            importances=archive.arrays["importances"],
            hindcast=saving.decode_hindcast(part("hindcast")) if saved.get("hindcast") else None,
            has_names=saved["has_names"],
        )

    def _parts(self, cells: Cells) -> Iterator[tuple["TableModel", Int[np.ndarray, " _"]]]:
        """The rows in batches, each with the model that answers for it."""
        shares = [(self, np.ones(cells.rows, bool))]
        if past := self.hindcast:
            model = replace(self, members=past.members, calibration=past.calibration)
            shares = [(model, earlier := past.answers_for(cells)), (self, ~earlier)]
        for model, chosen in shares:
            rows = np.flatnonzero(chosen)
            for first in range(0, len(rows), _ROWS_AT_ONCE):
                yield model, rows[first : first + _ROWS_AT_ONCE]

    def _consult(
        self, cells: Cells
    ) -> tuple[Float[np.ndarray, "members rows outputs"], Float[np.ndarray, " rows"]]:
        """Each member's answers, and the standard deviation that gaps leave in their mean."""
        answers, doubts = self._ask(cells), np.zeros(cells.rows)
        if self.imputer is None:
            return answers, doubts
        unknown = self.experience.new_gaps(cells)
        gappy = np.flatnonzero(np.column_stack(unknown).any(axis=1))
        for first in range(0, len(gappy), _ROWS_AT_ONCE // DRAWS):
            rows = gappy[first : first + _ROWS_AT_ONCE // DRAWS]
            filled = self.imputer.fill(cells.take(rows), unknown.take(rows))
            drawn = self._ask(filled).reshape(len(self.members), len(rows), DRAWS, -1)
            answers[:, rows] = drawn.mean(axis=2)
            if self.calibration is not None:
                doubts[rows] = self.calibration.warp(drawn[..., 0].mean(axis=0)).std(axis=1)
        return answers, doubts

    def _extrapolation_doubts(self, cells: Cells) -> Float[np.ndarray, " rows"]:
        """From how far answers move as numbers leave the training range. Time has its drift."""
        doubts, calibration = np.zeros(cells.rows), self.calibration
        inside = cells.numbers.clip(self.experience.low, self.experience.high)
        if self.hindcast:
            inside[:, self.hindcast.number] = cells.numbers[:, self.hindcast.number]
        rows = np.flatnonzero((abs(inside - cells.numbers) > 0).any(axis=1))
        # Without a model of the noise, a calibration gives all rows one scale.
        if len(rows) and calibration and calibration.noise:
            both = (self._ask(each.take(rows)) for each in (cells, cells._replace(numbers=inside)))
            far, near = (calibration.warp(answers.mean(axis=0)[:, 0]) for answers in both)
            doubts[rows] = _TREND_DOUBT * abs(far - near)
        return doubts

    def _ask(self, cells: Cells) -> Float[np.ndarray, "members rows outputs"]:
        answers = np.stack([member(cells) for member in self.members])
        return answers if self.calibration is None else answers.clip(*self.calibration.support)
