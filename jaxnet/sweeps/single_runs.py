"""Some of a plan's runs, outside the engine: their rows, their starts, and training one again."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped, UInt32

from jaxnet.checks import as_numbers
from jaxnet.engine.groups import rows_at
from jaxnet.engine.measures import score
from jaxnet.engine.outcomes import RunNumbers
from jaxnet.engine.stages import Own, first_network
from jaxnet.sweeps.plan import Plan
from jaxnet.training.architecture import Architecture
from jaxnet.training.behaviour import behaviour_of_task
from jaxnet.training.data.batches import Rows
from jaxnet.training.data.dataset import Dataset
from jaxnet.training.data.randomness import Stream, salt_of
from jaxnet.training.data.task import Drawn, Task
from jaxnet.training.knobs import Knobs
from jaxnet.training.objective import Objective
from jaxnet.training.preparation import check_inputs, masks_of, pool_of, starts_of
from jaxnet.training.recipe import Recipe, stack
from jaxnet.training.skeleton import flatten
from jaxnet.training.train import Run, train_for

_MOST_ROWS_AT_ONCE, _MOST_RUNS_AT_ONCE = 2**17, 256


def own_of(plan: Plan, numbers: RunNumbers) -> Own:
    """For runs on one dataset, whose settings differ only in floats."""
    settings, datasets, folds, _ = np.unravel_index(numbers, plan.shape)
    recipes = stack([plan.settings[setting] for setting in settings])
    architecture, seeds = plan.architecture(settings[0], datasets[0]), len(plan.seeds)
    given = (
        starts_of(plan.start, architecture, recipes.dtype, seeds),
        masks_of(plan.mask, architecture, seeds),
    )
    starts, masks = (rows_at(rows, numbers) for rows in jax.device_get(given))
    return Own(plan.seeds_of(numbers), recipes, folds, starts, masks)


def first_parameters(plan: Plan, numbers: RunNumbers) -> Float[np.ndarray, "runs parameters"]:
    """For runs whose networks have one shape."""
    settings, datasets, _, _ = np.unravel_index(numbers, plan.shape)
    kinds = np.stack([plan.kinds[settings], datasets], axis=1)
    size = plan.architecture(*kinds[0]).skeleton.size
    parameters = np.empty((len(numbers), size), plan.settings[settings[0]].dtype)
    for kind in np.unique(kinds, axis=0):
        alike, net = (kinds == kind).all(axis=1), plan.architecture(*kind)
        with jax.numpy_rank_promotion("allow"):
            nets, _ = jax.vmap(functools.partial(first_network, net))(own_of(plan, numbers[alike]))
        parameters[alike] = jax.vmap(flatten)(nets)
    return parameters


def replay(plan: Plan, number: Int[np.ndarray, " 1"], epochs: int) -> Run:
    (setting,), (dataset,), _, _ = np.unravel_index(number, plan.shape)
    own, data = jax.tree.map(lambda rows: rows[0], own_of(plan, number)), plan.datasets[dataset]
    objective = Objective(plan.settings[setting], plan.architecture(setting, dataset), own.mask)
    if not (isinstance(data, Task) and data.fresh):
        data = next(data_of(plan, number))
    return train_for(epochs, objective, data, jax.random.key(own.seed), own.start)


def loss_again(plan: Plan, number: Int[np.ndarray, " 1"], net: Any) -> float:
    """A run's training loss, by its model, task and loss as they are now."""
    (setting,), (dataset,), _, _ = np.unravel_index(number, plan.shape)
    objective = Objective(plan.settings[setting], plan.architecture(setting, dataset))
    pool = pool_of(next(data_of(plan, number)), objective.recipe, objective.architecture)
    params = objective.architecture.skeleton.params_of(net)
    with jax.numpy_rank_promotion("allow"):
        return float(score(objective, params, Rows(pool).whole(len(pool.x)), "numbers").loss)


def outputs_of(recipe: Recipe, architecture: Architecture, net: Any, x: Any) -> Float[Array, "_ _"]:
    x, objective = jnp.asarray(as_numbers("x", x), recipe.dtype), Objective(recipe, architecture)
    check_inputs(x.shape, architecture)
    params = architecture.skeleton.params_of(net)
    with jax.numpy_rank_promotion("allow"):
        return objective.outputs(objective.sums(params, x))


def data_of(plan: Plan, numbers: RunNumbers, test: bool = False) -> Iterator[Dataset]:
    """Of runs on one dataset and fold that differ only in floats. Shared rows come once."""
    settings, (index, *_), (fold, *_), _ = np.unravel_index(numbers, plan.shape)
    if test and not plan.holds_out:
        raise ValueError("this sweep held no rows out: it had neither test nor folds")
    data, stream = plan.datasets[index], Stream.ROWS
    if test and plan.tests:
        data, stream = plan.tests[index], Stream.TEST_ROWS
    rows = slice(None) if plan.folds is None else plan.folds[index][fold][test]
    if not isinstance(data, Task):
        yield data if plan.folds is None else data.take(rows)
        return
    # One size of batch, padded, means one compilation.
    size = (
        1
        if len(numbers) == 1
        else int(np.clip(_MOST_ROWS_AT_ONCE // data.rows, 1, _MOST_RUNS_AT_ONCE))
    )
    architecture = plan.architecture(settings[0], index)
    for first in range(0, len(numbers), size):
        places = np.minimum(np.arange(first, first + size), len(numbers) - 1)
        recipes, seeds = (
            [plan.settings[s] for s in settings[places]],
            plan.seeds_of(numbers[places]),
        )
        x, y = draw_many(data, stream, recipes, seeds, architecture)
        for run in range(min(size, len(numbers) - first)):
            yield Dataset(x[run, rows], y[run, rows], classes=data.classes)


def draw_many(
    task: Task,
    stream: Stream,
    recipes: Sequence[Recipe],
    seeds: UInt32[np.ndarray, " runs"],
    architecture: Architecture,
) -> tuple[Shaped[np.ndarray, "runs rows inputs"], Shaped[np.ndarray, "runs rows *outputs"]]:
    """The rows that each seed is scored on, with its recipe's knobs."""
    behaviour = behaviour_of_task(task, recipes[0], architecture)
    x, y = jax.device_get(_draw_many(task, stream, behaviour, stack(recipes).knobs, seeds))
    return x, y


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _draw_many(
    task: Task,
    stream: Stream,
    behaviour: str,  # Unused, but functions that now compute something else need a new trace.
    knobs: Knobs,
    seeds: UInt32[jax.Array, " runs"],
) -> tuple[jax.Array, jax.Array]:
    def draw(knobs: Knobs, seed: UInt32[jax.Array, ""]) -> Drawn:
        return task.scored(knobs, salt_of(jax.random.key(seed)), stream)

    return jax.vmap(draw)(knobs, seeds)
