"""Where the results of a sweep gather while it runs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Bool, Int, Shaped

from jaxnet.storage.archive import Arrays

# Each array's shape for one run, and its type.
ColumnTypes: TypeAlias = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]
RunNumbers = Int[np.ndarray, " runs"]


@dataclass(eq=False)
class Outcomes:
    """The result arrays of a sweep. `columns` have an entry for each run, or NaN if it has none.

    Kept states differ in size, so they are concatenated in `states`, in the order of the runs.
    `lengths` gives the size of one for each setting and split, and is zero if nothing is kept.
    """

    done: Bool[np.ndarray, " runs"]
    columns: Arrays
    lengths: Int[np.ndarray, " cells"]
    states: Shaped[np.ndarray, " all"]

    def __post_init__(self) -> None:
        self._seeds = len(self.done) // len(self.lengths)
        self._starts = (np.cumsum(self.lengths) - self.lengths) * self._seeds

    @classmethod
    def empty(
        cls, schema: ColumnTypes, lengths: Int[np.ndarray, " cells"], seeds: int, dtype: Any
    ) -> "Outcomes":
        runs = len(lengths) * seeds
        columns = {
            name: np.full((runs, *shape), np.nan if kind.kind == "f" else 0, kind)
            for name, (shape, kind) in schema.items()
        }
        return cls(np.zeros(runs, bool), columns, lengths, np.zeros(lengths.sum() * seeds, dtype))

    def put(self, numbers: RunNumbers, columns: Arrays, states: Shaped[np.ndarray, "..."]) -> None:
        for name in columns.keys() & self.columns.keys():
            # Another setting's arrays may be larger.
            corner: Any = numbers, *map(slice, columns[name].shape[1:])
            self.columns[name][corner] = columns[name]
        if self.states.size:
            self.states[self._indices(numbers)] = states.ravel()
        self.done[numbers] = True

    def take(self, numbers: RunNumbers) -> tuple[Arrays, Shaped[np.ndarray, " all"]]:
        """What `put` would need to restore these runs."""
        columns = {name: values[numbers] for name, values in self.columns.items()}
        return columns, self.states_of(numbers)

    def states_of(self, numbers: RunNumbers) -> Shaped[np.ndarray, " all"]:
        return self.states[self._indices(numbers)].copy()

    def _indices(self, numbers: RunNumbers) -> slice | Int[np.ndarray, " all"]:
        cells, seeds = np.divmod(numbers, self._seeds)
        lengths = self.lengths[cells]
        firsts = self._starts[cells] + seeds * lengths
        if len(numbers) and (np.diff(numbers) == 1).all():
            return slice(firsts[0], firsts[-1] + lengths[-1])
        shifts = firsts - (np.cumsum(lengths) - lengths)
        return np.asarray(np.repeat(shifts, lengths) + np.arange(lengths.sum()))


def common_types(groups: Iterable[Arrays]) -> ColumnTypes:
    """Types that can hold the columns of every group."""
    schema: ColumnTypes = {}
    for columns in groups:
        for name, values in columns.items():
            shape, kind = schema.get(name, (values.shape[1:], values.dtype))
            if len(shape) != values.ndim - 1:
                raise ValueError(
                    f"{name.partition('/')[2]!r} must have as many axes in every setting"
                )
            schema[name] = (
                tuple(map(max, shape, values.shape[1:])),
                np.promote_types(kind, values.dtype),
            )
    return schema


def bytes_per_run(schema: ColumnTypes) -> int:
    return sum(math.prod(shape) * kind.itemsize for shape, kind in schema.values())
