"""How a table was written, so that later rows can be read in the same way."""

from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from jaxnet.tabular.reading.options import Censored, DateOrder, Kind

_MOST_LABELS = 2_000


@dataclass(frozen=True)
class Conventions:
    """What a few new rows may not show for themselves. The dictionaries are by column."""

    date_order: DateOrder | None = None
    decimal: str | None = None
    encoding: str | None = None
    censored: Censored | None = None
    missing: list[str] | None = None  # as --missing listed them
    codes: dict[str, list[float]] = field(default_factory=dict)  # numbers that meant missing
    units: dict[str, str] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)
    ranges: dict[str, list[float]] = field(default_factory=dict)  # of numbers, or of dates' years

    def fitted_to(self, frame: pd.DataFrame) -> Self:
        """For the columns of a typed frame alone, and knowing their labels and ranges."""
        labels, ranges = {}, {}
        for name, kind in kinds_of(frame).items():
            column = frame[name].dropna()
            if kind == "text":
                # A label that never repeats may name a person, and can't be learnt from anyway.
                counts = column.value_counts().head(_MOST_LABELS)
                labels[name] = sorted(map(str, counts.index[counts > 1]))
            elif not column.empty:
                values = column.dt.year if kind == "date" else column
                ranges[name] = [float(values.min()), float(values.max())]
        units = {name: unit for name, unit in self.units.items() if name in frame}
        codes = {name: found for name, found in self.codes.items() if name in frame}
        return replace(self, codes=codes, units=units, labels=labels, ranges=ranges)


def kinds_of(frame: pd.DataFrame) -> dict[str, Kind]:
    by_code: dict[str, Kind] = {"M": "date", **dict.fromkeys("biuf", "number")}
    return {str(name): by_code.get(dtype.kind, "text") for name, dtype in frame.dtypes.items()}
