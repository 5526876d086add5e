"""A model's input columns, and its rows as arrays."""

from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from jaxnet.tabular.reading import Kind, ReadOptions, Table, read_frame, read_table
from jaxnet.tabular.reading.cells.dates import LONG_TIMES, SHORT_TIMES
from jaxnet.tabular.reading.labels import label_key, label_text, quote
from jaxnet.tabular.reading.options import Conventions, kinds_of

RowIndices = Int[np.ndarray, " _"]
PerRow = Float[np.ndarray, " rows"]
Mask = Bool[np.ndarray, " rows"]
Labels = Shaped[np.ndarray, " rows"]
Design = Float[np.ndarray, "rows inputs"]
Outputs = Float[np.ndarray, "rows outputs"]

DAY = 86_400.0
_CYCLES = (DAY, 7 * DAY, 365.2425 * DAY)
_HOURS_A_DAY = 24.0


class Cells(NamedTuple):
    """Rows of inputs. A missing number is NaN, and a missing label is the empty string."""

    numbers: Float[np.ndarray, "rows numbers"]
    labels: Shaped[np.ndarray, "rows labels"]

    @property
    def rows(self) -> int:
        return len(self.numbers)

    def take(self, rows: Any) -> "Cells":
        return Cells(self.numbers[rows], self.labels[rows])

    def unique(self) -> tuple["Cells", RowIndices]:
        """The distinct rows, and each row's place among them."""
        frame = pd.concat([pd.DataFrame(self.numbers), pd.DataFrame(self.labels)], axis=1)
        found = np.unique_all(pd.util.hash_pandas_object(frame, index=False).to_numpy())
        return self.take(found.indices), found.inverse_indices


class Examples(NamedTuple):
    """Rows with their targets. `y` holds class indices, or numbers where `classes` is None."""

    cells: Cells
    y: Shaped[np.ndarray, " rows"]
    weights: Float[np.ndarray, " rows"]
    classes: int | None

    @classmethod
    def of(cls, cells: Cells, target: Labels, task: str) -> "Examples":
        """If `task` is "classes", they are numbered in sorted order."""
        y = np.unique_inverse(target)[1] if task == "classes" else target.astype(float)
        return cls(cells, y, np.ones(cells.rows), int(y.max()) + 1 if task == "classes" else None)

    @property
    def targets(self) -> Outputs:
        """The target as one column of numbers, or as one-hot classes."""
        return np.eye(self.classes)[self.y] if self.classes else self.y[:, None]

    def take(self, rows: Any) -> "Examples":
        return Examples(self.cells.take(rows), self.y[rows], self.weights[rows], self.classes)

    def losses(self, outputs: Outputs) -> PerRow:
        """Each row's log loss, given probabilities, or its squared error, given numbers."""
        if self.classes is None:
            return np.asarray((outputs[:, 0] - self.y) ** 2)
        return np.asarray(-np.log(outputs[np.arange(len(outputs)), self.y].clip(1e-6)))

    def loss(self, outputs: Outputs) -> float:
        return float(np.average(self.losses(outputs), weights=self.weights))


