"""From a grid to the settings that it stands for, and the labels that they get in a table."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

from jaxnet.training.recipe import FIELDS, Recipe

Grid: TypeAlias = Mapping[str, Iterable[Any]]

MOST_SETTINGS = 1_000_000
MEASURED = (
    *("loss", "grad_norm", "accuracy", "solved", "solved_at", "diverged"),
    *("test_loss", "test_accuracy", "best_epoch", "stopped_at"),
)
# The columns of a result and of its summary, which no knob or record can have.
TAKEN = (
    *(*MEASURED, "data", "fold", "seed", "loss_function"),
    *("runs", "trials", "solved_rate", "solved_low", "solved_high"),
)


def expand(
    recipe: Recipe, grid: Grid | Sequence[Grid] | None
) -> tuple[tuple[str, ...], tuple[Recipe, ...]]:
    """The fields that the grid names, and its distinct settings, the last field varying fastest."""
    grids = [grid or {}] if grid is None or isinstance(grid, Mapping) else grid
    if not grids or not all(isinstance(each, Mapping) for each in grids):
        raise TypeError(f"grid must map fields to lists of values, or be a list of such: {grid!r}")
    for name in itertools.chain(*grids):
        if name not in keys_of(recipe):
            raise ValueError(
                f"unknown grid key {name!r}; choose from {', '.join(keys_of(recipe))}, or declare "
                "a setting of your own in Recipe(knobs={...})"
            )
    listed = [{name: _values(name, values) for name, values in each.items()} for each in grids]
    count = sum(math.prod(map(len, each.values())) for each in listed)
    if count > MOST_SETTINGS:
        raise ValueError(f"the grid has {count:,} settings, and the limit is {MOST_SETTINGS:,}")
    settings = (setting for each in listed for setting in _crossed(recipe, each))
    return tuple(dict.fromkeys(itertools.chain(*listed))), tuple(dict.fromkeys(settings))


def _crossed(recipe: Recipe, grid: dict[str, list[Any]]) -> Iterator[Recipe]:
    """Whether a float is valid doesn't depend on the others, which spares checking each setting."""
    floats = {
        name: values
        for name, values in grid.items()
        if isinstance(recipe.value_of(name), float)
        and all(isinstance(value, Real) and not isinstance(value, bool) for value in values)
    }

    @functools.cache
    def checked(*others: tuple[str, int]) -> Recipe:
        firsts = {name: values[0] for name, values in floats.items()}
        base = recipe.replace(**firsts, **{name: grid[name][place] for name, place in others})
        for name, values in floats.items():
            for value in values[1:]:
                base.replace(**{name: value})
        return base

    for places in itertools.product(*(range(len(values)) for values in grid.values())):
        chosen = dict(zip(grid, places, strict=True))
        own = {name: float(values[chosen.pop(name)]) for name, values in floats.items()}
        yield checked(*chosen.items()).with_floats(own)


def keys_of(recipe: Recipe) -> list[str]:
    """What can tell settings apart: the recipe's fields, with each knob on its own."""
    return [*(name for name in FIELDS if name != "knobs"), *recipe.knobs]


def _values(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"grid[{name!r}] must be a list of values, such as [{values!r}]")
    listed = list(values)
    if not listed:
        raise ValueError(f"grid[{name!r}] has no values")
    if name == "hidden" and isinstance(values, tuple) and isinstance(listed[0], int):
        raise TypeError(
            f"grid['hidden'] = {values} could be one network or several: "
            f"write {[values]} or {[(width,) for width in values]}"
        )
    return listed


def column_of(field: str) -> str:
    """A field's column in a result, where `loss` is taken by the loss's value."""
    return "loss_function" if field == "loss" else field


def as_written(value: object) -> str:
    """A field's value as people write it, and as the command line takes it.

    >>> [as_written(value) for value in ((2,), (16, 16), (), 0.1 + 0.2, "relu")]
    ['2', '16,16', 'none', '0.3', 'relu']
    """
    if isinstance(value, tuple) and all(isinstance(width, int) for width in value):
        return ",".join(map(str, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value)
