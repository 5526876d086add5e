"""Sorting the runs of a recipe's plan into the groups that the engine trains."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from jaxnet.compiler.cost import MAX_LANES, Cost
from jaxnet.engine.groups import Group
from jaxnet.engine.stages import Stages
from jaxnet.supervised.loop import RecipeLoop, Shared
from jaxnet.supervised.plan import RecipePlan
from jaxnet.supervised.pooling import PooledData, pool_data
from jaxnet.supervised.scores import SCORES, Scorer, Targets, is_solved, tolerance_for
from jaxnet.supervised.versions import note_version
from jaxnet.training.architecture import Architecture, Params, flatten
from jaxnet.training.data.batches import batch_layout
from jaxnet.training.data.task import Draws, Source, Task
from jaxnet.training.fingerprints import trace_of, trace_of_user_code
from jaxnet.training.objective import Objective
from jaxnet.training.preparation import check_derivatives, check_length
from jaxnet.training.recipe import Recipe, stack


def build_groups(plan: RecipePlan) -> list[Group]:
    """A group's settings differ only in floats, and its subsets of rows have as many batches.

    Groups that differ only in their epochs, or in that number of batches, share their programs.
    """

    @functools.cache
    def loop_of(
        recipe: Recipe, architecture: Architecture, tasks: tuple[Task, ...], targets: Targets
    ) -> tuple[RecipeLoop, dict[str, str]]:
        scorer = Scorer(targets, tuple(plan.record.items()), plan.until)
        user_code = trace_of_user_code(recipe, architecture, tasks)
        traces = [user_code] if user_code else []
        if plan.record or plan.until:
            traces.append(trace_of(functools.partial(_read, scorer), recipe, architecture))
        version = "".join(trace.digest for trace in traces)
        loop = RecipeLoop(
            architecture, scorer, recipe.dtype, plan.measurement_to_keep_by, version, tuple(traces)
        )
        return loop, note_version(user_code, recipe, architecture)

    pooled: dict[Any, list[PooledData]] = {}
    groups = []
    for settings in plan.settings_by_kind():
        recipes = [plan.settings[index] for index in settings]
        recipe = recipes[0]
        encoding = recipe.loss, recipe.output, recipe.dtype, recipe.model, recipe.knobs
        if encoding not in pooled:
            pooled[encoding] = pool_data(plan, settings)
        # The epochs reach a program as a number of steps, and so are no part of what is compiled.
        without_epochs = recipe.replace(epochs=0)
        floats = stack(recipes, like=without_epochs)
        for data in pooled[encoding]:
            check_length(recipe, data.train.most_rows)
            datasets = np.unique(data.splits // plan.shape[2]).tolist()
            architecture = plan.architecture(settings[0], datasets[0])
            given = plan.given(architecture, recipe.dtype)
            loop, digests = loop_of(without_epochs, architecture, data.tasks, data.targets)
            for dataset in datasets:
                plan.architectures[settings[0], dataset] = architecture
                plan.digests[settings[0], dataset] = digests | data.digests
            check_derivatives(recipes, architecture, data.some_targets)
            tolerance = tolerance_for(plan.tolerance, data.targets != "numbers")
            limit = None if tolerance is None else np.array(tolerance, recipe.dtype)
            steps = _steps_per_epoch(data.train, recipe)
            for count in np.unique(steps).tolist():
                subsets = np.flatnonzero(steps == count)
                lengths: Any = np.int32(count), np.int32(max(count * recipe.epochs, 1))
                cells = np.array(settings)[:, None] * plan.splits + data.splits[subsets]
                group = Group(
                    stages=Stages(loop, plan.measurement_to_keep_by, bool(plan.until)),
                    cost=_cost(recipe, architecture, data),
                    shared=Shared(data.train, data.test, limit, *lengths),
                    floats=floats,
                    given=given,
                    splits=subsets,
                    seeds=plan.seeds,
                    firsts=cells * len(plan.seeds),
                    length=recipe.epochs,
                    recorded=plan.recorded(recipe.epochs),
                    all_recorded=plan.all_recorded,
                    stride=count,
                )
                groups.append(group)
    plan.check_directions(groups)
    return groups


def cost_of(
    sizes: tuple[int, int, int], batch_size: int, rows: int, drawn: int, dtype: str
) -> Cost:
    """A recipe's cost, from its (parameters, inputs, units) and the numbers that a task draws."""
    (parameters, inputs, units), itemsize = sizes, np.dtype(dtype).itemsize
    return Cost(
        # Three products a layer, and the elementwise work on units and parameters.
        step_flops=batch_size * (6 * parameters + 24 * units) + 16 * parameters,
        run_bytes=(4 * parameters + batch_size * (inputs + 2 * units) + drawn) * itemsize,
        kept_bytes=parameters * itemsize,
        record_bytes=itemsize,
        matrix_size=parameters,
        # The vector width in use: narrow layers leave most of a vector empty.
        width=MAX_LANES / (1 + 20 / units),
        measure_steps=-(-rows // batch_size),
        needs_xla="" if dtype == "float32" else dtype,
    )


def _cost(recipe: Recipe, net: Architecture, data: PooledData) -> Cost:
    sources = [source for source in (data.train, data.test) if source]
    drawn = sum(source.task.rows for source in sources if isinstance(source, Draws))
    return cost_of(
        (net.skeleton.size, net.sizes[0], net.units),
        batch_size=batch_layout(data.train.most_rows, recipe.batch_size)[0],
        rows=max(source.most_rows for source in sources),
        drawn=drawn * (net.sizes[0] + net.sizes[-1]),
        dtype=recipe.dtype,
    )


def _read(scorer: Scorer, objective: Objective, net: Params, _: PRNGKeyArray) -> Sequence[Any]:
    """What the records and `until` compute. Checkpoints hold its digest, so it must not change."""
    records = scorer.records(objective, net)
    if scorer.until is None:
        return records
    # Any distinct scores will do.
    *scores, worst_error = (flatten(net)[0] + k for k in range(len(SCORES) + 1))
    values = dict(zip(SCORES, scores, strict=True))
    values |= {
        f"record/{name}": jnp.asarray(v)
        for (name, _), v in zip(scorer.record, records, strict=True)
    }
    values["solved"] = is_solved(worst_error, jnp.zeros(()))
    return [*records, scorer.should_stop(objective.recipe.knobs, values)]


def _steps_per_epoch(source: Source, recipe: Recipe) -> Int[np.ndarray, " subsets"]:
    counts = np.array([source.most_rows] if source.subsets is None else source.subsets.counts)
    return np.asarray(-(-counts // batch_layout(source.most_rows, recipe.batch_size)[0]))
