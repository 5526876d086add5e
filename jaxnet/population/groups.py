"""Sorting a plan's runs into groups, each of which one compiled program can train."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int, UInt32

from jaxnet.network.flat import Architecture
from jaxnet.population.plan import Plan
from jaxnet.population.tasks import Task, build_tasks
from jaxnet.training.batches import cut
from jaxnet.training.preparation import architecture_of, check_length
from jaxnet.training.recipe import Recipe


class Runs(NamedTuple):
    """All that differs among the runs of a group. The recipe's float fields are arrays."""

    seeds: UInt32[np.ndarray, " runs"]
    recipe: Recipe
    subsets: Int[np.ndarray, " runs"]


@dataclass(frozen=True, eq=False)
class Group:
    """Settings that differ only in float fields, on subsets with as many batches an epoch.

    Groups that differ only in that number of batches share their program too.
    """

    plan: Plan
    settings: Int[np.ndarray, " settings"]
    floats: Recipe
    task: Task
    subsets: Int[np.ndarray, " subsets"]
    steps_per_epoch: int
    architecture: Architecture

    @property
    def recipe(self) -> Recipe:
        """The first setting, which stands for all in its static fields."""
        return self.plan.settings[int(self.settings[0])]

    @property
    def cells(self) -> Int[np.ndarray, " cells"]:
        return np.ravel(self.settings[:, None] * self.plan.splits + self.task.splits[self.subsets])

    @property
    def size(self) -> int:
        return len(self.settings) * len(self.subsets) * len(self.plan.seeds)

    def numbers(self, places: Int[np.ndarray, " runs"]) -> Int[np.ndarray, " runs"]:
        """The plan's numbers for the group's runs at `places`."""
        setting, subset, seed = self._locate(places)
        cells = self.settings[setting] * self.plan.splits + self.task.splits[self.subsets[subset]]
        return np.asarray(cells * len(self.plan.seeds) + seed)

    def runs(self, places: Int[np.ndarray, " runs"]) -> Runs:
        setting, subset, seed = self._locate(places)
        recipe = jax.tree.map(lambda values: values[setting], self.floats)
        return Runs(self.plan.seeds_of(seed), recipe, self.subsets[subset].astype(np.int32))

    def _locate(self, places: Int[np.ndarray, " runs"]) -> tuple[Int[np.ndarray, " runs"], ...]:
        shape = (len(self.settings), len(self.subsets), len(self.plan.seeds))
        return np.unravel_index(places, shape)


def build_groups(plan: Plan) -> list[Group]:
    alike = defaultdict(list)
    for index, setting in enumerate(plan.settings):
        alike[jax.tree.structure(setting)].append(index)
    tasks: dict[Any, list[Task]] = {}
    groups = []
    for indices in alike.values():
        recipe = plan.settings[indices[0]]
        encoding = (recipe.loss, recipe.output, recipe.dtype)
        if encoding not in tasks:
            tasks[encoding] = build_tasks(plan, recipe)
        floats = _stack([plan.settings[index] for index in indices])
        for task in tasks[encoding]:
            check_length(recipe, task.train.most_rows)
            data = plan.datasets[task.splits[0] // plan.shape[2]]
            architecture = architecture_of(recipe, data, plan.start)
            steps = _steps_per_epoch(task, recipe)
            for count in np.unique(steps):
                subsets = np.flatnonzero(steps == count)
                groups.append(
                    Group(plan, np.array(indices), floats, task, subsets, int(count), architecture)
                )
    return groups


def _stack(recipes: list[Recipe]) -> Recipe:
    stacked: Recipe = jax.tree.map(lambda *values: np.array(values, recipes[0].dtype), *recipes)
    return stacked


def _steps_per_epoch(task: Task, recipe: Recipe) -> Int[np.ndarray, " subsets"]:
    pool = task.train
    counts = np.array([len(pool.x)] if pool.subsets is None else pool.subsets.counts)
    return np.asarray(-(-counts // cut(pool.most_rows, recipe.batch_size)[0]))
