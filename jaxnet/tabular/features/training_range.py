"""The range of the training rows, for warning of new rows that lie outside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxnet.tabular.features.encoding import frequent_labels
from jaxnet.tabular.features.schema import DAY, Cells, Labels, Mask, Schema
from jaxnet.tabular.reading.labels import label_key, label_text, quote

# A value is far outside when it overshoots the training range by this share of that range.
_MARGIN = 0.5
# The margin for a late date is smaller. It only allows for dates that were drawn at random.
_DATE_MARGIN = 0.05
# A model can learn what a missing value means from this many rows, or this share of them.
_ENOUGH_MISSING, _ENOUGH_SHARE = 30, 0.1
# A number with up to this many values, each in several rows, has levels, as a dose does.
_MOST_LEVELS = 14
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

    Missing values count as seen only if they were common: in `gappy`, or as the label "". A
    `closed` column had too few rare labels to show what a new one means. `levels` has the values
    of the numbers that have few, padded with NaN. `time` is the column that the rows were in the
    order of, if any.
    """

    low: Float[np.ndarray, " numbers"]
    high: Float[np.ndarray, " numbers"]
    gappy: Bool[np.ndarray, " numbers"]
    labels: list[list[str]]
    closed: Bool[np.ndarray, " labels"]
    levels: Float[np.ndarray, "numbers levels"]
    time: str | None = None

    @classmethod
    def of(cls, cells: Cells, schema: Schema, time: str | None = None) -> "TrainingRange":
        enough = min(_ENOUGH_MISSING, _ENOUGH_SHARE * cells.rows)

        def known(labels: Labels) -> list[str]:
            if len(distinct := set(labels)) == cells.rows:
                return []
            return sorted(distinct if np.sum(labels == "") >= enough else distinct - {""})

        levels = np.full((cells.numbers.shape[1], _MOST_LEVELS), np.nan)
        for name, index in schema.value_indices.items():
            counts = pd.Series(cells.numbers[:, index]).value_counts()
            if name != time and 2 < len(counts) <= _MOST_LEVELS and counts.min() > 1:
                levels[index, : len(counts)] = sorted(counts.index)
        rare = [np.sum(~pd.Index(each).isin(frequent_labels(each))) for each in cells.labels.T]
        return cls(
            low=np.fmin.reduce(cells.numbers),
            high=np.fmax.reduce(cells.numbers),
            gappy=np.asarray(np.isnan(cells.numbers).sum(axis=0) >= enough),
            labels=[*map(known, cells.labels.T)],
            closed=np.less(rare, enough),
            levels=levels,
            time=time,
        )

    def unlearnt(self, cells: Cells) -> Bool[np.ndarray, "rows columns"]:
        """Empty cells and new labels, where training seldom had any: numbers first, then labels."""
        labels = (
            _are_new(labels, known) & (closed | (labels == ""))
            for labels, known, closed in zip(cells.labels.T, self.labels, self.closed, strict=True)
        )
        return np.column_stack([np.isnan(cells.numbers) & ~self.gappy, *labels])

    def warnings(self, cells: Cells, schema: Schema, frame: pd.DataFrame) -> Iterator[RowWarning]:
        """`frame` is the source of the `cells`, with labels as written."""
        for name, index in schema.value_indices.items():
            values, low, high = cells.numbers[:, index], self.low[index], self.high[index]
            span = show_range(low, high, is_date := schema.kinds[name] == "date")
            margin = 0 if name == self.time else _DATE_MARGIN if is_date else np.nan
            later = values > high + margin * (high - low)
            far = (abs(values - (low + high) / 2) > (0.5 + _MARGIN) * (high - low)) & ~later
            yield from warn("later", name, later, f"is later than any training row ({span})")
            yield from warn("far", name, far, f"is far outside the training range ({span})")
            yield from warn("gap", name, np.isnan(values) & ~self.gappy[index], _NEWLY_EMPTY)
        names = [name for name, kind in schema.kinds.items() if kind == "text"]
        for name, labels, known in zip(names, cells.labels.T, self.labels, strict=True):
            new, usual = _are_new(labels, known), schema.conventions.labels
            spelling = {key(t): t for key in (label_key, str) for t in usual.get(name, [])}
            found = quote(map(label_text, frame[name][new & (labels != "")].unique()))
            expected = quote(spelling.get(key, key) for key in known if key)
            complaint = f"has a category unseen in training ({found}, not {expected})"
            yield from warn("unseen", name, new & (labels != ""), complaint)
            yield from warn("gap", name, new & (labels == ""), _NEWLY_EMPTY)


def _are_new(labels: Labels, known: list[str]) -> Mask:
    return np.asarray(~pd.Index(labels).isin(known) & bool(known))


def warn(kind: Any, column: str, rows: Mask, complaint: str) -> list[RowWarning]:
    """A warning, if there are any `rows`."""
    return [RowWarning(kind, column, np.flatnonzero(rows), complaint)] if rows.any() else []


def show_range(low: float, high: float, are_dates: bool) -> str:
    """Dates are given in seconds, and shown with their times only if they are close together."""
    if not are_dates or np.isnan(low):
        return f"{low:.6g} to {high:.6g}"
    unit = "D" if high - low > 7 * DAY or low % DAY == high % DAY == 0 else "s"
    return " to ".join(str(np.datetime64(int(t), "s").astype(f"M8[{unit}]")) for t in (low, high))
