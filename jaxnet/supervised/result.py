"""The result of a recipe's sweep."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxnet.experiment.skeleton import on_device
from jaxnet.experiment.tracing import traces_of
from jaxnet.network.mlp import MLP
from jaxnet.stats.failures import Failures
from jaxnet.stats.intervals import Interval
from jaxnet.stats.metrics import DIVERGED, SOLVED, SOLVED_AT, STOPPED_AT, Metric
from jaxnet.stats.runs import RunRows
from jaxnet.storage.archive import Archive, Arrays
from jaxnet.supervised import guessing, single_runs
from jaxnet.supervised.codec import Decoder, encode_extras
from jaxnet.supervised.held_out import HELD_OUT
from jaxnet.supervised.plan import MEASURED, RecipePlan
from jaxnet.supervised.repeats import repeats
from jaxnet.supervised.scores import SCORES
from jaxnet.supervised.versions import NETWORK, ROWS, check_unchanged, warn_of_changes
from jaxnet.sweeps.functions import Functions
from jaxnet.sweeps.plan import Encoded
from jaxnet.sweeps.result import SomeRows, SweepResult, as_bools, is_one_row
from jaxnet.training.architecture import Architecture, to_user_tree
from jaxnet.training.data.dataset import Dataset
from jaxnet.training.data.randomness import bits_of
from jaxnet.training.data.task import Task, tasks_among
from jaxnet.training.recipe import MLP_FIELDS, Recipe
from jaxnet.training.train import Run

_METRICS = [
    SOLVED,
    *(Metric(name, *((1, "share") if "accuracy" in name else (-1, "error"))) for name in SCORES),
    Metric("grad_norm", -1),
    *(SOLVED_AT, STOPPED_AT, DIVERGED),
]


class RecipeResult(SweepResult):
    """The runs of a recipe, with their networks.

    Attributes:
        records: The columns of `runs` that hold scalar records.
    """

    plan: RecipePlan
    kind: ClassVar[str] = "sweep"
    unit, minor_curves = "epoch", ("accuracy",)

    @property
    def epochs(self) -> Int[np.ndarray, " epochs"]:
        """The recorded epochs. Epoch e is after e passes over the data; 0 is the start."""
        return self.steps

    def net(self, rows: SomeRows) -> PyTree:
        """The network of a row, or a stack of those of several rows, for `jax.vmap`."""
        return self._networks(rows, self._kept)

    def state(self, rows: SomeRows) -> PyTree:
        return self.net(rows)

    def start(self, rows: SomeRows) -> PyTree:
        """As `net`, but the networks that the runs began with."""
        return self._networks(
            rows, lambda r: single_runs.first_parameters(self.plan, self.numbers(r))
        )

    def outputs(self, row: int, x: Any, net: PyTree = None) -> Float[Array, "rows outputs"]:
        """What a row's network, or another of its kind, gives for rows of inputs."""
        version = check_unchanged(self.plan, *self._place(row), NETWORK)
        net = self.net(row) if net is None else net
        return single_runs.outputs_of(self.recipe(row), self.architecture(row), version, net, x)

    def recipe(self, row: int) -> Recipe:
        """The setting of a row."""
        return self.plan.as_trained(self.plan.settings[self._place(row)[0]])

    def architecture(self, row: int) -> Architecture:
        """The layer sizes and activations of a row's network."""
        return self.plan.architecture(*self._place(row))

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
        with traces_of(check_unchanged(self.plan, *self._place(row), ROWS)):
            return data.setup_of(self.recipe(row).knobs, bits_of(jax.random.key(seed)))

    def replay(self, row: int) -> Run:
        """Train a row's run again as `train` would, which gives its loss at every epoch.

        It ends where the run did, even if the sweep kept an earlier network with `keep_best`.
        """
        stopped_at = self.runs["stopped_at"].iloc[self._rows(row)[0]] if self.plan.until else np.nan
        epochs = self.recipe(row).epochs if np.isnan(stopped_at) else int(stopped_at)
        return single_runs.replay(self.plan, self.numbers(row), epochs)

    def _measured(self, columns: Arrays) -> tuple[dict[str, Any], list[Metric]]:
        measured: dict[str, Any] = {name: columns[name] for name in MEASURED if name in columns}
        measured["solved"] = as_bools(measured["solved"])
        # A diverged run has no value of a record.
        records = {
            self.plan.column_of_record(name): np.where(columns["diverged"], np.nan, values)
            for name in self.plan.record
            if (values := columns.get(f"record/{name}")) is not None
        }
        self.records, self._columns_saved = list(records), columns
        return measured | records, [*_METRICS, *map(Metric, records)]

    @functools.cached_property
    def is_repeat(self) -> Bool[np.ndarray, " runs"]:
        losses = [self.runs[name].to_numpy() for name in ("loss", "test_loss") if name in self.runs]
        return repeats(self.plan, self._numbers, [*losses, self.curves["loss"]])

    @property
    def leading_metrics(self) -> list[str]:
        return [name for name in super().leading_metrics if name != "grad_norm"]

    def metric(self, name: str | None = None, rows: Any = np.s_[:]) -> Metric:
        """A loss has no direction among settings that define it differently."""
        if name in ("solved", "solved_at") and self.runs["solved"].iloc[rows].isna().any():
            raise ValueError(
                f"{name} is missing, as the targets aren't classes: sweep with tolerance="
            )
        metric = super().metric(name, rows)
        return metric._replace(direction=0) if self._losses_differ(metric, rows) else metric

    def default_metric(self, rows: Any) -> Metric:
        """The held-out score if there is one; else whether a run solved the task; else its fit."""
        if self.directions:
            return super().default_metric(rows)
        choices = ("test_accuracy", "test_loss", "solved", "accuracy", "loss")
        known = [
            name
            for name in choices
            if name in self.runs and self.runs[name].iloc[rows].notna().all()
        ]
        # On noisy data nothing is ever solved, and that would make every setting look the same.
        return self.metrics[
            next(name for name in known if name != "solved" or self.solved[rows].any())
        ]

    def _losses_differ(self, metric: Metric, rows: Any) -> bool:
        if metric.name not in ("loss", "test_loss", "grad_norm") or {
            "loss",
            *self.plan.loss_knobs,
        }.isdisjoint(self.plan.fields):
            return False
        settings = (self.plan.settings[each] for each in np.unique(self.settings[rows]))
        return len({(s.loss, *map(s.value_of, self.plan.loss_knobs)) for s in settings}) > 1

    def tie_breaker(self) -> Float[np.ndarray, " runs"]:
        return self.runs["test_loss" if self.plan.holds_out else "loss"].to_numpy()

    def span_of_failing(self, metric: Metric, rows: RunRows) -> float:
        """How much worse a stuck run would score than solved ones: about half way to guessing."""
        solved = rows[self.solved[rows]]
        if not len(solved) or metric.name not in SCORES:
            return 0
        return 0.25 if metric.is_share else float(np.nan_to_num(self.guessing(solved[:1])[0])) / 2

    def caveats(self, metric: Metric, rows: Any) -> list[str]:
        said = []
        if self._losses_differ(metric, rows):
            said.append(
                f"These settings have different losses, so a lower {metric.name} isn't a better "
                "one: record an error that they all share."
            )
        if (
            metric.name in HELD_OUT
            and self.plan.keep_best
            and f"halves/{metric.name}" not in self._columns_saved
        ):
            said.append(
                "In this older file, the rows that chose each run's epoch flatter its score."
            )
        if self.plan.has_folds and not tasks_among(self.plan.datasets):
            said.append("Settings are compared over seeds, on these folds of this data.")
        return said

    def halves(self, metric: Metric) -> Float[np.ndarray, "runs 2 2"] | None:
        is_shared = not tasks_among(self.plan.tests or self.plan.datasets)
        return self._columns_saved.get(f"halves/{metric.name}") if is_shared else None

    def sampling_error(self, metric: Metric, rows: RunRows) -> float:
        if metric.name not in HELD_OUT or tasks_among(
            held_out := self.plan.tests or self.plan.datasets
        ):
            return 0
        variances, sound = [], rows[~self.failed[rows]]
        for dataset in np.unique(self.datasets[sound]):
            own, count = sound[self.datasets[sound] == dataset], len(held_out[dataset])
            if self.plan.folds:
                count = len(np.unique(np.concatenate([f.test for f in self.plan.folds[dataset]])))
            mean = self.values(metric)[own].mean()
            # Two more rows of each outcome keep a perfect accuracy from looking certain.
            share = (mean * count + 2) / (count + 4)
            squares = self._columns_saved.get("square_test_loss", np.zeros(len(self)))[own]
            spread = (
                share * (1 - share) if metric.is_share else np.nan_to_num(squares).mean() - mean**2
            )
            variances.append(max(spread, 0) / count)
        return math.sqrt(sum(variances)) / max(len(variances), 1)

    def learnt_nothing(self, metric: Metric, rows: RunRows, score: Interval) -> str:
        return guessing.learnt_nothing(self, metric, rows, score)

    def failures(self, trials: bool) -> Failures:
        if self.solved.all():
            return super().failures(trials)
        # Only now, so that a first sweep in which all goes well is answered sooner.
        from jaxnet.supervised.diagnosis.usual_failure import usual_failure

        return usual_failure(self, trials)

    @property
    def main_curve(self) -> str:
        return "loss"

    def curve(
        self, name: str, rows: RunRows
    ) -> tuple[Int[np.ndarray, " epochs"], Float[np.ndarray, "rows epochs elements"]]:
        """A curve of some runs, with NaN from where each diverged."""
        (epochs, values), (_, losses) = (
            SweepResult.curve(self, each, rows) for each in (name, "loss")
        )
        return epochs, np.where(np.isfinite(losses), values, np.nan)

    @property
    def can_be_solved(self) -> bool:
        """Whether `solved` means anything: for noisy classes, only with the user's tolerance."""
        return bool(self.solved.any()) or self.plan.tolerance is not None

    def guessing(self, rows: RunRows) -> Float[np.ndarray, " rows"]:
        return guessing.guessing_levels(self, rows)

    def more_for_report(self) -> dict[str, Iterator[Any]]:
        from jaxnet.supervised import report

        return {"Pictures": report.boundaries(self), "How the runs ended": report.causes(self)}

    def _saved_parts(self) -> dict[str, Encoded]:
        return super()._saved_parts() | encode_extras(self.plan)

    @classmethod
    def from_archive(cls, archive: Archive, functions: Functions) -> "RecipeResult":
        plan = Decoder(functions).plan(archive.metadata, archive.arrays)
        if functions:
            warn_of_changes(plan)
        return cls._from_archive(plan, archive)

    def _networks(self, rows: SomeRows, parameters_of: Callable[[RunRows], np.ndarray]) -> PyTree:
        picked = self._rows(rows)
        places = np.unique(
            [self.plan.kinds[self.settings[picked]], self.datasets[picked]], axis=1
        ).T
        kinds = {
            (self.plan.architecture(s, d).skeleton, self.plan.settings[s].dtype) for s, d in places
        }
        if len(kinds) != 1:
            raise ValueError(
                f"a stack needs networks of one shape and activation, and these rows have "
                f"{len(kinds)} kinds; choose rows with where(), such as where(hidden=(8,))"
            )
        ((skeleton, dtype),) = kinds
        flat = parameters_of(picked).astype(dtype, copy=False)
        flat = flat.reshape((-1,) if is_one_row(rows) else (len(picked), -1))
        return to_user_tree(self.plan.architecture(*places[0]), on_device(skeleton.unflatten(flat)))

    def _settings_with(self, field: str, value: Any) -> Bool[np.ndarray, " settings"]:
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

    def _place(self, row: int) -> tuple[int, int]:
        """A row's setting and dataset."""
        picked = self._rows(row)
        return int(self.settings[picked].item()), int(self.datasets[picked].item())


def check_is_of_recipe(result: object, needs: str) -> None:
    if not isinstance(result, RecipeResult):
        raise TypeError(f"{needs} the networks of a Recipe's sweep, which this result doesn't have")
