"""Looking inside trained networks, for what keeps them from learning."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnet.compiler.fuse import fuse
from jaxnet.experiment.tracing import traces_of
from jaxnet.network.examples import Batch
from jaxnet.network.forward import propagate
from jaxnet.network.mlp import MLP
from jaxnet.supervised.guessing import examples_of_each
from jaxnet.supervised.result import RecipeResult
from jaxnet.supervised.scores import CLASS_TOLERANCE, is_solved, tolerance_for
from jaxnet.supervised.single_runs import check_learning, inputs_of, params_of
from jaxnet.training.architecture import Architecture, Gradient, MLPArchitecture, Params, flatten
from jaxnet.training.data.batches import Chunks, Pool
from jaxnet.training.data.task import Task
from jaxnet.training.objective import Objective

# A slope below this passes back too little gradient to learn from.
_FLAT = 1e-4
_NUMBERS_AT_ONCE, _RUNS_AT_ONCE = 2**23, 256


class Inspection(NamedTuple):
    """One network's symptoms. Those of units are for an MLP's worst hidden layer.

    Attributes:
        symmetric: Whether all of a layer's units have the same weights.
        dead_share: The share of units that are switched off for every row.
        live_units: The number of units that aren't dead.
        saturated_share: The share of (row, unit) activations that are pinned at a limit.
        pinned_outputs: The share of a sigmoid output's bad errors that are pinned at 0 or 1.
        pull: The gradient's norm on the unsolved rows alone, over their loss. It is small where
            those rows pull against each other, as they do in a local minimum.
        largest_weight: The largest absolute value among the weights and biases.
        overshoot: One step of SGD, over the step that would reach the least loss in its direction.
            At 2, a run hops from one side of a valley to the other.
        bad_gradient: Whether the loss is finite and its gradient is not.
    """

    symmetric: Bool[Array, "*runs"]
    dead_share: Float[Array, "*runs"]
    live_units: Float[Array, "*runs"]
    saturated_share: Float[Array, "*runs"]
    pinned_outputs: Float[Array, "*runs"]
    pull: Float[Array, "*runs"]
    largest_weight: Float[Array, "*runs"]
    overshoot: Float[Array, "*runs"]
    bad_gradient: Bool[Array, "*runs"]


def inspect(
    result: RecipeResult,
    rows: Int[np.ndarray, " runs"],
    rates: Float[np.ndarray, " runs"],
    at_start: bool = False,
) -> Float[np.ndarray, "runs findings"]:
    """Each run's `Inspection`, of its final network or, with `at_start`, its initial one.

    The runs share a dataset and a fold, and differ only in floats. `rates` are SGD's step sizes.
    """
    architecture, dtype = result.architecture(rows[0]), result.recipe(rows[0]).dtype
    data = result.plan.datasets[result.datasets[rows[0]]]
    per_run = len(data) * (architecture.sizes[0] + architecture.units) + architecture.skeleton.size
    # One size of batch, padded, means one compilation.
    size = int(np.clip(_NUMBERS_AT_ONCE // per_run, 1, _RUNS_AT_ONCE))
    tolerance = (
        tolerance_for(result.plan.tolerance, result.runs["solved"].notna().iloc[rows[0]]) or 0
    )
    version = check_learning(result.plan, result.settings[rows[0]], result.datasets[rows[0]])
    examples = (_as_batch(each, dtype) for each in examples_of_each(result, rows))
    parts, shared = [], None if isinstance(data, Task) else next(examples)
    inspect_all = _inspector(architecture, version, None if shared else 0, size == _RUNS_AT_ONCE)
    for first in range(0, len(rows), size):
        some = rows[first : first + size]
        padded = np.arange(size) % len(some)
        drawn = zip(*itertools.islice(examples, len(some)), strict=True)
        tables = shared or tuple(np.stack(each)[padded] for each in drawn)
        inputs = inputs_of(result.plan, result.numbers(some[padded]))
        nets = params_of(
            (result.start if at_start else result.net)(some[padded]), architecture, dtype
        )
        each = inputs.setting, inputs.given.mask, nets, rates[first + padded].astype(dtype)
        with jax.numpy_rank_promotion("allow"), traces_of(version):
            found = inspect_all(each, tables, tolerance)
        parts.append(np.stack(found, axis=1)[: len(some)])
    return np.concatenate(parts)


def _as_batch(examples: Pool, dtype: str) -> Any:
    weights = np.ones(len(examples.x)) if examples.weights is None else examples.weights
    tables = examples.x, examples.y, weights[:, None] / weights.sum()
    return tuple(np.asarray(table[weights > 0], dtype) for table in tables)


@functools.lru_cache(maxsize=8)
def _inspector(
    architecture: Architecture, version: str, axis: int | None, is_small: bool
) -> Callable[..., Inspection]:
    """`_inspect` for many runs. Small networks use a kernel, which compiles faster than XLA."""

    def inspect_one(run: Any, tables: Any, tolerance: Any) -> Inspection:
        recipe, mask, net, rate = run
        return _inspect(
            Objective.for_training(recipe, architecture, mask), net, rate, Batch(*tables), tolerance
        )

    return fuse(inspect_one, (0, axis, None), backend="auto" if is_small else "xla")


def _inspect(
    objective: Objective, net: Params, rate: Float[Array, ""], batch: Batch, tolerance: Any
) -> Inspection:
    def gradient_at(net: Params, batch: Batch) -> Gradient:
        return objective.gradient(net, Chunks(1, lambda _: batch))

    outputs = objective.outputs(objective.sums(net, batch.x))
    errors, architecture = abs(outputs - batch.y), objective.architecture
    wrong = errors > CLASS_TOLERANCE
    pinned = wrong & (abs(outputs - 0.5) > 0.499) & (architecture.activations[-1].name == "sigmoid")
    unsolved = batch.shares * ~is_solved(errors, tolerance).all(axis=1, keepdims=True)
    value, pull = gradient_at(net, batch._replace(shares=unsolved))
    loss, gradient = gradient_at(net, batch)
    stepped = jax.tree.map(lambda weights, slope: weights - rate * slope, net, gradient)
    before, after = flatten(gradient), flatten(gradient_at(stepped, batch)[1])
    has_layers = isinstance(architecture, MLPArchitecture)
    mask = None if objective.mask is None else architecture.skeleton.unflatten(objective.mask)
    # Without layers to inspect, the only symmetry to detect is a model stuck at all zeros.
    units: Any = (~flatten(net).any() & ~before.any(), *jnp.full(3, jnp.nan))
    units = _inspect_units(net, mask, batch.x) if has_layers else units
    return Inspection(
        **dict(zip(Inspection._fields, units, strict=False)),
        pinned_outputs=pinned.sum() / jnp.maximum(wrong.sum(), 1),
        pull=jnp.linalg.norm(flatten(pull)) / abs(value),
        largest_weight=abs(flatten(net)).max(),
        overshoot=1 - jnp.sum(before * after) / jnp.sum(before * before),
        bad_gradient=jnp.isfinite(loss) & ~jnp.isfinite(before).all(),
    )


def _inspect_units(
    net: MLP, mask: MLP | None, x: Float[Array, "rows inputs"]
) -> tuple[Array, Array, Array, Array]:
    """The first four fields of an `Inspection`. Units that a mask cuts off are ignored."""
    symmetric, dead, live, saturated = ([jnp.array(none)] for none in (False, 0.0, jnp.inf, 0.0))
    sums = propagate(net, x).weighted_sums
    for index, (layer, z) in enumerate(zip(net.layers[:-1], sums, strict=False)):
        used = jnp.ones(z.shape[1], bool)
        if mask is not None:
            used = mask.layers[index].weights.any(0) & mask.layers[index + 1].weights.any(1)
        slope, units = layer.activation.slope, jnp.maximum(used.sum(), 1)
        flat = (abs(jax.vmap(slope)(z)) < _FLAT) & used
        # A rectifier is flat only below zero; a squashing function is flat at both ends.
        squashes = abs(slope(jnp.full_like(z[0], 30))).max() < _FLAT
        off = jnp.sum(flat.all(axis=0) & ~squashes)
        incoming = jnp.vstack([layer.weights, layer.bias])
        apart = jnp.where(used, abs(incoming - incoming[:, used.argmax(), None]), 0).max()
        symmetric.append((apart <= 1e-5 * abs(incoming).max()) & (units > 1))
        dead.append(off / units)
        live.append(jnp.where(off > 0, units - off, jnp.inf))
        saturated.append(flat.sum() / (len(z) * units) * squashes)
    worst = jnp.array(symmetric).any(), jnp.array(dead).max(), jnp.array(live).min()
    return (*worst, jnp.array(saturated).max())
