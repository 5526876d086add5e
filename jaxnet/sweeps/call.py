"""Training many networks at once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax

from jaxnet.checks import check_name
from jaxnet.engine import hosts
from jaxnet.engine.checkpoint import Checkpoint
from jaxnet.engine.machine import Devices, describe_environment, survey
from jaxnet.engine.outcomes import Outcomes
from jaxnet.engine.programs import BACKENDS
from jaxnet.engine.queue import Queue
from jaxnet.engine.runner import Runner
from jaxnet.engine.stages import SCORES, Metric
from jaxnet.network.mlp import MLP
from jaxnet.storage.atomic import PathLike
from jaxnet.sweeps.fingerprint import fingerprint
from jaxnet.sweeps.grid import Grid, expand
from jaxnet.sweeps.grouping import build_groups
from jaxnet.sweeps.memory import allocate, check_memory
from jaxnet.sweeps.plan import (
    Data,
    Plan,
    as_datasets,
    as_record_at,
    as_seeds,
    as_tests,
    folds_for,
)
from jaxnet.sweeps.result import SweepResult
from jaxnet.training.optimizers import check_range
from jaxnet.training.preparation import check_recipe
from jaxnet.training.recipe import Recipe

_SET_BY_START = ("hidden", "activation", "output", "initializer", "init_scale")


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep. `result` holds the runs that had finished."""

    def __init__(self, result: SweepResult) -> None:
        super().__init__(
            f"stopped after {len(result):,} of {result.plan.size:,} runs. They are in this "
            "exception's .result: at a prompt, sys.last_value.result"
        )
        self.result = result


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
    return _run(plan, backend, devices, checkpoint, progress)


def _check_options(plan: Plan) -> None:
    for setting in {setting.dtype: setting for setting in plan.settings}.values():
        check_recipe(setting, None)
    if plan.tests and plan.folds:
        raise ValueError("give test or folds, not both: each says which rows are held out")
    if plan.keep_best and not plan.holds_out:
        raise ValueError("keep_best needs held-out rows to choose by: give test or folds")
    if plan.keep_best and not plan.recorded_epochs(min(s.epochs for s in plan.settings)):
        raise ValueError("keep_best chooses among recorded epochs, and record_at leaves a run none")
    if plan.start is not None and (fixed := [f for f in plan.fields if f in _SET_BY_START]):
        raise ValueError(f"start fixes the network, so a grid over {fixed[0]} would change nothing")
    if plan.tolerance is not None:
        check_range(tolerance=plan.tolerance)
    for name, metric in plan.record.items():
        if name in (*SCORES, "worst_error"):
            raise ValueError(f"record can't use the name {name!r}, which is jaxnet's own")
        if not isinstance(name, str) or not callable(metric):
            raise TypeError(f"record must map names to functions of a network, unlike {name!r}")


def _run(
    plan: Plan, backend: str, devices: Devices, folder: PathLike | None, progress: bool
) -> SweepResult:
    machine, groups = survey(devices), build_groups(plan)
    check_memory(plan, groups, curves=1)
    queue, outcomes = Queue(machine), None

    def result_of(outcomes: Outcomes) -> SweepResult:
        backends = {"backend": ", ".join(sorted(queue.backends))}
        return SweepResult(plan, outcomes, describe_environment(machine) | backends)

    try:
        # A checkpoint may leave nothing to compile.
        queue.prepare(groups, backend, compile_now=folder is None)
        outcomes = allocate(plan, groups, queue.curves)
        distributed = jax.process_count() > 1
        identity = fingerprint(plan, groups) if distributed or folder is not None else {}
        if distributed:
            hosts.check_agreement(identity)
        checkpoint = None if folder is None else Checkpoint(folder, identity, outcomes)
        total = sum(len(hosts.share_of(group.size, index)) for index, group in enumerate(groups))
        Runner(queue, outcomes, checkpoint).run(total, progress)
        if distributed:
            hosts.exchange(groups, outcomes)
        return result_of(outcomes)
    except KeyboardInterrupt:
        if outcomes is None:
            raise
        raise SweepInterrupted(result_of(outcomes)) from None
    finally:
        queue.close()
