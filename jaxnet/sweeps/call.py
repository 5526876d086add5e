"""Training many networks at once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import PyTree

from jaxnet.checks import check_name
from jaxnet.engine.machine import Devices
from jaxnet.engine.measures import SCORES, Metric, solved
from jaxnet.engine.programs import BACKENDS
from jaxnet.storage.atomic import PathLike
from jaxnet.sweeps.grid import TAKEN, Grid, expand
from jaxnet.sweeps.plan import (
    NamedData,
    Plan,
    as_datasets,
    as_record_at,
    as_seeds,
    as_tests,
    folds_for,
)
from jaxnet.sweeps.running import SweepInterrupted as SweepInterrupted
from jaxnet.sweeps.running import run_plan
from jaxnet.training.data.task import tasks_among
from jaxnet.training.knobs import check_read
from jaxnet.training.optimizers import check_range
from jaxnet.training.preparation import check_recipe
from jaxnet.training.recipe import MLP_FIELDS, Recipe
from jaxnet.training.skeleton import NamedArrays

if TYPE_CHECKING:
    from jaxnet.sweeps.results.result import SweepResult


def sweep(
    recipe: Recipe,
    data: NamedData,
    seeds: int | Iterable[int] = 100,
    grid: Grid | Sequence[Grid] | None = None,
    *,
    test: NamedData | None = None,
    folds: int | Iterable[Any] | None = None,
    start: PyTree = None,
    mask: PyTree = None,
    until: str | Callable[..., Any] | None = None,
    keep_best: bool = False,
    keep_nets: bool = True,
    record: Mapping[str, Metric] | None = None,
    record_at: Iterable[int] | None = None,
    tolerance: float | None = None,
    backend: str = "auto",
    devices: Devices = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> "SweepResult":
    """Train a network for every setting, dataset, fold and seed.

    Seed s is `train(setting, data, jax.random.key(s))`, up to rounding, whatever else is in the
    sweep. Ctrl-C raises `SweepInterrupted`, whose `result` has the finished runs.

    Args:
        recipe: The setting that the grid varies.
        data: A dataset or a task, or a mapping from names to those.
        seeds: A count, or the seeds themselves.
        grid: Recipe fields and knobs to lists of values, which are crossed; or a list of grids.
        test: Held-out rows: one dataset or task, or a mapping with the names of `data`.
        folds: A count of folds, or pairs of (training, held-out) row indices.
        start: One network that all runs start from, or a stack with one for each seed.
        mask: Shaped like a network, or a stack. Weights under a 0 are zero throughout.
        until: "solved", or a function from a run's scores by name to a bool. A run is reported at
            the first recorded epoch where it holds.
        keep_best: Keep each run's network from its recorded epoch of least held-out loss.
        keep_nets: Whether the result holds the networks.
        record: More curves, as names to functions of one network. A scalar is a column too.
        record_at: The epochs at which curves are taken. By default at most 25.
        tolerance: How near its target every output must be for a run to count as solved.
            By default 0.4 for classes; other targets have no `solved` without it.
        backend: "kernel" for jaxnet's compiler, "xla" for `jit(vmap(...))`, or "auto" for whichever
            suits each shape of network.
        devices: "cpu", "gpu", a count or a list of JAX devices. By default all local ones.
        checkpoint: A folder to save progress in, and to go on from if it holds some.
        progress: Whether to show a bar, if standard error is a terminal.
    """
    check_recipe(recipe)
    check_name("backend", backend, BACKENDS)
    if not isinstance(record or {}, Mapping):
        raise TypeError("record must map names to functions of a network, as in {'name': f}")
    if not (until is None or callable(until) or until == "solved"):
        raise ValueError(f"until is 'solved' or a function of a run's scores, not {until!r}")
    fields, settings = expand(recipe, grid)
    names, datasets = as_datasets(data)
    plan = Plan(
        fields=fields,
        settings=settings,
        names=names,
        datasets=datasets,
        tests=as_tests(test, names, datasets),
        folds=folds_for(folds, datasets),
        seeds=as_seeds(seeds),
        start=_on_host(start) if all(setting.model for setting in settings) else start,
        mask=_on_host(mask),
        tolerance=None if tolerance is None else float(tolerance),
        keep_best=bool(keep_best),
        keep_nets=bool(keep_nets),
        record=dict(record or {}),
        record_at=as_record_at(record_at, max(setting.epochs for setting in settings)),
        until=solved if isinstance(until, str) else until,
    )
    _check_options(plan)
    _check_knobs(plan)
    return run_plan(plan, backend, devices, checkpoint, progress)


def _on_host(tree: PyTree) -> NamedArrays | None:
    if tree is None:
        return None
    return NamedArrays({path: np.array(array) for path, array in NamedArrays.of(tree).items()})


def _check_knobs(plan: Plan) -> None:
    knobs = plan.settings[0].knobs
    for name in knobs:
        if name in TAKEN or name in plan.record:
            owner = "a record" if name in plan.record else "a column of the result"
            raise ValueError(f"the knob {name!r} would shadow {owner}: give it another name")
    functions = [f for kind in np.unique(plan.kinds) for f in plan.settings[kind].functions]
    functions += [
        f for t in tasks_among((*plan.datasets, *(plan.tests or ()))) for f in t.functions
    ]
    check_read(knobs, [*functions, *plan.record.values(), *filter(None, [plan.until])])


def _check_options(plan: Plan) -> None:
    for setting in {setting.dtype: setting for setting in plan.settings}.values():
        check_recipe(setting)
    if plan.tests and plan.folds:
        raise ValueError("give test or folds, not both: each says which rows are held out")
    if plan.keep_best and not plan.holds_out:
        raise ValueError("keep_best needs held-out rows to choose by: give test or folds")
    if not plan.recorded_epochs(min(setting.epochs for setting in plan.settings)):
        for name in (name for name in ("keep_best", "until") if getattr(plan, name)):
            raise ValueError(
                f"{name} chooses among recorded epochs, and record_at leaves a run none"
            )
    if plan.start is not None and (fixed := [f for f in plan.fields if f in MLP_FIELDS]):
        raise ValueError(f"start fixes the network, so a grid over {fixed[0]} would change nothing")
    if plan.tolerance is not None:
        check_range(tolerance=plan.tolerance)
    for name, metric in plan.record.items():
        if name in (*SCORES, "worst_error"):
            raise ValueError(f"record can't use the name {name!r}, which is jaxnet's own")
        if not isinstance(name, str) or not callable(metric):
            raise TypeError(f"record must map names to functions of a network, unlike {name!r}")
