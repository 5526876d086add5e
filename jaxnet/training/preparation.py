"""Checks and conversions before the first step: sizes, targets, starting weights and masks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, PyTree, Shaped

from jaxnet.checks import (
    MAX_STEPS,
    Numbers,
    check_precision,
    check_values,
    float_type,
    is_traced,
    type_name,
)
from jaxnet.experiment.knobs import name_of
from jaxnet.experiment.skeleton import NamedArrays
from jaxnet.network.derivatives import check_activation, check_loss
from jaxnet.network.examples import (
    check_width,
    encode_targets,
    replace_zero_weight_rows,
    takes_class_indices,
)
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import check_network
from jaxnet.training.architecture import (
    Architecture,
    MLPArchitecture,
    ModelArchitecture,
    abstract_knobs,
)
from jaxnet.training.data.batches import Pool, batch_layout
from jaxnet.training.data.dataset import MOST_CLASSES, Dataset
from jaxnet.training.data.randomness import Stream
from jaxnet.training.data.task import Data, Task
from jaxnet.training.objective import Objective, loss_of
from jaxnet.training.recipe import Recipe
from jaxnet.training.schedules import check_schedule


def check_recipe(recipe: Recipe) -> None:
    if not isinstance(recipe, Recipe):
        raise TypeError(f"expected a jaxnet.Recipe, not {type_name(recipe)}")
    float_type(recipe.dtype)


def check_length(recipe: Recipe, rows: int) -> None:
    """Refuse a run with too many steps, or a schedule that counts steps and not progress."""
    steps = recipe.epochs * batch_layout(rows, recipe.batch_size)[1]
    if steps > MAX_STEPS:
        raise ValueError(
            f"this run would take {steps:,} steps, and the limit is {MAX_STEPS:,}: "
            "use fewer epochs or larger batches"
        )
    if callable(recipe.schedule):
        check_schedule(recipe.schedule, recipe.knobs)


def check_derivatives(
    recipes: Sequence[Recipe], architecture: Architecture, y: Float[Numbers, "rows outputs"]
) -> None:
    """Check users' derivatives against autodiff. The `recipes` differ only in their floats."""
    layers = zip(architecture.activations, architecture.sizes[1:], strict=True)
    for activation, units in dict(layers).items():
        check_activation(activation, units)
    if isinstance(recipes[0].loss, Loss) and not is_traced(y):
        for recipe in {id(each): each for each in (recipes[0], recipes[-1])}.values():
            check_loss(Objective(recipe, architecture).loss, np.asarray(y))


def architecture_of(recipe: Recipe, data: Data, start: PyTree = None) -> Architecture:
    """The architecture of the recipe's model, or of `start`, or of an MLP sized for the data."""
    knobs = abstract_knobs(recipe.knobs, recipe.dtype)
    y: Any
    x, y = data.shapes(knobs) if isinstance(data, Task) else (data.x, data.y)
    if recipe.model is not None:
        return _model_architecture(recipe, x, y)
    if start is not None:
        check_network(start, may_be_stack=True)
        check_width(x.shape, start.sizes)
        return MLPArchitecture.of_start(recipe, start)
    loss, outputs = get_loss(recipe.loss, recipe.output), y.size // len(y)
    if takes_class_indices(y, loss):
        if data.classes is None:
            raise ValueError(
                f"{loss.name} needs class indices in y: whole numbers from 0 to at most "
                f"{MOST_CLASSES - 1:,}. If y is traced, give Dataset(x, y, classes=...)"
                if isinstance(data, Dataset)
                else f"{loss.name} needs the number of classes: give Task(..., classes=...)"
            )
        outputs = data.classes
    return MLPArchitecture.of(recipe, x.shape[1], outputs)


