"""The range of the training rows, for warning of new rows that lie outside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from jaxnet.tabular.features.schema import DAY, Cells, Schema
from jaxnet.tabular.reading.labels import label_key, label_text, quote

# A value is far outside when it overshoots the training range by this share of that range.
_MARGIN = 0.5
# The margin for a late date is smaller. It only allows for dates that were drawn at random.
_DATE_MARGIN = 0.05
# A model can learn what a missing value means from this many rows, or this share of them.
_ENOUGH_MISSING, _ENOUGH_SHARE = 30, 0.1
_NEWLY_EMPTY = "is empty, as it seldom or never was in training,"


class RowWarning(NamedTuple):
    """The rows, counted from 0, whose predictions are unreliable because of one column."""

    kind: Literal["far", "later", "gap", "unseen", "bound"]
    column: str
    rows: Int[np.ndarray, " rows"]
    complaint: str

    def __str__(self) -> str:
        count = f"{len(self.rows):,} row{'s' * (len(self.rows) > 1)}"
        return f"column {quote(self.column)} {self.complaint} in {count}"


@dataclass(frozen=True, eq=False)
class TrainingRange:
    """The numbers' extremes and the labels seen. A column of unique labels has no `labels`.

    Missing values count as seen only if they were common: in `gappy`, or as the label "". `time` is
    the column that the rows were in the order of, if any.
    """

    low: Float[np.ndarray, " numbers"]
    high: Float[np.ndarray, " numbers"]
    gappy: Bool[np.ndarray, " numbers"]
    labels: list[list[str]]
    time: str | None = None

    @classmethod
    def of(cls, cells: Cells, time: str | None = None) -> "TrainingRange":
        enough = min(_ENOUGH_MISSING, _ENOUGH_SHARE * cells.rows)

        def known(labels: Shaped[np.ndarray, " rows"]) -> list[str]:
            if len(distinct := set(labels)) == cells.rows:
                return []
            return sorted(distinct if np.sum(labels == "") >= enough else distinct - {""})

        return cls(
            low=np.fmin.reduce(cells.numbers),
            high=np.fmax.reduce(cells.numbers),
            gappy=np.asarray(np.isnan(cells.numbers).sum(axis=0) >= enough),
            labels=[*map(known, cells.labels.T)],
            time=time,
        )

    def new_missing(self, cells: Cells) -> Bool[np.ndarray, "rows columns"]:
        """True for each empty cell of a column that seldom had one: numbers first, then labels."""
        seldom = np.array([bool(known) and "" not in known for known in self.labels], bool)
        return np.hstack([np.isnan(cells.numbers) & ~self.gappy, (cells.labels == "") & seldom])

    def warnings(self, cells: Cells, schema: Schema, frame: pd.DataFrame) -> list[RowWarning]:
        """`frame` is the source of the `cells`, so that labels are quoted as they were written."""
        found = (*self._among_numbers(cells, schema), *self._among_labels(cells, schema, frame))
        return [warning for warning in found if len(warning.rows)]

    def _among_numbers(self, cells: Cells, schema: Schema) -> Iterator[RowWarning]:
        missing = self.new_missing(cells)
        # A date's first number is its time, and the others are its phases.
        for column, index in zip(*np.unique(schema.number_columns, return_index=True), strict=True):
            name, values = schema.names[column], cells.numbers[:, index]
            low, high, is_date = self.low[index], self.high[index], schema.kinds[name] == "date"
            margin = 0 if name == self.time else _DATE_MARGIN if is_date else np.nan
            later = values > high + margin * (high - low)
            far = (abs(values - (low + high) / 2) > (0.5 + _MARGIN) * (high - low)) & ~later
            if later.any() or far.any():
                span = show_range(low, high, is_date)
                complaint = f"is later than any training row ({span})"
                yield RowWarning("later", name, np.flatnonzero(later), complaint)
                complaint = f"is far outside the training range ({span})"
                yield RowWarning("far", name, np.flatnonzero(far), complaint)
            yield RowWarning("gap", name, np.flatnonzero(missing[:, index]), _NEWLY_EMPTY)

    def _among_labels(
        self, cells: Cells, schema: Schema, frame: pd.DataFrame
    ) -> Iterator[RowWarning]:
        columns = zip(schema.label_columns, cells.labels.T, self.labels, strict=True)
        for column, labels, known in columns:
            if known:
                name, new = schema.names[column], ~pd.Index(labels).isin(known)
                unseen = np.flatnonzero(new & (labels != ""))
                usual = schema.conventions.labels.get(name, [])
                spelling = {label_key(t): t for t in usual} | {t: t for t in usual}
                found = quote(map(label_text, frame[name].iloc[unseen].unique()))
                expected = quote(spelling.get(key, key) for key in known if key)
                complaint = f"has a category unseen in training ({found}, not {expected})"
                yield RowWarning("unseen", name, unseen, complaint)
                yield RowWarning("gap", name, np.flatnonzero(new & (labels == "")), _NEWLY_EMPTY)


def show_range(low: float, high: float, are_dates: bool) -> str:
    """Dates are given in seconds, and shown with their times only if they are close together."""
    if not are_dates:
        return f"{low:.6g} to {high:.6g}"
    unit = "D" if high - low > 7 * DAY or low % DAY == high % DAY == 0 else "s"
    return " to ".join(str(np.datetime64(int(t), "s").astype(f"M8[{unit}]")) for t in (low, high))
