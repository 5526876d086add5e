"""Training many networks at once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxnet.checks import check_name
from jaxnet.engine.machine import Devices
from jaxnet.engine.programs import BACKENDS
from jaxnet.engine.stages import SCORES, Metric
from jaxnet.network.mlp import MLP
from jaxnet.storage.atomic import PathLike
from jaxnet.sweeps.grid import Grid, expand
from jaxnet.sweeps.plan import (
    SET_BY_START,
    Data,
    Plan,
    as_datasets,
    as_record_at,
    as_seeds,
    as_tests,
    folds_for,
)
from jaxnet.sweeps.result import SweepResult
from jaxnet.sweeps.running import SweepInterrupted as SweepInterrupted
from jaxnet.sweeps.running import run_plan
from jaxnet.training.optimizers import check_range
from jaxnet.training.preparation import check_recipe
from jaxnet.training.recipe import Recipe


def sweep(
    recipe: Recipe,
    data: Data,
    seeds: int | Iterable[int] = 100,
    grid: Grid | Sequence[Grid] | None = None,
    *,
    test: Data | None = None,
    folds: int | Iterable[Any] | None = None,
    start: MLP | None = None,
    keep_best: bool = False,
    keep_nets: bool = True,
    record: Mapping[str, Metric] | None = None,
    record_at: Iterable[int] | None = None,
    tolerance: float | None = None,
    backend: str = "auto",
    devices: Devices = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> SweepResult:
    """Train a network for every setting, dataset, fold and seed.

    Seed s is `train(setting, data, jax.random.key(s))`, up to rounding, whatever else is in the
    sweep. Ctrl-C raises `SweepInterrupted`, whose `result` has the finished runs.

    Args:
        recipe: The setting that the grid varies.
        data: A dataset, or a mapping from names to datasets.
        seeds: A count, or the seeds themselves.
        grid: Recipe fields to lists of values, which are crossed; or a list of such grids.
        test: Held-out rows: one dataset, or a mapping with the names of `data`.
        folds: A count of folds, or pairs of (training, held-out) row indices.
        start: One network that all runs start from.
        keep_best: Keep each run's network from its recorded epoch of least held-out loss.
        keep_nets: Whether the result holds the networks.
        record: More curves, as names to functions of one network.
        record_at: The epochs at which curves are taken. By default at most 25.
        tolerance: How near its target every output must be for a run to count as solved.
            By default 0.4 for classes; other targets have no `solved` without it.
        backend: "kernel" for jaxnet's compiler, "xla" for `jit(vmap(...))`, or "auto" for whichever
            suits each shape of network.
        devices: "cpu", "gpu", a count or a list of JAX devices. By default all local ones.
        checkpoint: A folder to save progress in, and to go on from if it holds some.
        progress: Whether to show a bar, if standard error is a terminal.
    """
    check_recipe(recipe, start)
    check_name("backend", backend, BACKENDS)
    if not isinstance(record or {}, Mapping):
        raise TypeError("record must map names to functions of a network, as in {'name': f}")
    fields, settings = expand(recipe, grid)
    names, datasets = as_datasets(data)
    plan = Plan(
        fields=fields,
        settings=settings,
        names=names,
        datasets=datasets,
        tests=as_tests(test, names),
        folds=folds_for(folds, datasets),
        seeds=as_seeds(seeds),
        start=start,
        tolerance=None if tolerance is None else float(tolerance),
        keep_best=bool(keep_best),
        keep_nets=bool(keep_nets),
        record=dict(record or {}),
        record_at=as_record_at(record_at, max(setting.epochs for setting in settings)),
    )
    _check_options(plan)
    return run_plan(plan, backend, devices, checkpoint, progress)


def _check_options(plan: Plan) -> None:
    for setting in {setting.dtype: setting for setting in plan.settings}.values():
        check_recipe(setting, None)
    if plan.tests and plan.folds:
        raise ValueError("give test or folds, not both: each says which rows are held out")
    if plan.keep_best and not plan.holds_out:
        raise ValueError("keep_best needs held-out rows to choose by: give test or folds")
    if plan.keep_best and not plan.recorded_epochs(min(s.epochs for s in plan.settings)):
        raise ValueError("keep_best chooses among recorded epochs, and record_at leaves a run none")
    if plan.start is not None and (fixed := [f for f in plan.fields if f in SET_BY_START]):
        raise ValueError(f"start fixes the network, so a grid over {fixed[0]} would change nothing")
    if plan.tolerance is not None:
        check_range(tolerance=plan.tolerance)
    for name, metric in plan.record.items():
        if name in (*SCORES, "worst_error"):
            raise ValueError(f"record can't use the name {name!r}, which is jaxnet's own")
        if not isinstance(name, str) or not callable(metric):
            raise TypeError(f"record must map names to functions of a network, unlike {name!r}")
