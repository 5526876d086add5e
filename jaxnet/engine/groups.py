"""What the engine is asked to train: groups of runs, each of which one program can serve."""

from dataclasses import dataclass
from typing import TypeAlias

import jax
import numpy as np
from jaxtyping import Int, PyTree, UInt32

from jaxnet.compiler.cost import Cost
from jaxnet.engine.stages import Stages
from jaxnet.experiment.loop import RunInputs

Seeds: TypeAlias = range | UInt32[np.ndarray, " seeds"]
Indices: TypeAlias = Int[np.ndarray, " runs"]


@dataclass(frozen=True, eq=False)
class Group:
    """Runs that share compiled programs: every seed of some settings, on some splits of the data.

    A run has an *index* within its group, and a *number* within the whole sweep. Lengths are in
    steps for an experiment, and for a recipe in epochs of `stride` steps.

    Attributes:
        shared: The arrays that all its runs read.
        floats: The settings' floats, stacked. In all else the settings are the same.
        given: The user's starts and masks, with an entry for each seed or one for all.
        firsts: The number, in the whole sweep, of each setting and split's first run.
        length: How long a run is.
        recorded: The times at which its curves are taken.
        all_recorded: Those times for all groups together: the columns of the sweep's curves.
    """

    stages: Stages
    cost: Cost
    shared: PyTree
    floats: PyTree
    given: PyTree
    splits: Int[np.ndarray, " splits"]
    seeds: Seeds
    firsts: Int[np.ndarray, "settings splits"]
    length: int
    recorded: Int[np.ndarray, " records"]
    all_recorded: Int[np.ndarray, " columns"]
    stride: int = 1

    @property
    def size(self) -> int:
        return self.firsts.size * len(self.seeds)

    @property
    def stops(self) -> Int[np.ndarray, " stops"]:
        """When a run is measured: at its records, and at its end."""
        ends_unrecorded = not len(self.recorded) or self.recorded[-1] < self.length
        return np.append(self.recorded, self.length) if ends_unrecorded else self.recorded

    def numbers(self, indices: Indices) -> Int[np.ndarray, " runs"]:
        first, seed = np.divmod(indices, len(self.seeds))
        return np.asarray(self.firsts.ravel()[first] + seed)

    def inputs(self, indices: Indices) -> RunInputs:
        setting, split, _ = np.unravel_index(indices, (*self.firsts.shape, len(self.seeds)))
        floats = jax.tree.map(lambda values: values[setting], self.floats)
        splits = self.splits[split].astype(np.int32)
        return RunInputs(
            seeds_at(self.seeds, indices), floats, splits, entries_for(self.given, indices)
        )


def entries_for(given: PyTree, runs: Int[np.ndarray, " runs"]) -> PyTree:
    """Each run's own entries, of arrays that have one for each seed or one for all."""
    return jax.tree.map(lambda entries: entries[runs % len(entries)], given)


def seeds_at(seeds: Seeds, runs: Int[np.ndarray, " runs"]) -> UInt32[np.ndarray, " runs"]:
    """The seeds of runs, given by index or by number: in both orders, seeds vary fastest."""
    indices = runs % len(seeds)
    if isinstance(seeds, range):
        return np.asarray(seeds.start + seeds.step * indices, np.uint32)
    return np.asarray(seeds[indices])
