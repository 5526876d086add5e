"""From a grid to the settings that it stands for, and the labels that they get in a table."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from jaxnet.checks import check_name
from jaxnet.network.activations import Activation
from jaxnet.network.losses import Loss
from jaxnet.training.recipe import FIELDS, Recipe

Grid: TypeAlias = Mapping[str, Iterable[Any]]

MOST_SETTINGS = 1_000_000


def expand(
    recipe: Recipe, grid: Grid | Sequence[Grid] | None
) -> tuple[tuple[str, ...], tuple[Recipe, ...]]:
    """The fields that the grid names, and its distinct settings, the last field varying fastest."""
    grids = [grid or {}] if grid is None or isinstance(grid, Mapping) else grid
    if not grids or not all(isinstance(each, Mapping) for each in grids):
        raise TypeError(f"grid must map fields to lists of values, or be a list of such: {grid!r}")
    listed = [{name: _values(name, values) for name, values in each.items()} for each in grids]
    count = sum(math.prod(map(len, each.values())) for each in listed)
    if count > MOST_SETTINGS:
        raise ValueError(f"the grid has {count:,} settings, and the limit is {MOST_SETTINGS:,}")
    settings = (
        recipe.replace(**dict(zip(each, values, strict=True)))
        for each in listed
        for values in itertools.product(*each.values())
    )
    return tuple(dict.fromkeys(itertools.chain(*listed))), tuple(dict.fromkeys(settings))


def _values(name: str, values: Any) -> list[Any]:
    check_name("grid key", name, FIELDS)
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


def is_code(value: object) -> bool:
    return callable(value) or isinstance(value, Activation | Loss)


def name_functions(values: Iterable[Any]) -> dict[Any, str]:
    """A distinct name for each of the users' functions among `values`."""
    names: dict[Any, str] = {}
    for value in values:
        if is_code(value) and value not in names:
            stem = name_of(value)
            candidates = itertools.chain([stem], (f"{stem} #{n}" for n in itertools.count(2)))
            names[value] = next(name for name in candidates if name not in names.values())
    return names


def name_of(code: Any) -> str:
    if isinstance(code, Activation | Loss):
        return code.name
    if isinstance(code, functools.partial):
        given = [f"{k}={name_of(v) if is_code(v) else v}" for k, v in code.keywords.items()]
        return f"{name_of(code.func)}({', '.join(given)})"
    return str(getattr(code, "__name__", type(code).__name__))
