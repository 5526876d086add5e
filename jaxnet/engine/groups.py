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
Places: TypeAlias = Int[np.ndarray, " runs"]


@dataclass(frozen=True, eq=False)
class Group:
    """Every seed of some settings, on some splits of the data. Its places count those runs.

    Lengths are in the sweep's own unit of time, which is `stride` steps.

    Attributes:
        shared: The arrays that all its runs read.
        floats: The settings' floats, stacked. In all else the settings are the same.
        given: Arrays with an entry for each seed, or one for all.
        firsts: The number, in the whole sweep, of each setting and split's first run.
        length: How long a run is.
        recorded: When its curves are taken.
        all_recorded: When any group's are: the columns of the sweep's curves.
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

    def numbers(self, places: Places) -> Int[np.ndarray, " runs"]:
        first, seed = np.divmod(places, len(self.seeds))
        return np.asarray(self.firsts.ravel()[first] + seed)

    def inputs(self, places: Places) -> RunInputs:
        setting, split, _ = np.unravel_index(places, (*self.firsts.shape, len(self.seeds)))
        floats = jax.tree.map(lambda values: values[setting], self.floats)
        splits = self.splits[split].astype(np.int32)
        return RunInputs(seeds_at(self.seeds, places), floats, splits, given_to(self.given, places))


def given_to(given: PyTree, runs: Int[np.ndarray, " runs"]) -> PyTree:
    """Each run's own entries, of arrays that have one for each seed or one for all."""
    return jax.tree.map(lambda entries: entries[runs % len(entries)], given)


def seeds_at(seeds: Seeds, runs: Int[np.ndarray, " runs"]) -> UInt32[np.ndarray, " runs"]:
    """Seeds vary fastest, among a group's places and among a sweep's numbers."""
    places = runs % len(seeds)
    if isinstance(seeds, range):
        return np.asarray(seeds.start + seeds.step * places, np.uint32)
    return np.asarray(seeds[places])
