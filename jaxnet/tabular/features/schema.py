"""A table's columns and their kinds, and its cells in the one form that the rest works on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped

from jaxnet.tabular.reading import Kind, label_key
from jaxnet.tabular.reading.labels import quote

DAY = 86_400.0
_CYCLES = (DAY, 7 * DAY, 365.2425 * DAY)
_NUMBERS_PER_DATE = 1 + 2 * len(_CYCLES)
# Squares of anything larger would overflow.
_LARGEST = 1e150


class Cells(NamedTuple):
    """A missing number is NaN, and a missing label is the empty string."""

    numbers: Float[np.ndarray, "rows numbers"]
    labels: Shaped[np.ndarray, "rows labels"]

    @property
    def rows(self) -> int:
        return len(self.numbers)

    def take(self, rows: Any) -> "Cells":
        return Cells(self.numbers[rows], self.labels[rows])


@dataclass(frozen=True)
class Schema:
    """Columns in order. A date becomes several numbers: its time, and its place in each cycle."""

    kinds: dict[str, Kind]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Schema":
        """Text that spells numbers or ISO dates counts as those."""
        return cls({str(name): _kind_of(column) for name, column in frame.items()})

    @classmethod
    def as_read(cls, frame: pd.DataFrame) -> "Schema":
        """For a table from the reader, whose text is text even where it looks like numbers."""
        return cls.of(frame.astype(dict.fromkeys(frame.select_dtypes("str"), "category")))

    @property
    def names(self) -> list[str]:
        return list(self.kinds)

    @property
    def number_columns(self) -> Int[np.ndarray, " numbers"]:
        """The column that each of `Cells.numbers` comes from."""
        counts = {"number": 1, "date": _NUMBERS_PER_DATE, "text": 0}
        return np.repeat(np.arange(len(self.kinds)), [counts[k] for k in self.kinds.values()])

    @property
    def label_columns(self) -> Int[np.ndarray, " labels"]:
        return np.flatnonzero([kind == "text" for kind in self.kinds.values()])

    def cells(self, frame: pd.DataFrame) -> Cells:
        """The schema's columns of `frame`, found by name."""
        if absent := [name for name in self.kinds if name not in frame]:
            raise ValueError(
                f"the model needs columns that are missing: {quote(absent, most=20)}; "
                "add them, with empty cells where their values are unknown"
            )
        numbers, labels = [np.empty((len(frame), 0))], [np.empty((len(frame), 0), object)]
        for name, kind in self.kinds.items():
            if kind == "text":
                labels.append(_label_keys(frame[name]))
            else:
                numbers.append((_numbers if kind == "number" else _calendar)(frame[name]))
        return Cells(np.column_stack(numbers), np.column_stack(labels))


def label_text(label: Any) -> str:
    """A label as people write it: 3, though a gap in its column made it 3.0."""
    is_whole = isinstance(label, float | np.floating) and float(label).is_integer()
    return str(int(label) if is_whole else label)


def _kind_of(column: pd.Series) -> Kind:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "text"
    if column.dtype.kind in "biufcm":
        return "number"
    present = column.dropna()
    if pd.api.types.infer_dtype(present) in ("datetime64", "datetime", "date"):
        return "date"
    # A few odd cells among numbers or dates are refused later, rather than making it all text.
    texts = present.astype(str)
    if pd.to_numeric(texts, errors="coerce").notna().mean() >= 0.9:
        return "number"
    return "date" if texts.str.match(r"\d{4}-\d\d-\d\d([T ]|$)").mean() >= 0.9 else "text"


def _label_keys(column: pd.Series) -> Shaped[np.ndarray, " rows"]:
    codes, labels = pd.factorize(column)
    # A missing label has the code -1, which picks the last key.
    return np.array([*(label_key(label_text(label)) for label in labels), ""], object)[codes]


def _numbers(column: pd.Series) -> Float[np.ndarray, " rows"]:
    if column.dtype.kind in "cM":
        raise TypeError(f"column {quote(str(column.name))} holds {column.dtype}, not real numbers")
    parsed = column
    if column.dtype.kind == "m":
        parsed = column.dt.total_seconds()
    elif column.dtype.kind not in "biuf":
        parsed = pd.to_numeric(column.astype(object), errors="coerce")
        remedy = "is not a number; correct it, or give the column the dtype 'category'"
        _refuse(column, (parsed.isna() & column.notna()).to_numpy(), remedy)
    values = parsed.to_numpy(np.float64, na_value=np.nan)
    _refuse(column, abs(values) > _LARGEST, "is infinite or too large; use NaN where it is unknown")
    return values


def _calendar(column: pd.Series) -> Float[np.ndarray, "rows numbers"]:
    dates = pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601")
    _refuse(column, (dates.isna() & column.notna()).to_numpy(), "is not a date like 2024-01-31")
    moments = dates.dt.tz_localize(None).to_numpy("datetime64[us]")
    seconds = (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    angles = 2 * np.pi * (seconds[:, None] % _CYCLES) / _CYCLES
    # Rounded, or sin(0) and sin(pi) would differ, and scaling would blow the difference up.
    return np.column_stack([seconds, np.sin(angles).round(9), np.cos(angles).round(9)])


def _refuse(column: pd.Series, odd: Shaped[np.ndarray, " rows"], complaint: str) -> None:
    if odd.any():
        row = int(odd.argmax())
        cell, name = quote(str(column.iloc[row])), quote(str(column.name))
        raise ValueError(f"{cell} in row {row} of column {name} {complaint}")
