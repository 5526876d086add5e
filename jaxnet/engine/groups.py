"""What the engine is asked to train: groups of runs, each of which one program can serve."""

from dataclasses import dataclass
from typing import TypeAlias

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, UInt32

from jaxnet.engine.stages import Own, Shared, Stages
from jaxnet.training.recipe import Recipe

Seeds: TypeAlias = range | UInt32[np.ndarray, " seeds"]
Places: TypeAlias = Int[np.ndarray, " runs"]


@dataclass(frozen=True, eq=False)
class Group:
    """Every seed of some settings, on some subsets of the rows. Its places count those runs.

    Attributes:
        floats: The settings' floats, stacked. Their other fields and knobs are the same.
        starts: A row for each seed, or one for all. So too `masks`.
        firsts: The number, in the whole sweep, of each setting and subset's first run.
        recorded: The epochs at which curves are taken.
        curve_epochs: The columns of the sweep's curves, which other groups may add to.
    """

    stages: Stages
    shared: Shared
    floats: Recipe
    starts: Float[np.ndarray, "_ parameters"] | None
    masks: Bool[np.ndarray, "_ parameters"] | None
    subsets: Int[np.ndarray, " subsets"]
    seeds: Seeds
    firsts: Int[np.ndarray, "settings subsets"]
    epochs: int
    recorded: list[int]
    curve_epochs: Int[np.ndarray, " epochs"]

    @property
    def size(self) -> int:
        return self.firsts.size * len(self.seeds)

    def numbers(self, places: Places) -> Int[np.ndarray, " runs"]:
        first, seed = np.divmod(places, len(self.seeds))
        return np.asarray(self.firsts.ravel()[first] + seed)

    def own(self, places: Places) -> Own:
        setting, subset, _ = np.unravel_index(places, (*self.firsts.shape, len(self.seeds)))
        recipe = jax.tree.map(lambda values: values[setting], self.floats)
        seeds, subsets = seeds_at(self.seeds, places), self.subsets[subset].astype(np.int32)
        return Own(
            seeds, recipe, subsets, rows_at(self.starts, places), rows_at(self.masks, places)
        )


def rows_at(rows: np.ndarray | None, runs: Int[np.ndarray, " runs"]) -> np.ndarray | None:
    """Each run's own, where there is a row for each seed or one for all."""
    return None if rows is None else rows[runs % len(rows)]


def seeds_at(seeds: Seeds, runs: Int[np.ndarray, " runs"]) -> UInt32[np.ndarray, " runs"]:
    """Seeds vary fastest, among a group's places and among a sweep's numbers."""
    places = runs % len(seeds)
    if isinstance(seeds, range):
        return np.asarray(seeds.start + seeds.step * places, np.uint32)
    return np.asarray(seeds[places])
