"""The settings that a search may try, as points of a unit cube with an axis for each name."""

import math
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeAlias

import numpy as np
import scipy
from jaxtyping import Float

from jaxnet.checks import type_name
from jaxnet.stats.labels import as_written, listing
from jaxnet.sweeps.grid import Expanded, S

Points: TypeAlias = Float[np.ndarray, "_ axes"]

# No point is nearer than this to an end of a distribution, which may be infinite or invalid.
MARGIN = 1e-4
# Whole numbers are thinned until the space has about this many programs.
_MOST_PROGRAMS, _FEWEST_VALUES, _MOST_VALUES = 16, 3, 8


class Axis(NamedTuple):
    """One setting's range: a continuous `distribution`, or `values`, unordered if from a list."""

    name: str
    distribution: Any = None
    values: tuple[Any, ...] = ()
    is_ordered: bool = True

    def places(self, coordinates: Float[np.ndarray, " points"]) -> np.ndarray:
        """The indices in `values` of coordinates in [0, 1)."""
        return np.asarray(coordinates * len(self.values), int)


class Space(Generic[S]):
    """A checked search space. `notes` say which ranges of whole numbers were thinned."""

    def __init__(self, base: S, space: Mapping[str, Any]) -> None:
        if not isinstance(space, Mapping):
            raise TypeError(
                f"space must map names to lists or SciPy distributions, not be a {type_name(space)}"
            )
        if not space:
            raise ValueError("space is empty: name a setting, as in {'learning_rate': [0.01, 0.1]}")
        self.base, self.notes, self._kinds = base, list[str](), dict[tuple[int, ...], S]()
        axes = {name: _axis(base, name, given) for name, given in space.items()}
        whole = [name for name, axis in axes.items() if hasattr(axis.distribution, "pmf")]
        programs = math.prod(len(axis.values) for axis in axes.values() if _compiles(axis))
        most = int(((_MOST_PROGRAMS + 0.5) / programs) ** (1 / max(len(whole), 1)))
        for name in whole:
            axes[name] = self._thinned(axes[name], min(max(most, _FEWEST_VALUES), _MOST_VALUES))
        self.axes = list(axes.values())
        self._check_ends()

    def snapped(self, points: Points) -> Points:
        """The distinct settings among these, in their order, each as one point."""
        points = points.clip(MARGIN, 1 - MARGIN)
        for column, axis in zip(points.T, self.axes, strict=True):
            if axis.values:
                column[:] = (axis.places(column) + 0.5) / len(axis.values)
        return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]

    def around(self, parents: Points, count: int, random: np.random.Generator) -> Points:
        """New points, spread about the parents less widely than those are about each other."""
        normal = scipy.special.ndtri(parents)
        picks = random.integers(len(parents), size=(3, count))
        own, first, second = normal[picks]
        # As in differential evolution, so that the spread follows a valley that lies aslant.
        spread = 0.5 * (first - second) + 0.2 * random.normal(0, normal.std(0), own.shape)
        points = scipy.special.ndtr(0.7 * own + 0.3 * normal.mean(0) + spread)
        points[0] = scipy.special.ndtr(np.median(normal, 0))
        for column, kept, axis in zip(points.T, parents[picks[0]].T, self.axes, strict=True):
            if not axis.is_ordered:
                column[:] = kept
            if axis.values:
                column[:] = np.where(random.random(count) < 0.1, random.random(count), column)
        return np.asarray(points)

    def values_at(self, points: Points) -> dict[str, list[Any]]:
        return {
            axis.name: [axis.values[place] for place in axis.places(column)]
            if axis.values
            else axis.distribution.ppf(column).tolist()
            for column, axis in zip(points.T, self.axes, strict=True)
        }

    def settings_at(self, points: Points) -> Expanded[S]:
        """The settings at these points. Floats skip validation, which costs as much as a run."""
        values = self.values_at(points)
        floats = [axis.name for axis in self.axes if not _compiles(axis)]
        places = np.array(
            [a.places(c) * _compiles(a) for a, c in zip(self.axes, points.T, strict=True)]
        )
        settings = []
        for index, kind in enumerate(map(tuple, places.T.tolist())):
            if kind not in self._kinds:
                self._kinds[kind] = self.base.replace(**{n: v[index] for n, v in values.items()})
            settings.append(self._kinds[kind].with_floats({n: values[n][index] for n in floats}))
        return Expanded(tuple(values), tuple(settings))

    def _thinned(self, axis: Axis, most: int) -> Axis:
        low, high = axis.distribution.ppf([MARGIN, 1 - MARGIN])
        values = np.arange(low, high + 1) if high - low < most else None
        if values is None:
            values = np.unique(axis.distribution.ppf(np.linspace(MARGIN, 1 - MARGIN, most)))
            self.notes.append(
                f"Each {axis.name} needs a program of its own, so only "
                f"{listing((f'{each:.0f}' for each in values), _MOST_VALUES)} were tried."
            )
        return Axis(axis.name, values=tuple(map(int, values)))

    def _check_ends(self) -> None:
        """Refuse an axis with an invalid end, trying each with the other axes at their middles."""
        middle = {n: v[0] for n, v in self.values_at(np.full((1, len(self.axes)), 0.5)).items()}
        for axis in self.axes:
            ends = axis.values or axis.distribution.ppf([MARGIN, 1 - MARGIN]).tolist()
            for value in ends:
                try:
                    if axis.distribution and not math.isfinite(value):
                        raise ValueError("check its parameters")
                    self.base.replace(**middle | {axis.name: value})
                except (TypeError, ValueError) as error:
                    raise ValueError(
                        f"space[{axis.name!r}] reaches {as_written(value)}, which can't be used: "
                        f"{error}"
                    ) from None


def _axis(base: S, name: str, given: Any) -> Axis:
    if name not in base.grid_keys:
        raise ValueError(
            f"unknown name {name!r} in space: nothing reads it. Choose from "
            f"{', '.join(base.grid_keys) or '(there are none)'}"
        )
    if hasattr(given, "ppf"):
        return Axis(name, given)
    if not isinstance(given, list | range | np.ndarray):
        raise TypeError(
            f"space[{name!r}] must be a list of values or a SciPy distribution, such as "
            f"scipy.stats.loguniform(1e-4, 1), not {given!r}"
        )
    if not len(given):
        raise ValueError(f"space[{name!r}] has no values")
    if isinstance(given, range) and given.step == 1:
        return Axis(name, scipy.stats.randint(given.start, given.stop))
    if isinstance(base.value_of(name), float):
        given = [float(each) if type(each) is int else each for each in given]
    values = given.tolist() if isinstance(given, np.ndarray) else given
    return Axis(name, values=tuple(values), is_ordered=False)


def _compiles(axis: Axis) -> bool:
    """Whether each of its values needs a program of its own."""
    return not all(isinstance(value, float) for value in axis.values)
