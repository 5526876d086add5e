"""Sorting a plan's runs into the groups that the engine trains."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from jaxnet.engine.groups import Group
from jaxnet.engine.measures import SCORES, Gauges, Targets
from jaxnet.engine.stages import Shared, Stages
from jaxnet.sweeps.plan import CLASS_TOLERANCE, Plan
from jaxnet.sweeps.pooling import PooledData, pool_data
from jaxnet.training.architecture import Architecture
from jaxnet.training.behaviour import behaviour_of, digest_of
from jaxnet.training.data.batches import cut
from jaxnet.training.data.task import Source, Task
from jaxnet.training.objective import Objective
from jaxnet.training.preparation import check_derivatives, check_length, masks_of, starts_of
from jaxnet.training.recipe import Recipe, stack
from jaxnet.training.skeleton import Params, flatten


def build_groups(plan: Plan) -> list[Group]:
    """A group's settings differ only in floats, and its subsets have as many batches.

    Groups that differ only in their epochs, or in that number of batches, share their programs.
    """
    alike = defaultdict(list)
    for index, kind in enumerate(plan.kinds.tolist()):
        alike[kind].append(index)

    @functools.cache
    def stages_of(
        recipe: Recipe, architecture: Architecture, tasks: tuple[Task, ...], targets: Targets
    ) -> Stages:
        gauges = Gauges(targets, tuple(plan.record.items()), plan.until)
        behaviour = behaviour_of(recipe, architecture, tasks)
        if plan.record or plan.until:
            behaviour += digest_of(functools.partial(_read, gauges), recipe, architecture)
        return Stages(architecture, gauges, plan.keep_best, behaviour)

    @functools.cache
    def given_to(architecture: Architecture, dtype: str) -> Any:
        starts = starts_of(plan.start, architecture, dtype, len(plan.seeds))
        return starts, masks_of(plan.mask, architecture, len(plan.seeds))

    pooled: dict[Any, list[PooledData]] = {}
    groups = []
    for settings in alike.values():
        recipes = [plan.settings[index] for index in settings]
        recipe = recipes[0]
        encoding = recipe.loss, recipe.output, recipe.dtype, recipe.model, recipe.knobs
        if encoding not in pooled:
            pooled[encoding] = pool_data(plan, settings)
        # The epochs reach a program as a number of steps, and so are no part of what is compiled.
        timeless = recipe.replace(epochs=0)
        floats = stack(recipes, like=timeless)
        for data in pooled[encoding]:
            check_length(recipe, data.train.most_rows)
            datasets = np.unique(data.splits // plan.shape[2])
            architecture = plan.architecture(settings[0], datasets[0])
            plan.architectures.update({(settings[0], int(each)): architecture for each in datasets})
            starts, masks = given_to(architecture, recipe.dtype)
            stages = stages_of(timeless, architecture, data.tasks, data.targets)
            check_derivatives(recipes, architecture, data.some_targets)
            steps, tolerance = _steps_per_epoch(data.train, recipe), _tolerance(plan, recipe, data)
            for count in np.unique(steps):
                subsets = np.flatnonzero(steps == count)
                lengths: Any = np.int32(count), np.int32(count * recipe.epochs)
                cells = np.array(settings)[:, None] * plan.splits + data.splits[subsets]
                group = Group(
                    stages=stages,
                    shared=Shared(data.train, data.test, tolerance, *lengths),
                    floats=floats,
                    starts=starts,
                    masks=masks,
                    subsets=subsets,
                    seeds=plan.seeds,
                    firsts=cells * len(plan.seeds),
                    epochs=recipe.epochs,
                    recorded=plan.recorded_epochs(recipe.epochs),
                    curve_epochs=plan.epochs,
                )
                groups.append(group)
    return groups


def _read(gauges: Gauges, objective: Objective, net: Params, _: PRNGKeyArray) -> Sequence[Any]:
    """What the records and `until` compute, for a digest. Any distinct scores will do."""
    records = gauges.records(objective, net)
    if gauges.until is None:
        return records
    scores = {name: flatten(net)[0] + k for k, name in enumerate((*SCORES, "worst_error"))}
    scores |= dict(zip(dict(gauges.record), map(jnp.asarray, records), strict=True))
    return [*records, gauges.holds(objective.recipe.knobs, scores, jnp.zeros(()))]


def _tolerance(plan: Plan, recipe: Recipe, data: PooledData) -> np.ndarray | None:
    if plan.tolerance is None and data.targets == "numbers":
        return None
    return np.array(CLASS_TOLERANCE if plan.tolerance is None else plan.tolerance, recipe.dtype)


def _steps_per_epoch(source: Source, recipe: Recipe) -> Int[np.ndarray, " subsets"]:
    counts = np.array([source.most_rows] if source.subsets is None else source.subsets.counts)
    return np.asarray(-(-counts // cut(source.most_rows, recipe.batch_size)[0]))
