"""What a sweep returns."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxnet.checks import check_name
from jaxnet.engine.measures import SCORES
from jaxnet.engine.outcomes import Outcomes
from jaxnet.network.mlp import MLP
from jaxnet.storage.archive import Archive, nest, unnest
from jaxnet.sweeps import single_runs
from jaxnet.sweeps.codec import Decoder, encode_architectures, encode_plan
from jaxnet.sweeps.functions import Functions
from jaxnet.sweeps.grid import as_written, column_of, keys_of
from jaxnet.sweeps.plan import Plan
from jaxnet.sweeps.results.columns import label_columns, measured_columns, record_columns
from jaxnet.sweeps.results.repeats import repeats
from jaxnet.sweeps.results.summary import summarize
from jaxnet.training.architecture import Architecture
from jaxnet.training.data.dataset import Dataset
from jaxnet.training.data.randomness import salt_of
from jaxnet.training.data.task import Task
from jaxnet.training.recipe import MLP_FIELDS, Recipe
from jaxnet.training.train import Run

SomeRows: TypeAlias = int | np.integer | Sequence[int] | np.ndarray | pd.Index | pd.DataFrame


class SweepResult:
    """The runs of a sweep.

    Attributes:
        runs: A pandas DataFrame with a row per run. You may add columns to it.
        curves: Names to arrays of shape (runs, recorded epochs), in the order of `runs`.
        epochs: The recorded epochs. Epoch e is after e passes over the data; 0 is the start.
        records: The columns of `runs` that hold scalar records.
        environment: The versions, devices and back ends that made the result.
    """

    def __init__(
        self, plan: Plan, outcomes: Outcomes, environment: dict[str, str], epochs: Any = None
    ) -> None:
        self.plan, self.environment, self._outcomes = plan, environment, outcomes
        self.epochs = plan.epochs if epochs is None else epochs
        # The plan's number for each row. They differ only if the sweep was interrupted.
        self._numbers = np.flatnonzero(outcomes.done)
        finished = slice(None) if len(self._numbers) == plan.size else self._numbers
        columns = {name: values[finished] for name, values in outcomes.columns.items()}
        self.curves = unnest("curve", columns)
        recorded = record_columns(plan, self._numbers, columns, self.epochs)
        self.records = list(recorded)
        labels = label_columns(plan, self._numbers)
        self._keep(pd.DataFrame(labels | measured_columns(columns) | recorded))

    @property
    def runs(self) -> pd.DataFrame:
        """Row i is the run that `curves`, `net` and the rest call i, so the rows never move."""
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
                "networks share: sort a copy, as in best = result.runs.sort_values('loss')"
            )
        self._keep(table)

    def _keep(self, table: pd.DataFrame) -> None:
        # Whatever sorts or drops rows in place gives the table another index.
        self._table, self._index, self._columns = table, table.index, table.columns
        self._unmoved = table.copy(deep=False)

    @property
    def keys(self) -> list[str]:
        """The columns that tell the lines of `summary()` apart."""
        return [*map(column_of, self.plan.fields), *(["data"] if self.plan.names else [])]

    @property
    def label_columns(self) -> list[str]:
        """The columns that tell runs apart."""
        return [*self.keys, *(["fold"] if self.plan.folds else []), "seed"]

    @functools.cached_property
    def lines(self) -> Int[np.ndarray, " runs"]:
        """For each run, a number that it shares with those of the same setting and dataset."""
        _, _, folds, seeds = self.plan.shape
        return np.asarray(self._numbers // (folds * seeds))

    @property
    def settings(self) -> Int[np.ndarray, " runs"]:
        """For each run, its setting's place in `plan.settings`."""
        return np.asarray(self.lines // self.plan.shape[1])

    @functools.cached_property
    def is_repeat(self) -> Bool[np.ndarray, " runs"]:
        """For each run, whether every seed gives the same one: they are then a single trial."""
        losses = [self.runs[name] for name in ("loss", "test_loss") if name in self.runs]
        return repeats(self.plan, self._numbers, np.column_stack([*losses, self.curves["loss"]]))

    def summary(self) -> pd.DataFrame:
        """A row per setting and dataset: the solved rate, and each metric's median and quartiles.

        The 95% interval and the quartiles are over seeds, each averaged over its folds. Where
        the seeds can't differ, they count as one of the `trials`.
        """
        folds = self.plan.shape[2]
        return summarize(self.runs, self.keys, self.lines, self.is_repeat, folds, self.records)

    def where(self, **values: Any) -> Int[np.ndarray, " rows"]:
        """The rows whose fields, knobs, `data`, `fold`, `seed` or `solved` have these values."""
        others = [name for name in ("data", "fold", "seed", "solved") if name in self.runs]
        chosen, fields = np.ones(len(self.runs), bool), keys_of(self.plan.settings[0])
        for name, value in values.items():
            name = "loss" if name == column_of("loss") else name
            check_name("field", name, (*fields, *others))
            if name != "hidden" and isinstance(value, list | set | range | np.ndarray):
                raise TypeError(f"where takes one value of {name}; for several, filter runs")
            if name in fields:
                chosen &= self._settings_with(name, value)[self.settings]
            else:
                chosen &= self.runs[name].isin([value]).to_numpy(bool)
        return np.flatnonzero(chosen)

    def net(self, rows: SomeRows) -> PyTree:
        """The network of a row, or a stack of those of several rows, for `jax.vmap`."""
        if not self.plan.keep_nets:
            raise ValueError("this sweep had keep_nets=False; sweep the seeds that you want again")
        return self._networks(rows, self._outcomes.parameters_of)

    def start(self, rows: SomeRows) -> PyTree:
        """As `net`, but the networks that the runs began with."""
        return self._networks(rows, functools.partial(single_runs.first_parameters, self.plan))

    def outputs(self, row: int, x: Any) -> Float[Array, "rows outputs"]:
        """What a row's network gives for rows of inputs, whatever its model."""
        return single_runs.outputs_of(self.recipe(row), self.architecture(row), self.net(row), x)

    def recipe(self, row: int) -> Recipe:
        """The setting of a row."""
        return self.plan.as_trained(self.plan.settings[self._place(row)[0]])

    def architecture(self, row: int) -> Architecture:
        """The layer sizes and activations of a row's network."""
        return self.plan.architecture(*self._place(row)[:2])

    def data(self, row: int, *, test: bool = False) -> Dataset:
        """The rows that a run learnt from, or held out. Of a fresh task, those it was scored on."""
        return next(single_runs.data_of(self.plan, self.numbers(row), test))

    def setup(self, row: int) -> Any:
        """What the `setup` of a run's task drew."""
        data, (seed,) = (
            self.plan.datasets[self._place(row)[1]],
            self.plan.seeds_of(self.numbers(row)),
        )
        if not isinstance(data, Task):
            raise ValueError("only a Task has a setup, and this run had a Dataset")
        return data.setup_of(self.recipe(row).knobs, salt_of(jax.random.key(seed)))

    def replay(self, row: int) -> Run:
        """Train a row's run again as `train` would, which gives its loss at every epoch.

        It ends where the run did, even if the sweep kept an earlier network with `keep_best`.
        """
        stopped_at = self.runs["stopped_at"].iloc[self._rows(row)[0]] if self.plan.until else np.nan
        epochs = self.recipe(row).epochs if np.isnan(stopped_at) else int(stopped_at)
        return single_runs.replay(self.plan, self.numbers(row), epochs)

    def numbers(self, rows: SomeRows) -> Int[np.ndarray, " runs"]:
        """The plan's numbers for these rows."""
        return np.asarray(self._numbers[self._rows(rows)])

    def __len__(self) -> int:
        return len(self.runs)

    def __repr__(self) -> str:
        return f"{self.headline}\n{self.overview().to_string(index=False, max_rows=40)}"

    def _repr_html_(self) -> str:
        return f"<p>{self.headline}</p>{self.overview().to_html(index=False, max_rows=40)}"

    @property
    def headline(self) -> str:
        nouns = ("setting", "dataset", "fold", "seed")
        factors = [
            f"{n:,} {noun}s" for n, noun in zip(self.plan.shape, nouns, strict=True) if n > 1
        ]
        part = "" if len(self) == self.plan.size else f"{len(self):,} of "
        whole = f"{self.plan.size:,} run{'s' * (self.plan.size > 1)}"
        return f"{part}{whole}" + (f": {' x '.join(factors)}" if factors else "")

    def overview(self) -> pd.DataFrame:
        """The heart of `summary()` as text, narrow enough for a terminal."""
        summary = self.summary()
        table = summary[self.keys].map(as_written)
        if (summary["trials"] < summary["runs"] // self.plan.shape[2]).any():
            table["distinct trials"] = summary["trials"].map(str)
        if summary["solved_rate"].notna().any():
            rates = summary[["solved_rate", "solved_low", "solved_high"]].to_numpy()
            table["solved (95% interval)"] = [
                "" if np.isnan(rate) else f"{rate:.1%} ({low:.1%} to {high:.1%})"
                for rate, low, high in rates
            ]
        for metric in (*SCORES, "stopped_at", *self.records):
            if metric in self.runs:
                table[f"median {metric}"] = summary[f"{metric}_median"].map("{:.3g}".format)
        if summary["diverged"].any():
            table["diverged"] = summary["diverged"].map(str)
        return table

    def to_archive(self) -> Archive:
        parts, outcomes = encode_plan(self.plan), self._outcomes
        arrays = {name: getattr(outcomes, name) for name in ("done", "lengths", "parameters")}
        arrays |= {"epochs": self.epochs, **nest("columns", outcomes.columns)}
        for part, (_, part_arrays) in parts.items():
            arrays |= nest(part, part_arrays)
        metadata = {part: described for part, (described, _) in parts.items()}
        metadata |= {"architectures": encode_architectures(self.plan)}
        return Archive("sweep", metadata | {"environment": self.environment}, arrays)

    @classmethod
    def from_archive(cls, archive: Archive, functions: Functions) -> "SweepResult":
        _, metadata, arrays = archive
        columns = unnest("columns", arrays)
        outcomes = Outcomes(arrays["done"], columns, arrays["lengths"], arrays["parameters"])
        plan = Decoder(functions).plan(metadata, arrays)
        return cls(plan, outcomes, metadata["environment"], arrays["epochs"])

    def _networks(self, rows: SomeRows, parameters_of: Callable[[Any], np.ndarray]) -> PyTree:
        picked = self._rows(rows)
        settings, datasets, _, _ = self._locate(picked)
        places = np.unique([self.plan.kinds[settings], datasets], axis=1).T
        kinds = {
            (self.plan.architecture(s, d).skeleton, self.plan.settings[s].dtype) for s, d in places
        }
        if len(kinds) != 1:
            raise ValueError(
                f"a stack needs networks of one shape and activation, and these rows have "
                f"{len(kinds)} kinds; choose rows with where(), such as where(hidden=(8,))"
            )
        ((skeleton, dtype),) = kinds
        flat = parameters_of(self._numbers[picked]).astype(dtype, copy=False)
        flat = flat.reshape((-1,) if _is_one_row(rows) else (len(picked), -1))
        return skeleton.whole(on_device(skeleton.unflatten(flat)))

    def _settings_with(self, field: str, value: Any) -> np.ndarray:
        if field == "hidden":
            value = Recipe(hidden=value).hidden
        plan, wanted = self.plan, self.plan.label(value)
        if field == "activation" and isinstance(plan.start, MLP):
            used = {plan.label(layer.activation) for layer in plan.start.layers[:-1]}
            return np.full(len(plan.settings), used == {wanted})
        return np.array(
            [
                not (setting.model and field in MLP_FIELDS)
                and plan.label(setting.value_of(field)) == wanted
                for setting in map(plan.as_trained, plan.settings)
            ]
        )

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
        """By their labels, as a part of `runs` may have been numbered again."""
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

    def _locate(self, rows: Any) -> tuple[Int[np.ndarray, " rows"], ...]:
        return np.unravel_index(self._numbers[rows], self.plan.shape)

    def _place(self, row: int) -> tuple[int, int, int]:
        """A row's setting, dataset and fold."""
        setting, data, fold, _ = (int(index.item()) for index in self._locate(self._rows(row)))
        return setting, data, fold


def _is_line(rows: Any) -> bool:
    """Whether this is one row of a table, such as `runs.iloc[0]`."""
    return isinstance(rows, pd.Series) and "seed" in rows.index


def _is_one_row(rows: Any) -> bool:
    return _is_line(rows) or not np.ndim(rows)


def on_device(net: PyTree) -> PyTree:
    """With JAX's arrays, unless that would round float64 away."""
    fits = all(a.dtype == jax.dtypes.canonicalize_dtype(a.dtype) for a in jax.tree.leaves(net))
    return jax.device_put(net) if fits else net
