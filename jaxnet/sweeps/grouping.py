"""Sorting a plan's runs into the groups that the engine trains."""

import functools
from collections import defaultdict
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from jaxnet.engine.groups import Group
from jaxnet.engine.stages import Shared, Stages
from jaxnet.network.flat import Architecture
from jaxnet.sweeps.behaviour import behaviour_of
from jaxnet.sweeps.plan import CLASS_TOLERANCE, Plan
from jaxnet.sweeps.pooling import PooledData, pool_data
from jaxnet.training.batches import Pool, cut
from jaxnet.training.preparation import architecture_of, check_length
from jaxnet.training.recipe import Recipe


def build_groups(plan: Plan) -> list[Group]:
    """A group's settings differ only in float fields, and its subsets have as many batches.

    Groups that differ only in their epochs, or in that number of batches, share their programs.
    """
    alike = defaultdict(list)
    for index, setting in enumerate(plan.settings):
        alike[jax.tree.structure(setting)].append(index)

    @functools.cache
    def stages_of(recipe: Recipe, architecture: Architecture, targets: Any) -> Stages:
        behaviour = behaviour_of(recipe, architecture, plan.record)
        record = tuple(plan.record.items())
        return Stages(architecture, recipe.loss, targets, record, plan.keep_best, behaviour)

    @functools.cache
    def start_in(dtype: str) -> Any:
        return jax.tree.map(lambda array: np.asarray(array, dtype), plan.start)

    pooled: dict[Any, list[PooledData]] = {}
    groups = []
    for settings in alike.values():
        recipe = plan.settings[settings[0]]
        encoding = (recipe.loss, recipe.output, recipe.dtype)
        if encoding not in pooled:
            pooled[encoding] = pool_data(plan, recipe)
        # The epochs reach a program as a number of steps, and so are no part of what is compiled.
        timeless = recipe.replace(epochs=0)
        floats = _stack(timeless, [plan.settings[index] for index in settings])
        for data in pooled[encoding]:
            check_length(recipe, data.train.most_rows)
            dataset = plan.datasets[data.splits[0] // plan.shape[2]]
            architecture = architecture_of(recipe, dataset, plan.start)
            steps = _steps_per_epoch(data.train, recipe)
            tolerance = plan.tolerance
            if tolerance is None and data.targets != "numbers":
                tolerance = CLASS_TOLERANCE
            for count in np.unique(steps):
                subsets = np.flatnonzero(steps == count)
                lengths: Any = np.int32(count), np.int32(count * recipe.epochs)
                cells = np.array(settings)[:, None] * plan.splits + data.splits[subsets]
                group = Group(
                    stages=stages_of(timeless, architecture, data.targets),
                    shared=Shared(data.train, data.test, start_in(recipe.dtype), *lengths),
                    floats=floats,
                    subsets=subsets,
                    seeds=plan.seeds,
                    firsts=cells * len(plan.seeds),
                    epochs=recipe.epochs,
                    recorded=plan.recorded_epochs(recipe.epochs),
                    curve_epochs=plan.epochs,
                    tolerance=tolerance,
                )
                groups.append(group)
    return groups


def _stack(like: Recipe, recipes: list[Recipe]) -> Recipe:
    # A value too large for the precision is infinite, and its runs diverge.
    with np.errstate(over="ignore"):
        columns = np.array([jax.tree.leaves(recipe) for recipe in recipes], like.dtype).T
    stacked: Recipe = jax.tree.unflatten(jax.tree.structure(like), columns)
    return stacked


def _steps_per_epoch(pool: Pool, recipe: Recipe) -> Int[np.ndarray, " subsets"]:
    counts = np.array([len(pool.x)] if pool.subsets is None else pool.subsets.counts)
    return np.asarray(-(-counts // cut(pool.most_rows, recipe.batch_size)[0]))
