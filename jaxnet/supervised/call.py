"""From the arguments of a recipe's sweep to its plan."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import PyTree

from jaxnet.experiment.knobs import check_read
from jaxnet.experiment.skeleton import NamedArrays
from jaxnet.supervised.folds import Fold, as_folds, make_folds
from jaxnet.supervised.plan import TAKEN, RecipePlan
from jaxnet.supervised.scores import SCORES, Record
from jaxnet.system.cores import count_cores
from jaxnet.training.data.task import Data, Task, check_data, tasks_among
from jaxnet.training.optimizers import check_range
from jaxnet.training.preparation import check_recipe
from jaxnet.training.recipe import MLP_FIELDS

NamedData: TypeAlias = Data | Mapping[Any, Data]

# A kernel's widest vector, each of whose runs holds its own rows.
_RUNS_PER_CORE = 16


def plan_recipe(
    common: dict[str, Any],
    data: NamedData,
    start: PyTree,
    *,
    test: NamedData | None,
    folds: int | Iterable[Any] | None,
    mask: PyTree,
    record: Mapping[str, Record] | None,
    tolerance: float | None,
) -> RecipePlan:
    """Check the arguments, and make the plan. `common` has the fields of every plan."""
    if not isinstance(record or {}, Mapping):
        raise TypeError("record must map names to functions of a network, as in {'name': f}")
    settings = common["settings"]
    names, datasets = _as_datasets(data)
    tests = _as_tests(test, names, datasets)
    for task in tasks_among((*datasets, *(tests or ()))):
        runs = min(len(settings) * len(common["seeds"]), _RUNS_PER_CORE * count_cores())
        task.check_size(settings[0].knobs, max(runs, 4))
    plan = RecipePlan(
        **common,
        names=names,
        datasets=datasets,
        tests=tests,
        folds=_folds_for(folds, datasets),
        start=_on_host(start) if all(setting.model for setting in settings) else start,
        mask=_on_host(mask),
        tolerance=None if tolerance is None else float(tolerance),
        record=dict(record or {}),
    )
    _check_options(plan)
    _check_knobs(plan)
    return plan


def _as_datasets(data: NamedData) -> tuple[tuple[Hashable, ...] | None, tuple[Data, ...]]:
    """The names, if there are any, and the datasets."""
    if not isinstance(data, Mapping):
        check_data(data)
        return None, (data,)
    if not data:
        raise ValueError("data is an empty mapping")
    for name, dataset in data.items():
        check_data(dataset, f"data[{name!r}]")
    return tuple(data), tuple(data.values())


def _as_tests(
    test: NamedData | None, names: tuple[Hashable, ...] | None, datasets: Sequence[Data]
) -> tuple[Data, ...] | None:
    if test is None:
        return None
    if not isinstance(test, Mapping):
        check_data(test, "test")
        tests = [test] * len(datasets)
    elif names is None or set(test) != set(names):
        odd = next(iter(set(test) ^ set(names or ())), None)
        raise ValueError(f"test must be one Dataset or have data's names; only one has {odd!r}")
    else:
        tests = [test[name] for name in names]
        for name in names:
            check_data(test[name], f"test[{name!r}]")
    pairs = zip(tests, datasets, strict=True)
    return tuple(each.as_test_of(data) if isinstance(each, Task) else each for each, data in pairs)


def _folds_for(
    folds: int | Iterable[Any] | None, datasets: Sequence[Data]
) -> tuple[list[Fold], ...] | None:
    if folds is None:
        return None
    if any(isinstance(data, Task) and data.fresh for data in datasets):
        raise ValueError(
            "a fresh task has no rows to divide into folds, and needs none: it is scored on rows "
            "that no step sees"
        )
    if isinstance(folds, Iterable):
        return (as_folds(folds, min(map(len, datasets))),) * len(datasets)
    return tuple(make_folds(dataset, folds) for dataset in datasets)


def _on_host(tree: PyTree) -> NamedArrays | None:
    if tree is None:
        return None
    return NamedArrays({path: np.array(array) for path, array in NamedArrays.of(tree).items()})


def _check_knobs(plan: RecipePlan) -> None:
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


def _check_options(plan: RecipePlan) -> None:
    for setting in {setting.dtype: setting for setting in plan.settings}.values():
        check_recipe(setting)
    if plan.tests and plan.folds:
        raise ValueError("give test or folds, not both: each says which rows are held out")
    if plan.keep_best and not (plan.holds_out or plan.directions):
        raise ValueError("keep_best needs held-out rows to choose by: give test or folds")
    plan.check_records()
    if plan.start is not None and (fixed := [f for f in plan.fields if f in MLP_FIELDS]):
        raise ValueError(f"start fixes the network, so a grid over {fixed[0]} would change nothing")
    if plan.tolerance is not None:
        check_range(tolerance=plan.tolerance)
    for name, metric in plan.record.items():
        if name in SCORES:
            raise ValueError(f"record can't use the name {name!r}, which is jaxnet's own")
        if not isinstance(name, str) or not callable(metric):
            raise TypeError(f"record must map names to functions of a network, unlike {name!r}")