def _model_architecture(recipe: Recipe, x: Any, y: Any) -> ModelArchitecture:
    architecture = ModelArchitecture.of(recipe, x.shape[1])
    outputs = architecture.sizes[-1]
    if y.size != len(y) * outputs and not takes_class_indices(y, get_loss(recipe.loss)):
        raise ValueError(
            f"the model's apply {name_of(architecture.model.apply)!r} gives {outputs} outputs for "
            f"a row, but y has the shape {y.shape}"
        )
    return architecture


def check_inputs(shape: tuple[int, ...], architecture: Architecture) -> None:
    if shape[1:] != architecture.sizes[:1]:
        raise ValueError(f"x has shape {shape}, but must be (rows, {architecture.sizes[0]})")


def pool_of(data: Dataset, recipe: Recipe, architecture: Architecture, dtype: str = "") -> Pool:
    """The data in the form and precision that training needs, still on the host if concrete."""
    dtype = dtype or recipe.dtype
    check_inputs(data.x.shape, architecture)
    x, y = replace_zero_weight_rows(data.weights, data.x, data.y)
    y = encode_targets(y, loss_of(recipe, architecture), architecture.sizes[-1])
    check_precision("x", x, dtype)
    check_precision("y", y, dtype)
    weights = None if data.weights is None else data.weights / data.weights.mean()
    return Pool(*jax.tree.map(lambda a: a.astype(dtype, copy=False), (x, y, weights)))


def sample_pool(task: Task, x: Any, y: Any, recipe: Recipe, architecture: Architecture) -> Pool:
    """Rows that a task drew, checked and converted like a dataset's."""
    try:
        return pool_of(Dataset(x, y, classes=task.classes), recipe, architecture)
    except ValueError as error:
        raise ValueError(f"in rows from the task's draw {name_of(task.draw)!r}, {error}") from None


def check_drawn_rows(
    task: Task, key_bits: Any, where: Stream | int, recipe: Recipe, architecture: Architecture
) -> None:
    """Redraw a run's rows for a stream or an epoch, and raise the error that they cause."""
    draw: Any = task.draw_scored if isinstance(where, Stream) else task.draw_epoch
    x, y = draw(recipe.knobs, key_bits, where)
    sample_pool(task, x, y, recipe, architecture)


def starts_of(
    start: PyTree, architecture: Architecture, dtype: str, seeds: int | None = None
) -> Float[Numbers, "_ parameters"] | None:
    """`start` as flat vectors: one for a single network, or one for each seed for a stack."""
    if start is None:
        return None
    rows = _as_rows("start", start, architecture, seeds)
    if not is_traced(rows):
        values = np.asarray(rows, float)
        check_values("start", values, np.isfinite(values), "weights must be finite")
    return rows.astype(dtype)


def masks_of(
    mask: PyTree, architecture: Architecture, seeds: int | None = None
) -> Bool[Numbers, "_ parameters"] | None:
    if mask is None:
        return None
    rows = _as_rows("mask", mask, architecture, seeds)
    if not is_traced(rows):
        values = np.asarray(rows, float)
        check_values("mask", values, (values == 0) | (values == 1), "a mask holds only 0 and 1")
    return rows.astype(bool)


def _as_rows(
    name: str, tree: PyTree, architecture: Architecture, seeds: int | None
) -> Shaped[Numbers, "_ parameters"]:
    """Flatten a network, or each in a stack. Ones fill the places of a module's knobs."""
    skeleton, knobs = architecture.skeleton, architecture.knob_paths
    given = {path: array for path, array in NamedArrays.of(tree).items() if path not in knobs}
    weights = replace(skeleton, shapes=tuple(s for s in skeleton.shapes if s[0] not in knobs))
    runs = weights.stack_size(name, given, "network", seeds) or 1
    numbers = jnp if any(map(is_traced, given.values())) else np
    parts = [given.get(path, np.ones(runs, bool)).reshape(runs, -1) for path in skeleton.paths]
    joined: Numbers = numbers.concatenate([numbers.asarray(part) for part in parts], axis=1)
    return joined
