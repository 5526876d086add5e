"""Some of a plan's runs, outside the engine: their rows, their starts, and training one again."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped, UInt32

from jaxnet.checks import as_numbers
from jaxnet.engine.groups import entries_for
from jaxnet.engine.outcomes import RunNumbers
from jaxnet.experiment.knobs import Knobs
from jaxnet.experiment.loop import RunInputs
from jaxnet.experiment.tracing import shared_traces, traces_of
from jaxnet.supervised.loop import first_network
from jaxnet.supervised.plan import RecipePlan
from jaxnet.supervised.versions import LEARNING, NETWORK, ROWS, TEST_ROWS, check_unchanged
from jaxnet.training.architecture import Architecture, Params, flatten
from jaxnet.training.data.dataset import Dataset
from jaxnet.training.data.randomness import Stream, bits_of
from jaxnet.training.data.task import Drawn, Task
from jaxnet.training.objective import Objective
from jaxnet.training.preparation import check_inputs
from jaxnet.training.recipe import Recipe, stack
from jaxnet.training.train import Run, train_for

_MOST_ROWS_AT_ONCE, _MOST_RUNS_AT_ONCE = 2**17, 256


def inputs_of(plan: RecipePlan, numbers: RunNumbers) -> RunInputs:
    """The inputs of runs on one dataset, whose settings differ only in floats."""
    settings, datasets, folds, _ = np.unravel_index(numbers, plan.shape)
    recipes = stack([plan.settings[setting] for setting in settings])
    architecture = plan.architecture(settings[0], datasets[0])
    given = plan.given(architecture, recipes.dtype)
    return RunInputs(plan.seeds_of(numbers), recipes, folds, entries_for(given, numbers))


@shared_traces()
def check_learning(plan: RecipePlan, setting: int, dataset: int) -> str:
    """Check that no function used in training has changed, the narrowest first to name it."""
    check_unchanged(plan, setting, dataset, NETWORK, ROWS)
    return check_unchanged(plan, setting, dataset, LEARNING)


def first_parameters(plan: RecipePlan, numbers: RunNumbers) -> Float[np.ndarray, "runs parameters"]:
    """The starting parameters of runs whose networks have one shape."""
    settings, datasets, _, _ = np.unravel_index(numbers, plan.shape)
    kinds = np.stack([plan.kinds[settings], datasets], axis=1)
    size = plan.architecture(*kinds[0]).skeleton.size
    parameters = np.empty((len(numbers), size), plan.settings[settings[0]].dtype)
    for kind in np.unique(kinds, axis=0):
        alike, version = (kinds == kind).all(axis=1), check_unchanged(plan, *kind, LEARNING)
        first = functools.partial(first_network, plan.architecture(*kind))
        # Under `vmap`, the rbg generators would give all runs numbers from the first one's key.
        in_turn = "rbg" in str(jax.config.values["jax_default_prng_impl"])
        many = functools.partial(jax.lax.map, first) if in_turn else jax.vmap(first)
        with jax.numpy_rank_promotion("allow"), traces_of(version):
            parameters[alike] = jax.vmap(flatten)(many(inputs_of(plan, numbers[alike])))
    return parameters


@shared_traces()
def replay(plan: RecipePlan, number: Int[np.ndarray, " 1"], epochs: int) -> Run:
    (setting,), (dataset,), _, _ = np.unravel_index(number, plan.shape)
    check_learning(plan, setting, dataset)
    inputs, data = (
        jax.tree.map(lambda rows: rows[0], inputs_of(plan, number)),
        plan.datasets[dataset],
    )
    start, mask = inputs.given
    objective = Objective(plan.settings[setting], plan.architecture(setting, dataset), mask)
    if not (isinstance(data, Task) and data.fresh):
        data = next(data_of(plan, number))
    return train_for(epochs, objective, data, jax.random.key(inputs.seed), start)


def outputs_of(
    recipe: Recipe, architecture: Architecture, version: str, net: Any, x: Any
) -> Float[Array, "_ _"]:
    """A network's outputs for rows of x. `version` is the digest of its functions."""
    x = jnp.asarray(as_numbers("x", x), recipe.dtype)
    check_inputs(x.shape, architecture)
    params = params_of(net, architecture, recipe.dtype)
    with jax.numpy_rank_promotion("allow"), traces_of(version):
        outputs: Array = _outputs(architecture, recipe.knobs, params, x)
    return outputs


@functools.partial(jax.jit, static_argnums=0)
def _outputs(architecture: Architecture, knobs: Knobs, params: Params, x: Array) -> Array:
    return jax.vmap(architecture.activations[-1].fn)(architecture.sums(knobs, params, x))


def params_of(net: Any, architecture: Architecture, dtype: str) -> Params:
    """The trained arrays of a user's network, or of a stack."""
    skeleton = architecture.skeleton
    return skeleton.bare(jnp.asarray(array, dtype) for array in skeleton.arrays(net))


def data_of(plan: RecipePlan, numbers: RunNumbers, test: bool = False) -> Iterator[Dataset]:
    """The rows of runs on one dataset and fold that differ only in floats; once, if shared."""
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
    version = check_unchanged(plan, settings[0], index, TEST_ROWS if test and plan.tests else ROWS)
    for first in range(0, len(numbers), size):
        places = np.minimum(np.arange(first, first + size), len(numbers) - 1)
        recipes, seeds = (
            [plan.settings[s] for s in settings[places]],
            plan.seeds_of(numbers[places]),
        )
        x, y = draw_many(data, stream, version, recipes, seeds)
        for run in range(min(size, len(numbers) - first)):
            yield Dataset(x[run, rows], y[run, rows], classes=data.classes)


def draw_many(
    task: Task,
    stream: Stream,
    version: str,
    recipes: Sequence[Recipe],
    seeds: UInt32[np.ndarray, " runs"],
) -> tuple[Shaped[np.ndarray, "runs rows inputs"], Shaped[np.ndarray, "runs rows *outputs"]]:
    """The rows that each seed is scored on, under its knobs. `version` is the task's digest."""
    with traces_of(version):
        x, y = jax.device_get(_draw_many(task, stream, stack(recipes).knobs, seeds))
    return x, y


@functools.partial(jax.jit, static_argnums=(0, 1))
def _draw_many(
    task: Task,
    stream: Stream,
    knobs: Knobs,
    seeds: UInt32[jax.Array, " runs"],
) -> tuple[jax.Array, jax.Array]:
    def draw(knobs: Knobs, seed: UInt32[jax.Array, ""]) -> Drawn:
        return task.draw_scored(knobs, bits_of(jax.random.key(seed)), stream)

    return jax.vmap(draw)(knobs, seeds)
