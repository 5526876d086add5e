"""Finding near copies, such as repeated measurements of one sample.

They are sets of rows, alike in most columns that matter, whose targets agree better than those of
the nearest other rows. A model that has seen one of a set can recite the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Shaped

from jaxnet.tabular.features.labelled import RowIndices
from jaxnet.tabular.features.splitting.neighbours import (
    Points,
    by_known_values,
    count_mates,
    log_jumps,
    mutual_sets,
    nearest_rows,
    tied_columns,
    tight_clusters,
)

Axes = Bool[np.ndarray, " axes"]
Target = Shaped[np.ndarray, " rows"]

# Fewer or larger sets are kinds of rows, which new rows will be of too, unless they are very tight.
_FEWEST_SETS, _LARGEST_SET = 15, 64
_FEWEST_SMALL_SETS, _SMALL_SET = 8, 16
_FEWEST_TIGHT_SETS, _FEWEST_TIGHT_SETS_OF_CLASSES, _MOST_TIGHT_SETS = 5, 10, 30
# Only this many rows look for their neighbours, unless that shows that all must.
_PROBES = 600
# A number with more values than this is a measurement, and not a setting or a replicate's number.
_FEW_VALUES = 12
_FEW_LABELS = 5
_MOST_ANCHORS = 20


class Replicates(NamedTuple):
    """For each row, a number that it shares with its near copies, and the column that says so."""

    sets: RowIndices
    column: str | None


def find_replicates(columns: pd.DataFrame, y: Target, are_classes: bool) -> Replicates | None:
    """`columns` are floats or categories, and no row is an exact copy of another."""
    counts = columns.nunique()
    is_number = columns.dtypes == np.float64
    ranks = columns.apply(lambda c: c if is_number[c.name] else c.cat.codes).rank(pct=True)
    ranks = ranks.loc[:, (counts > 1) & (is_number | (counts < len(columns) / 2))]
    placing = (is_number | (counts <= _FEW_LABELS))[ranks.columns]
    if len(columns) < 2 * _FEWEST_SETS or placing.sum() < 2:
        return None
    search = _Search(ranks.to_numpy(), placing.to_numpy(), y, are_classes)
    measured = (counts[ranks.columns] > _FEW_VALUES).to_numpy()
    for name in [name for name in ranks.columns[measured] if _may_hold_names(columns[name])]:
        sets = pd.factorize(columns[name], use_na_sentinel=False)[0]
        if search.is_named_by(sets, ranks.columns == name):
            return Replicates(sets, name)
    for axes in search.views(measured):
        found = search.tight_sets(columns[ranks.columns[axes & measured]])
        if found is not None or (found := search.sets_apart(axes)) is not None:
            return Replicates(found, None)
    return None


class _Search:
    """`placing` marks the columns that say where a row lies. Others only tell rows apart."""

    def __init__(self, ranks: Points, placing: Axes, y: Target, are_classes: bool) -> None:
        self.with_gaps, self.ranks = ranks, np.nan_to_num(ranks, nan=0.5)
        self.placing, self.are_classes = placing, are_classes
        self.y = pd.Series(y).rank().to_numpy()
        self.rng = np.random.default_rng(0)
        self.probes = self.rng.permutation(len(ranks))[:_PROBES]
        self.largest = max(
            min(_LARGEST_SET, len(ranks) // _FEWEST_SETS),
            min(_SMALL_SET, len(ranks) // _FEWEST_SMALL_SETS),
        )
        strangers = self.rng.permutation(len(ranks))[:_PROBES]
        self.usual = abs(self.ranks[self.probes] - self.ranks[strangers]).mean(axis=0)

    def is_named_by(self, sets: RowIndices, itself: Axes) -> bool:
        """Whether the rows that share a value of one column are near copies."""
        sizes = np.bincount(sets)
        if not 2 <= np.median(sizes[sets]) <= self.largest:
            return False
        rows, mates = self._pairs(sets)
        if not self._look_alike(rows, mates, ~itself, fewest=3):
            return False
        _, near = nearest_rows(self.ranks[:, self.placing & ~itself], rows, self.largest + 1)
        outsiders = near[np.arange(len(rows)), (sets[near] != sets[rows, None]).argmax(axis=1)]
        return self._give_away(rows, mates, outsiders)

    def views(self, measured: Axes) -> Iterator[Axes]:
        """The measurements that neighbours share, and then all the columns."""
        measured = measured & self.placing
        if measured.sum() >= 2:
            _, near = nearest_rows(self.ranks[:, measured], self.probes, 1)
            spread = np.median(abs(self.ranks[self.probes] - self.ranks[near[:, 0]]), axis=0)
            shared = measured & (spread <= 2 * np.median(spread[measured]))
            yield (shared := shared if shared.sum() >= 2 else measured)
            # Among many readings that differ, the nearest row is seldom a mate.
            tied = measured.copy()
            tied[measured] = tied_columns(self.ranks[:, measured], self.probes, _MOST_ANCHORS)
            if tied.sum() >= 2 and (tied != shared).any():
                yield tied
        if (measured != self.placing).any():
            yield self.placing

    def sets_apart(self, axes: Axes) -> RowIndices | None:
        """The sets that a gap divides from all other rows, if they are near copies."""
        points = self.ranks[:, axes]
        distances, near = nearest_rows(points, self.probes, max(16, 2 * self.largest))
        jumps = log_jumps(distances)
        # Among rows scattered at random, in any number of dimensions, these are all about equal.
        heights = jumps.mean(axis=0) * np.arange(1, jumps.shape[1] + 1)
        usual = heights[len(heights) // 2 :].mean()
        stands_out = heights[: self.largest - 1] > (1.3 + 10 / np.sqrt(len(jumps))) * usual
        if not (usual and stands_out.any()):
            return None
        counts = count_mates(jumps, stands_out, usual)
        rows, near, counts = (each[counts > 0] for each in (self.probes, near, counts))
        mates = near[np.arange(len(rows)), self.rng.integers(counts)]
        if not (
            len(rows) >= _FEWEST_SETS
            and self._look_alike(rows, mates, np.ones_like(self.placing), fewest=2)
            and self._give_away(rows, mates, near[np.arange(len(rows)), counts])
            and not self._are_as_near_by_chance(points, distances[:, 0])
        ):
            return None
        return self._gather(axes, stands_out, usual)

    def tight_sets(self, measurements: pd.DataFrame) -> RowIndices | None:
        """A few large sets, within which the measurements only jitter."""
        if measurements.shape[1] < 2:
            return None
        # Ranks would spread a large set out.
        points = ((measurements - measurements.mean()) / measurements.std()).fillna(0).to_numpy()
        if (sets := tight_clusters(points, self.probes, _MOST_TIGHT_SETS)) is None:
            return None
        fewest = _FEWEST_TIGHT_SETS_OF_CLASSES if self.are_classes else _FEWEST_TIGHT_SETS
        sizes = np.bincount(sets)
        if np.sum(sizes > max(_SMALL_SET, sizes.max() / 4)) < fewest:
            return None
        rows, mates = self._pairs(sets)
        nearest = nearest_rows(points, self.probes, 1)[0][:, 0]
        are_copies = (
            not self._move_the_target(rows, mates).any()
            and self._give_away(rows, mates, self.rng.permutation(rows))
            and not self._are_as_near_by_chance(points, nearest)
        )
        return sets if are_copies else None

    def _pairs(self, sets: RowIndices) -> tuple[RowIndices, RowIndices]:
        """The probes that aren't alone in their sets, and a mate for each."""
        sizes = np.bincount(sets)
        rows = self.probes[sizes[sets[self.probes]] > 1]
        order = np.lexsort([self.rng.random(len(sets)), sets])
        first, place = (np.cumsum(sizes) - sizes)[sets[rows]], np.argsort(order)[rows]
        return rows, order[first + (place - first + 1) % sizes[sets[rows]]]

    def _gather(
        self, axes: Axes, stands_out: Bool[np.ndarray, " sizes"], usual: float
    ) -> RowIndices | None:
        """Every row's set, now that the probes have shown at which sizes there are gaps."""
        distances, near = nearest_rows(self.ranks[:, axes], np.arange(len(self.y)), self.largest)
        if np.isnan(self.with_gaps[:, axes]).any():
            distances, near = by_known_values(self.with_gaps[:, axes], near)
        counts = count_mates(log_jumps(distances), stands_out, usual)
        sets = mutual_sets(near, counts)
        sizes = np.bincount(sets)[sets]
        # On a grid or along a curve, mates of mates are no mates.
        closed = (sizes > 1) & (sizes <= counts + 1)
        if closed.sum() < max(2 * _FEWEST_SETS, (sizes > 1).sum() / 3):
            return None
        # Noise blurs some gaps. It does less harm to join two sets than to divide one.
        reach = np.quantile(distances[closed, counts[closed] - 1], 0.95)
        within = (distances <= reach).sum(axis=1).clip(max=int(np.median(counts[closed])))
        wider = mutual_sets(near, np.maximum(counts, within))
        return np.where(np.bincount(wider)[wider] <= 2 * self.largest, wider, len(sets) + sets)

    def _look_alike(self, rows: RowIndices, mates: RowIndices, judged: Axes, fewest: int) -> bool:
        alike = abs(self.ranks[rows] - self.ranks[mates]).mean(axis=0) < 0.6 * self.usual
        # Who took a reading, or how warm the room was, makes no new sample unless it matters.
        differing = ~alike & self._move_the_target(rows, mates)
        if differing.any() and np.var(self.y[rows] - self.y[mates]) > 0.4 * self.y.var():
            differing = ~alike
        return bool((alike & judged & self.placing).sum() >= max(fewest, differing.sum() + 1))

    def _move_the_target(self, rows: RowIndices, mates: RowIndices) -> Axes:
        """The columns whose differences between mates go with the target's, in sign or size."""
        dx, dy = self.ranks[rows] - self.ranks[mates], self.y[rows] - self.y[mates]
        products = (
            np.stack([dx, abs(dx) - abs(dx).mean(axis=0)])
            * np.stack([dy, abs(dy) - abs(dy).mean()])[..., None]
        )
        return np.asarray(
            (abs(products.sum(axis=1)) > 4 * np.linalg.norm(products, axis=1)).any(axis=0)
        )

    def _give_away(self, rows: RowIndices, mates: RowIndices, outsiders: RowIndices) -> bool:
        """Whether a mate's target is clearly a better guess than that of the nearest other row."""
        misses = self.y[rows] - self.y[np.stack([mates, outsiders, self.rng.permutation(rows)])]
        inside, outside, blind = np.sign(misses) ** 2 if self.are_classes else misses**2
        gains = outside - inside
        matters = max(0.2 * outside.mean(), 0.03 * blind.mean())
        return bool(gains.mean() > max(matters, 2 * gains.std() / np.sqrt(len(rows))))

    def _are_as_near_by_chance(self, points: Points, nearest: Float[np.ndarray, " probes"]) -> bool:
        """Few values repeat their combinations, shuffled or not, and will in new rows too."""
        chance = nearest_rows(self.rng.permuted(points, axis=0), self.probes, 1)[0]
        shares = [0.1, 0.5]
        return bool((np.quantile(nearest, shares) >= 0.8 * np.quantile(chance, shares)).all())


def _may_hold_names(column: pd.Series) -> bool:
    """Text, or numbers that were counted off."""
    return column.dtype == "category" or bool(np.median(np.diff(np.unique(column.dropna()))) == 1)
