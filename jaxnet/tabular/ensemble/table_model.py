"""A fitted ensemble with all that it needs to predict from a table."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Shaped

from jaxnet.storage.archive import Archive
from jaxnet.tabular.ensemble import saving
from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.uncertainty.calibration import Calibration
from jaxnet.tabular.ensemble.uncertainty.conformal import Bounds
from jaxnet.tabular.features.experience import Experience
from jaxnet.tabular.features.imputer import DRAWS, Imputer
from jaxnet.tabular.features.schema import Cells, Schema

_ROWS_AT_ONCE = 8192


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
    # Without names of their own, columns are called 1, 2... as in a file with no header.
    has_names: bool = True

    def outputs(self, cells: Cells) -> Float[np.ndarray, "rows outputs"]:
        """Probabilities of the classes, or one column of numbers."""
        return np.concatenate([self._consult(part)[0].mean(axis=0) for part in _parts(cells)])

    def estimate(self, cells: Cells, coverage: float) -> tuple[Float[np.ndarray, " rows"], Bounds]:
        """For a model of numbers: the predictions, and their intervals."""
        assert self.calibration is not None
        estimates = []
        for part in _parts(cells):
            answers, doubts = self._consult(part)
            bounds = self.calibration.bounds(part, answers[..., 0], doubts, coverage)
            estimates.append([answers.mean(axis=0)[:, 0], *bounds])
        predictions, lower, upper = np.concatenate(estimates, axis=1)
        return predictions, (lower, upper)

    def to_archive(self) -> Archive:
        classes = self.classes
        labels = None if classes is None else {"labels": classes, "dtype": classes.dtype.str}
        parts = {
            "settings": saving.encode_record(self.settings),
            "members": saving.join_all([*map(saving.encode_member, self.members)]),
            "calibration": saving.encode_calibration(self.calibration),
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
            has_names=saved["has_names"],
        )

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

    def _ask(self, cells: Cells) -> Float[np.ndarray, "members rows outputs"]:
        answers = np.stack([member(cells) for member in self.members])
        return answers if self.calibration is None else answers.clip(*self.calibration.support)


def _parts(cells: Cells) -> list[Cells]:
    firsts = range(0, cells.rows, _ROWS_AT_ONCE)
    return [cells.take(slice(first, first + _ROWS_AT_ONCE)) for first in firsts]
