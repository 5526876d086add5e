"""`sweep`: the one call for experiments, bare functions and recipes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

from jaxtyping import PyTree

from jaxnet.checks import type_name
from jaxnet.engine.machine import Devices
from jaxnet.experiment.experiment import BareFunction, Experiment
from jaxnet.stats.metrics import Directions, as_directions
from jaxnet.storage.atomic import PathLike
from jaxnet.supervised.call import NamedData, plan_recipe
from jaxnet.supervised.scores import Record
from jaxnet.sweeps.experiments.call import plan_experiment
from jaxnet.sweeps.grid import Expanded, Grid, expand
from jaxnet.sweeps.options import as_record_at, as_seeds, as_until
from jaxnet.sweeps.plan import Plan
from jaxnet.sweeps.running import run_plan
from jaxnet.training.recipe import Recipe

if TYPE_CHECKING:
    from jaxnet.supervised.result import RecipeResult
    from jaxnet.sweeps.result import SweepResult

# For each option that only a recipe can use, what an experiment does instead.
_INSTEAD = {
    "test": "put the held-out rows in data, and score them in measure",
    "folds": "make the fold's number a knob, and give it a grid",
    "mask": "put the mask in the state or in data, and apply it in step",
    "record": "give those numbers from measure",
    "tolerance": "give a bool called solved from measure",
}


@overload
def sweep(recipe: Recipe, *arguments: Any, **options: Any) -> "RecipeResult": ...
@overload
def sweep(
    recipe: Experiment | Callable[..., Any], *arguments: Any, **options: Any
) -> "SweepResult": ...
def sweep(
    recipe: Recipe | Experiment | Callable[..., Any],
    data: Any = None,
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
    record: Mapping[str, Record] | None = None,
    record_at: Iterable[int] | None = None,
    tolerance: float | None = None,
    backend: str = "auto",
    devices: Devices = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
    **directions: Unpack[Directions],
) -> "SweepResult":
    """Do a run for every setting, dataset, fold and seed, and give their `SweepResult`.

    Seed s is the run that `jax.random.key(s)` gives, up to rounding, whatever else is in the sweep.
    Ctrl-C raises `SweepInterrupted`, whose `result` has the finished runs. Only a recipe takes
    `test`, `folds`, `mask`, `record` and `tolerance`.

    Args:
        recipe: What the grid varies: a `Recipe`, an `Experiment`, or any function of a key.
        data: For a recipe, a dataset or a task, or a mapping from names to those. Otherwise any
            pytree, which all runs share.
        seeds: A count, or the seeds themselves.
        grid: Fields and knobs to lists of values, which are crossed; or a list of grids.
        test: Held-out rows: one dataset or task, or a mapping with the names of `data`.
        folds: A count of folds, or pairs of (training, held-out) row indices.
        start: One network or state that all runs start from, or a stack with one for each seed.
        mask: Shaped like a network, or a stack. Weights under a 0 are zero throughout.
        until: "solved", or a function from a run's scores by name to a bool. A run is reported at
            the first record where it holds.
        keep_best: Report each run at its best record: by the first metric of `minimize` or
            `maximize`, or else by a recipe's held-out loss.
        keep_nets: Whether the result holds the networks or states.
        record: More curves, as names to functions of one network. A scalar is a column too.
        record_at: The epochs or steps at which curves are taken. By default at most 25.
        tolerance: How near its target every output must be for a run to count as solved.
            By default 0.4 for classes; other targets have no `solved` without it.
        backend: "kernel" for jaxnet's compiler, "xla" for JAX's own, or "auto" for whichever
            suits each kind of setting.
        devices: "cpu", "gpu", a count or a list of JAX devices. By default all local ones.
        checkpoint: A folder to save progress in, and to go on from if it holds some.
        progress: Whether to show a bar, in a terminal or a notebook.
        minimize, maximize: The name of a metric of which less, or more, is better, or a list. The
            first that is named is the default metric.

    >>> import jax
    >>> def toss(key, bias=0.5):
    ...     return {"heads": jax.random.uniform(key) < bias}
    >>> sweep(toss, seeds=100, grid={"bias": [0.0, 1.0]}).summary()["heads_rate"].tolist()
    [0.0, 1.0]
    """
    base = as_setting(recipe)
    own = {"test": test, "folds": folds, "mask": mask, "record": record, "tolerance": tolerance}
    keeping = {"keep_best": keep_best, "keep_nets": keep_nets, "record_at": record_at}
    options: dict[str, Any] = {"start": start, "until": until, **own, **keeping, **directions}
    plan = plan_sweep(base, data, seeds, expand(base, grid), **options)
    return run_plan(plan, backend, devices, checkpoint, progress)


def as_setting(recipe: object) -> Any:
    """A recipe or an experiment as it is, or a bare function wrapped as an experiment."""
    if isinstance(recipe, Recipe | Experiment):
        return recipe
    if not callable(recipe):
        raise TypeError(
            "expected a jaxnet.Recipe, an Experiment or a function of a key, not "
            f"{type_name(recipe)}"
        )
    return BareFunction.of(recipe)


def plan_sweep(
    base: Any, data: Any, seeds: int | Iterable[int], grid: Expanded[Any], **options: Any
) -> Plan[Any]:
    """Check a call of `sweep`. `options` are its keywords, less those of where and how to run."""
    own = {name: options.pop(name, None) for name in _INSTEAD}
    start = options.pop("start", None)
    common = {
        **grid._asdict(),
        "seeds": as_seeds(seeds),
        "until": as_until(options.pop("until", None)),
        "keep_best": bool(options.pop("keep_best", False)),
        "keep_nets": bool(options.pop("keep_nets", True)),
        "record_at": as_record_at(options.pop("record_at", None)),
        "directions": as_directions(options),
    }
    if isinstance(base, Recipe):
        return plan_recipe(common, data, start, **own)
    for name in (name for name, value in own.items() if value is not None):
        instead = _INSTEAD[name]
        if isinstance(base, BareFunction):
            instead = instead.replace("measure", "your function").replace("step", "your function")
        raise ValueError(f"only a Recipe can use {name}. Instead, {instead}")
    return plan_experiment(common, data, start)