@dataclass(frozen=True)
class Schema:
    """The input columns in order. Dates and times of day also give the phases of their cycles."""

    kinds: dict[str, Kind]
    conventions: Conventions = field(default_factory=Conventions)
    target: str | None = None

    @classmethod
    def of(
        cls, inputs: pd.DataFrame, found: Conventions | None = None, target: pd.Series | None = None
    ) -> Self:
        """The schema of a typed frame, with the conventions that the reader `found` in its file."""
        name = None if target is None else str(target.name)
        columns = inputs if target is None else pd.concat([inputs, target], axis=1)
        return cls(kinds_of(inputs), (found or Conventions()).fitted_to(columns), name)

    def to_json(self) -> dict[str, Any]:
        return {"kinds": self.kinds, "target": self.target, **asdict(self.conventions)}

    @classmethod
    def from_json(cls, described: dict[str, Any]) -> Self:
        """Every key but `kinds` may be absent."""
        rest = dict(described)
        kinds, target = rest.pop("kinds"), rest.pop("target", None)
        return cls(kinds, Conventions(**rest), target)

    @property
    def names(self) -> list[str]:
        return list(self.kinds)

    @property
    def number_columns(self) -> Int[np.ndarray, " numbers"]:
        """The column that each of `Cells.numbers` comes from."""
        counts = [(k != "text") + 2 * len(self._cycles(name)) for name, k in self.kinds.items()]
        return np.repeat(np.arange(len(self.kinds)), counts)

    @property
    def label_columns(self) -> Int[np.ndarray, " labels"]:
        return np.flatnonzero([kind == "text" for kind in self.kinds.values()])

    @property
    def value_indices(self) -> dict[str, int]:
        """The index in `Cells.numbers` of each number or date. Any phases follow it."""
        columns, firsts = np.unique(self.number_columns, return_index=True)
        return dict(zip(np.take(self.names, columns).tolist(), firsts.tolist(), strict=True))

    def columns(self, cells: Cells) -> pd.DataFrame:
        """A frame with one column per input: floats for numbers and dates, categories for text."""
        indices = self.value_indices
        numbers = pd.DataFrame(cells.numbers[:, [*indices.values()]], columns=[*indices])
        labels = pd.DataFrame(cells.labels, columns=[n for n in self.kinds if n not in indices])
        return pd.concat([numbers, labels.mask(labels == "").astype("category")], axis=1)

    def emptied(self, cells: Cells, names: Collection[str]) -> Cells:
        """The cells with the named columns set to missing, so that a model ignores them."""
        chosen = np.array([name in names for name in self.kinds])
        numbers = np.where(chosen[self.number_columns], np.nan, cells.numbers)
        return Cells(numbers, np.where(chosen[self.label_columns], "", cells.labels))

    def read(self, rows: str | Path | pd.DataFrame, options: ReadOptions | None = None) -> Table:
        """New rows, read as the training table was. The target is parsed too, if it is there."""
        kinds, target, learnt = dict(self.kinds), self.target, self.conventions
        if target is not None:
            kinds[target] = "text" if target in learnt.labels else "number"
        if isinstance(rows, pd.DataFrame):
            return read_frame(rows, target=target, kinds=kinds, conventions=learnt)
        options = options or ReadOptions()
        return read_table(rows, options, target=target, kinds=kinds, conventions=learnt)

    def cells(self, frame: pd.DataFrame) -> Cells:
        """The schema's columns of a typed frame, found by name."""
        if absent := [name for name in self.kinds if name not in frame]:
            raise ValueError(
                f"the model needs columns that are missing: {quote(absent, most=20)}; "
                "add them, with empty cells where their values are unknown"
            )
        numbers, labels = [np.empty((len(frame), 0))], [np.empty((len(frame), 0), object)]
        for name, kind in self.kinds.items():
            if kind == "text":
                labels.append(_label_keys(frame[name], self.conventions.labels.get(name, [])))
            else:
                numbers.append(_with_phases(frame[name], kind, self._cycles(name)))
        return Cells(np.column_stack(numbers), np.column_stack(labels))

    def _cycles(self, name: str) -> tuple[float, ...]:
        if self.kinds[name] == "date":
            return _CYCLES
        if self.conventions.units.get(name) not in (SHORT_TIMES, LONG_TIMES):
            return ()
        low, high = self.conventions.ranges.get(name, (0, np.inf))
        return (_HOURS_A_DAY,) if low >= 0 and high <= _HOURS_A_DAY else ()


def _label_keys(column: pd.Series, known: list[str]) -> Labels:
    """The labels with letter case folded, except where case tells `known` labels apart."""
    sharing = Counter(map(label_key, known))
    codes, labels = pd.factorize(column)
    keys = [t if sharing[label_key(t)] > 1 else label_key(t) for t in map(label_text, labels)]
    # A missing label has the code -1, which picks the last key.
    return np.array([*keys, ""], object)[codes]


def _with_phases(column: pd.Series, kind: Kind, cycles: tuple[float, ...]) -> Design:
    if kind == "date":
        values = (column.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    else:
        values = column.to_numpy(np.float64, na_value=np.nan)
    angles = 2 * np.pi * (values[:, None] % cycles) / cycles
    # Rounded, or sin(0) and sin(pi) would differ, and scaling would blow the difference up.
    return np.column_stack([values, np.sin(angles).round(9), np.cos(angles).round(9)])
