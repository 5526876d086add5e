"""Where the results of a sweep gather while it runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnet.storage.archive import Arrays

# Each array's shape for one run, and its type.
ColumnTypes = dict[str, tuple[tuple[int, ...], Any]]
RunNumbers = Int[np.ndarray, " runs"]


@dataclass(eq=False)
class Outcomes:
    """`columns` have a row for each run of the plan. What a run doesn't have is NaN.

    Networks differ in size, so they lie end to end in `parameters`, in the order of the runs.
    `lengths` gives their size in each cell, and is zero if they aren't kept.
    """

    done: Bool[np.ndarray, " runs"]
    columns: Arrays
    lengths: Int[np.ndarray, " cells"]
    parameters: Float[np.ndarray, " all"]

    def __post_init__(self) -> None:
        self._seeds = len(self.done) // len(self.lengths)
        self._starts = (np.cumsum(self.lengths) - self.lengths) * self._seeds

    @classmethod
    def empty(
        cls, schema: ColumnTypes, lengths: Int[np.ndarray, " cells"], seeds: int, dtype: Any
    ) -> "Outcomes":
        runs = len(lengths) * seeds
        columns = {
            name: np.full((runs, *shape), np.nan if np.dtype(kind).kind == "f" else 0, kind)
            for name, (shape, kind) in schema.items()
        }
        return cls(np.zeros(runs, bool), columns, lengths, np.zeros(lengths.sum() * seeds, dtype))

    def put(
        self, numbers: RunNumbers, columns: Arrays, parameters: Float[np.ndarray, "..."]
    ) -> None:
        for name, values in columns.items():
            self.columns[name][numbers] = values
        if self.parameters.size:
            self.parameters[self._places(numbers)] = parameters.ravel()
        self.done[numbers] = True

    def take(self, numbers: RunNumbers) -> tuple[Arrays, Float[np.ndarray, " all"]]:
        """What `put` would need to restore these runs."""
        columns = {name: values[numbers] for name, values in self.columns.items()}
        return columns, self.parameters_of(numbers)

    def parameters_of(self, numbers: RunNumbers) -> Float[np.ndarray, " all"]:
        return self.parameters[self._places(numbers)].copy()

    def _places(self, numbers: RunNumbers) -> slice | Int[np.ndarray, " all"]:
        cells, seeds = np.divmod(numbers, self._seeds)
        lengths = self.lengths[cells]
        firsts = self._starts[cells] + seeds * lengths
        if len(numbers) and (np.diff(numbers) == 1).all():
            return slice(firsts[0], firsts[-1] + lengths[-1])
        shifts = firsts - (np.cumsum(lengths) - lengths)
        return np.asarray(np.repeat(shifts, lengths) + np.arange(lengths.sum()))
