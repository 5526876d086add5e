"""From a grid to the settings that it stands for."""

import functools
import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from jaxnet.checks import bounded_list

Grid: TypeAlias = Mapping[str, Any]

MOST_SETTINGS = 1_000_000


class Setting(Hashable, Protocol):
    """What a grid varies: an experiment or a recipe."""

    @property
    def knobs(self) -> Any: ...

    @property
    def grid_keys(self) -> list[str]: ...

    def value_of(self, name: str) -> Any: ...

    def replace(self, **changes: Any) -> Self: ...

    def with_floats(self, values: dict[str, float]) -> Self: ...


S = TypeVar("S", bound=Setting)


class Expanded(NamedTuple, Generic[S]):
    """The fields that a grid names, and its distinct settings."""

    fields: tuple[str, ...]
    settings: tuple[S, ...]


def expand(base: S, grid: Grid | Sequence[Grid] | None) -> Expanded[S]:
    """The distinct settings of a grid, with the last field varying fastest."""
    is_list = not (grid is None or isinstance(grid, Mapping))
    grids: list[Any] = [grid or {}]
    if is_list and isinstance(grid, Iterable):
        grids = bounded_list("the list of grids", grid, MOST_SETTINGS)
    if not grids or not all(isinstance(each, Mapping) for each in grids):
        raise TypeError(f"grid must map fields to lists of values, or be a list of such: {grid!r}")
    fields, keys = tuple(dict.fromkeys(itertools.chain(*grids))), base.grid_keys
    for name in fields:
        if name not in keys:
            raise ValueError(
                f"unknown grid key {name!r}: nothing reads it. Choose from "
                f"{', '.join(keys) or '(there are none)'}, or declare a knob of your own, as a "
                "parameter of your function"
            )
    now = {name: base.value_of(name) for name in fields}
    listed = [_listed(each, now, is_list) for each in grids]
    count = sum(math.prod(map(len, each.values())) for each in listed)
    if count > MOST_SETTINGS:
        raise ValueError(f"the grid has {count:,} settings, and the limit is {MOST_SETTINGS:,}")
    settings = (setting for each in listed for setting in _crossed(base, each, now))
    return Expanded(fields, tuple(dict.fromkeys(settings)))


def _listed(grid: Grid, now: dict[str, Any], is_in_list: bool) -> dict[str, list[Any]]:
    """The grid with a list for each field. Within a list of grids, a value may stand alone."""
    is_plain = is_in_list and not any(
        _is_many(v) and not isinstance(v, tuple) for v in grid.values()
    )
    listed = {}
    for name, values in grid.items():
        takes_tuples = isinstance(now[name], tuple)
        # Of a field that takes tuples, (4, 4) could be one value or two.
        may_be_one = isinstance(values, tuple) and not any(map(_is_many, values))
        if may_be_one and takes_tuples and not is_plain and len(values) > 1:
            raise TypeError(
                f"grid[{name!r}] = {values} could be one value or several: "
                f"write {[values]} or {[(each,) for each in values]}"
            )
        if (may_be_one and takes_tuples) or (is_in_list and not _is_many(values)):
            values = [values]
        if not _is_many(values):
            raise TypeError(f"grid[{name!r}] must be a list of values, such as [{values!r}]")
        listed[name] = bounded_list(f"grid[{name!r}]", values, MOST_SETTINGS)
        if not listed[name]:
            raise ValueError(f"grid[{name!r}] has no values")
    return listed


def _is_many(values: object) -> bool:
    is_scalar = isinstance(values, str) or getattr(values, "ndim", None) == 0
    return isinstance(values, Iterable) and not is_scalar


def _crossed(base: S, grid: dict[str, list[Any]], now: dict[str, Any]) -> Iterator[S]:
    """Every combination of values. Each float is validated once, not once for each setting."""

    def is_float(name: str, value: Any) -> bool:
        kinds = Real if isinstance(now[name], float) else float | np.floating
        return isinstance(value, kinds) and not isinstance(value, bool)

    floats = {
        name: values for name, values in grid.items() if all(is_float(name, v) for v in values)
    }

    @functools.cache
    def checked(*others: tuple[str, int]) -> S:
        firsts = {name: values[0] for name, values in floats.items()}
        first = base.replace(**firsts, **{name: grid[name][place] for name, place in others})
        for name, values in floats.items():
            for value in values[1:]:
                first.replace(**{name: value})
        return first

    for places in itertools.product(*(range(len(values)) for values in grid.values())):
        chosen = dict(zip(grid, places, strict=True))
        own = {name: float(values[chosen.pop(name)]) for name, values in floats.items()}
        yield checked(*chosen.items()).with_floats(own)
