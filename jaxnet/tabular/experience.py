"""What the training rows looked like, so that rows unlike them can be pointed out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxnet.tabular.reading.labels import quote
from jaxnet.tabular.schema import Cells, Schema

# A value is far outside when it overshoots the training range by this share of that range.
_MARGIN = 0.5
_NEW_GAP = "is empty, as it never was in training,"


class Surprise(NamedTuple):
    """Rows, counted from 0, whose prediction is a guess because of one column."""

    kind: Literal["far", "gap", "unseen"]
    column: str
    rows: Int[np.ndarray, " rows"]
    complaint: str

    def __str__(self) -> str:
        count = f"{len(self.rows):,} row{'s' * (len(self.rows) > 1)}"
        return f"column {quote(self.column)} {self.complaint} in {count}"


@dataclass(frozen=True, eq=False)
class Experience:
    """A label column in which nothing repeats is never used, and has no `labels` here."""

    low: Float[np.ndarray, " numbers"]
    high: Float[np.ndarray, " numbers"]
    gappy: Bool[np.ndarray, " numbers"]
    labels: list[list[str]]

    @classmethod
    def of(cls, cells: Cells) -> "Experience":
        distinct = (sorted(set(labels)) for labels in cells.labels.T)
        return cls(
            low=np.fmin.reduce(cells.numbers),
            high=np.fmax.reduce(cells.numbers),
            gappy=np.asarray(np.isnan(cells.numbers).any(axis=0)),
            labels=[labels if len(labels) < cells.rows else [] for labels in distinct],
        )

    def surprises(self, cells: Cells, schema: Schema) -> list[Surprise]:
        found = (*self._among_numbers(cells, schema), *self._among_labels(cells, schema))
        return [surprise for surprise in found if len(surprise.rows)]

    def _among_numbers(self, cells: Cells, schema: Schema) -> Iterator[Surprise]:
        margin, names = _MARGIN * (self.high - self.low), schema.names
        far = (cells.numbers < self.low - margin) | (cells.numbers > self.high + margin)
        gaps = np.isnan(cells.numbers) & ~self.gappy
        # A date's first number is its time; the others only go round.
        for column, index in zip(*np.unique(schema.number_columns, return_index=True), strict=True):
            name = names[column]
            show = _as_date if schema.kinds[name] == "date" else "{:.6g}".format
            if far[:, index].any():
                span = f"{show(self.low[index])} to {show(self.high[index])}"
                complaint = f"is far outside the training range ({span})"
                yield Surprise("far", name, np.flatnonzero(far[:, index]), complaint)
            yield Surprise("gap", name, np.flatnonzero(gaps[:, index]), _NEW_GAP)

    def _among_labels(self, cells: Cells, schema: Schema) -> Iterator[Surprise]:
        columns = zip(schema.label_columns, cells.labels.T, self.labels, strict=True)
        for column, labels, known in columns:
            if known:
                name, new = schema.names[column], ~pd.Index(labels).isin(known)
                unseen = np.flatnonzero(new & (labels != ""))
                complaint = (
                    f"has a category unseen in training ({quote(pd.unique(labels[unseen]))})"
                )
                yield Surprise("unseen", name, unseen, complaint)
                yield Surprise("gap", name, np.flatnonzero(new & (labels == "")), _NEW_GAP)


def _as_date(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s").astype("datetime64[D]"))
