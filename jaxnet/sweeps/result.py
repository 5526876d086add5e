"""What a sweep returns."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, PyTree

from jaxnet.checks import check_name
from jaxnet.engine.outcomes import Outcomes
from jaxnet.stats.labels import as_written
from jaxnet.stats.metrics import Metric
from jaxnet.stats.runs import RunRows, Runs
from jaxnet.storage.archive import Archive, Arrays, nest, unnest
from jaxnet.sweeps.added_columns import decode_columns, encode_columns
from jaxnet.sweeps.plan import Encoded, Plan

SomeRows: TypeAlias = int | np.integer | Sequence[int] | np.ndarray | pd.Index | pd.DataFrame


class SweepResult(Runs):
    """The runs of a sweep. That of a recipe also has `net`, `outputs`, `replay` and more.

    Attributes:
        runs: A DataFrame with a row per run. Columns that you add are metrics, and are saved.
        curves: Names to arrays of shape (runs, recorded steps), in the order of `runs`.
        steps: The recorded steps; for a recipe, epochs. At 0 a run hasn't begun.
        environment: The versions, devices and backends that made the result.
    """

    # What it is called in a file.
    kind: ClassVar[str]
    is_crossed = True

    def __init__(
        self, plan: Plan[Any], outcomes: Outcomes, environment: dict[str, str], steps: Any = None
    ) -> None:
        self.plan, self.environment, self._outcomes = plan, environment, outcomes
        self.steps, self.shape = plan.all_recorded if steps is None else steps, plan.shape
        # The plan's number for each row. They differ only if the sweep was interrupted.
        self._numbers = np.flatnonzero(outcomes.done)
        self.settings, self.datasets, self.folds, self.places = np.unravel_index(
            self._numbers, plan.shape
        )
        self.keys = [*map(plan.column_of, plan.fields), *(["data"] if plan.names else [])]
        finished = slice(None) if len(self._numbers) == plan.size else self._numbers
        columns = {name: values[finished] for name, values in outcomes.columns.items()}
        self.curves = unnest("curve", columns)
        measured, metrics = self._measured(columns)
        self._own_metrics, self.directions = {each.name: each for each in metrics}, plan.directions
        self._keep(pd.DataFrame(self._label_values() | measured))
        self._own_columns = list(self._table)
        self._labels = set(self._own_columns) - self._own_metrics.keys() | set(self.label_columns)

    @abstractmethod
    def _measured(self, columns: Arrays) -> tuple[dict[str, Any], list[Metric]]:
        """The table's columns of numbers, and the metrics that describe them."""

    @abstractmethod
    def state(self, rows: SomeRows) -> PyTree:
        """What was kept of a row's run, or a stack of that of several rows, for `jax.vmap`."""

    @property
    def runs(self) -> pd.DataFrame:
        """Row i is the run that `curves`, `state` and the rest call i, so the rows never move."""
        if self._table.index is not self._index:
            moved = self._table
            self._keep(self._unmoved)
            try:
                self.runs = moved
            except ValueError as error:
                warnings.warn(f"{error}. They have been put back", stacklevel=2)
        # Columns may have been added since. Under copy-on-write this copies no numbers.
        if self._table.columns is not self._columns:
            self._keep(self._table)
        return self._table

    @runs.setter
    def runs(self, table: pd.DataFrame) -> None:
        labels, own = self.label_columns, self._unmoved
        if not (isinstance(table, pd.DataFrame) and table.filter(labels).equals(own[labels])):
            raise ValueError(
                "a result's runs must keep their rows and their order, which its curves and "
                "states share: sort a copy, as in best = result.runs.sort_values(metric)"
            )
        self._keep(table)

    def _keep(self, table: pd.DataFrame) -> None:
        # Whatever sorts or drops rows in place gives the table another index.
        self._table, self._index, self._columns = table, table.index, table.columns
        self._unmoved = table.copy(deep=False)

    @property
    def label_columns(self) -> list[str]:
        """The columns that tell runs apart."""
        return [*self.keys, *(["fold"] if self.plan.has_folds else []), "seed"]

    def where(self, **values: Any) -> Int[np.ndarray, " rows"]:
        """The rows whose fields, knobs, `data`, `fold`, `seed` or `solved` have these values."""
        others = [name for name in ("data", "fold", "seed", "solved") if name in self.runs]
        chosen, fields = np.ones(len(self.runs), bool), self.plan.grid_keys
        for name, value in self._as_fields(values).items():
            check_name("field", name, dict.fromkeys((*fields, *others)))
            is_label = name in others and name not in self.plan.fields
            takes_tuples = not is_label and isinstance(self.plan.settings[0].value_of(name), tuple)
            if isinstance(value, list | set | range | np.ndarray):
                if not takes_tuples:
                    raise TypeError(f"where takes one value of {name}; for several, filter runs")
                value = tuple(value)
            if is_label:
                chosen &= self.runs[name].isin([value]).to_numpy(bool)
            else:
                chosen &= self._settings_with(name, value)[self.settings]
        return np.flatnonzero(chosen)

    def numbers(self, rows: SomeRows) -> Int[np.ndarray, " runs"]:
        """The plan's numbers for these rows."""
        return np.asarray(self._numbers[self._rows(rows)])

    def name_of(self, setting: int, picked: Any = None) -> dict[str, Any]:
        plan = self.plan
        chosen = {field: plan.value_of(plan.settings[setting], field) for field in plan.fields}
        return {name: plan.label(v) for name, v in (self._as_fields(picked or {}) | chosen).items()}

    def task_names(self) -> list[str]:
        return [f"data={as_written(name)}" for name in self.plan.names or [""]]

    def column_of(self, field: str) -> str:
        return self.plan.column_of(field)

    def horizon(self, metric: Metric, rows: RunRows) -> int:
        plan = self.plan
        lengths = {plan.length_of(plan.settings[each]) for each in np.unique(self.settings[rows])}
        if len(lengths) > 1 and plan.record_at is None and not plan.chooses_a_record:
            raise ValueError(
                f"runs of different lengths are recorded at different {self.unit}s, which would "
                f"bias {metric.name}: give the sweep one record_at"
            )
        return min(lengths)

    def curve(
        self, name: str, rows: RunRows
    ) -> tuple[Int[np.ndarray, " steps"], Float[np.ndarray, "rows steps elements"]]:
        """For runs of one setting: their own recorded steps, and a curve's values at those."""
        setting = self.plan.settings[self.settings[rows[0]]]
        recorded = np.isin(self.steps, self.plan.recorded(self.plan.length_of(setting)))
        values = self.curves[name][rows].reshape(len(rows), len(recorded), -1)
        return self.steps[recorded], values[:, recorded]

    def to_archive(self) -> Archive:
        parts, outcomes = self._saved_parts(), self._outcomes
        arrays = {name: getattr(outcomes, name) for name in ("done", "lengths", "states")}
        arrays |= {"steps": self.steps, **nest("columns", outcomes.columns)}
        for part, (_, part_arrays) in parts.items():
            arrays |= nest(part, part_arrays)
        metadata = {part: described for part, (described, _) in parts.items()}
        metadata |= {"directions": self.plan.directions, "environment": self.environment}
        added, added_arrays = encode_columns(
            self.runs.drop(columns=self._own_columns, errors="ignore")
        )
        return Archive(self.kind, metadata | {"added": added}, arrays | nest("added", added_arrays))

    def _saved_parts(self) -> dict[str, Encoded]:
        return self.plan.encode()

    @classmethod
    def _from_archive(cls, plan: Plan[Any], archive: Archive) -> Self:
        _, metadata, arrays = archive
        columns = unnest("columns", arrays)
        outcomes = Outcomes(arrays["done"], columns, arrays["lengths"], arrays["states"])
        result = cls(plan, outcomes, metadata["environment"], arrays["steps"])
        for name, column in decode_columns(metadata["added"], unnest("added", arrays)).items():
            result.runs[name] = column
        return result

    def _label_values(self) -> dict[str, Any]:
        plan, labels = self.plan, dict[str, Any]()
        for field in plan.fields:
            values = [plan.value_of(setting, field) for setting in plan.settings]
            if {*map(type, values)} == {float}:
                labels[plan.column_of(field)] = np.array(values)[self.settings]
            else:
                labels[plan.column_of(field)] = _column([*map(plan.label, values)], self.settings)
        if plan.names:
            labels["data"] = _column(plan.names, self.datasets)
        if plan.has_folds:
            labels["fold"] = self.folds
        return labels | {"seed": plan.seeds_of(self._numbers).astype(np.int64)}

    def _as_fields(self, values: dict[str, Any]) -> dict[str, Any]:
        """A field may be named by its column."""
        fields = {self.plan.column_of(field): field for field in self.plan.grid_keys}
        return {fields.get(name, name): value for name, value in values.items()}

    def _settings_with(self, field: str, value: Any) -> Bool[np.ndarray, " settings"]:
        plan, wanted = self.plan, self.plan.label(value)
        return np.array([plan.label(plan.value_of(s, field)) == wanted for s in plan.settings])

    def _kept(self, rows: RunRows) -> np.ndarray:
        if not self.plan.keep_nets:
            raise ValueError("this sweep had keep_nets=False; sweep the seeds that you want again")
        return self._outcomes.states_of(self._numbers[rows])

    def _rows(self, rows: Any) -> Int[np.ndarray, " rows"]:
        if isinstance(rows, pd.Series) and rows.dtype.kind == "b" and len(rows) == len(self):
            rows = rows.index[rows.to_numpy(bool, na_value=False)]
        elif isinstance(rows, pd.DataFrame) or _is_line(rows):
            rows = self._find(pd.DataFrame([rows]) if _is_line(rows) else rows)
        picked = np.atleast_1d(rows)
        if picked.dtype == bool and len(picked) == len(self):
            picked = np.flatnonzero(picked)
        if picked.size == 0:
            raise ValueError("no rows were given; did where() match no run?")
        if picked.dtype.kind not in "iu":
            raise ValueError(f"expected a row of runs, or several, not {rows!r}")
        if picked.min() < -len(self) or picked.max() >= len(self):
            raise IndexError(f"the rows of this result go from 0 to {len(self) - 1}")
        return picked

    def _find(self, part: pd.DataFrame) -> Int[np.ndarray, " rows"]:
        """The rows of a part of `runs`, found by their labels, as its index may have been reset."""
        labels = self.label_columns
        if missing := [name for name in labels if name not in part]:
            raise ValueError(f"to find these rows of runs, keep their column {missing[0]!r}")

        def keys(table: pd.DataFrame) -> list[tuple[Any, ...]]:
            cells = table[labels].astype(object)
            return list(cells.where(cells.notna(), None).itertuples(index=False, name=None))

        row_of = {key: row for row, key in enumerate(keys(self.runs))}
        if unknown := [key for key in keys(part) if key not in row_of]:
            raise ValueError(
                f"this result has no run with {dict(zip(labels, unknown[0], strict=True))}"
            )
        return np.array([row_of[key] for key in keys(part)], int)


def _is_line(rows: Any) -> bool:
    """Whether this is one row of a table, such as `runs.iloc[0]`."""
    return isinstance(rows, pd.Series) and "seed" in rows.index


def is_one_row(rows: Any) -> bool:
    return _is_line(rows) or not np.ndim(rows)


def as_bools(values: Float[np.ndarray, " runs"]) -> Any:
    """A column of bools from 0s and 1s, nullable if some runs have NaN."""
    return pd.array(values, "boolean") if np.isnan(values).any() else values > 0


def _column(values: Sequence[Any], places: Int[np.ndarray, " runs"]) -> "pd.Series[Any]":
    """`values[places]` as a column that keeps None and tuples, which pandas would convert."""
    levels = pd.Series(values, dtype=object if None in values else None)
    return levels.take(places).reset_index(drop=True)
