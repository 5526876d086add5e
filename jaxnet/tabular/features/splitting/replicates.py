"""Finding exact copies of rows, and near copies such as repeated measurements of one sample.

A cluster of rows that lies apart is a candidate, and the mixed model decides.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from jaxnet.tabular.features.schema import Examples, RowIndices
from jaxnet.tabular.features.splitting.mixed_model import MixedModel

Points = Float[np.ndarray, "points axes"]
Distances = Float[np.ndarray, "rows count"]
Neighbours = Int[np.ndarray, "rows count"]

# A row is repeated by chance if independent columns would give it at least this often.
_CHANCE = 0.05
# Inputs that independent columns would give this often nearly always repeat.
_CROWDED = 4
# Fewer or larger sets are categories, which new rows will share, unless they are very tight.
_FEWEST_SETS, _LARGEST_SET = 15, 64
_FEWEST_SMALL_SETS, _SMALL_SET = 8, 16
_FEWEST_TIGHT_SETS, _FEWEST_TIGHT_SETS_OF_CLASSES, _MOST_TIGHT_SETS = 5, 10, 30
# Neighbours are first found for a sample, and for all rows only if the sample shows clusters.
_SAMPLE = 600
# A number with more values than this is a measurement, and not a setting or a replicate's number.
_FEW_VALUES = 12
_FEW_LABELS = 5
_MOST_ANCHORS = 20


def find_copies(examples: Examples) -> RowIndices:
    """For each row, a number that it shares with its copies.

    A table of a few yes/no columns repeats rows by chance, as new data will. Holding such rows out
    together would hide whole combinations from training, so they count as copies only if far more
    rows repeat than chance explains.
    """
    # No member sees a label that appears once, such as an identifier, so it sets no row apart.
    labels = (c.where(c.duplicated(keep=False)) for c in map(pd.Series, examples.cells.labels.T))
    columns = (*examples.cells.numbers.T, *labels, examples.y)
    *inputs, target = (pd.factorize(column, use_na_sentinel=False)[0] for column in columns)
    pattern = np.zeros(len(target), np.int64)
    for codes in (*inputs, target):
        pattern, _ = pd.factorize(pattern * len(pattern) + codes)
    like_inputs = math.prod(map(_frequencies, inputs), start=np.full(len(pattern), len(pattern)))
    by_chance = like_inputs * _frequencies(target) > _CHANCE
    # Chance would leave many of these rows alone, even if the inputs decide the target.
    borderline = by_chance & (like_inputs < _CROWDED)
    expected = np.exp(-like_inputs[borderline]).sum()
    if np.sum(np.bincount(pattern)[pattern[borderline]] == 1) < expected - 4 * np.sqrt(expected):
        by_chance &= ~borderline
    by_chance |= pattern.max() < 10
    return pd.factorize(np.where(by_chance, -1 - np.arange(len(pattern)), pattern))[0]


def _frequencies(codes: RowIndices) -> Float[np.ndarray, " rows"]:
    """For each row, the share of rows that have its value."""
    return np.asarray(np.bincount(codes)[codes] / len(codes))


def propose_replicates(model: MixedModel) -> Iterator[RowIndices]:
    """Ways to number the rows, so that each shares its number with its copies and near copies."""
    firsts, classes = np.unique(model.copies, return_index=True)[1], model.examples.classes
    y = model.examples.y[firsts]
    for sets in _candidates(model.columns.iloc[firsts], pd.Series(y).rank(), bool(classes)):
        # A class needs three sets: one each for training, validation and testing.
        if not classes or pd.Series(sets).groupby(y).transform("nunique").median() >= 3:
            yield pd.factorize(sets[model.copies])[0]


def _candidates(columns: pd.DataFrame, y: pd.Series, are_classes: bool) -> Iterator[RowIndices]:
    counts, is_number = columns.nunique(), columns.dtypes == np.float64
    columns = columns.loc[:, (counts > 1) & (is_number | (counts <= _FEW_LABELS))]
    if len(columns) < 2 * _FEWEST_SETS or columns.shape[1] < 2:
        return
    values = columns.apply(lambda c: c if c.dtype == float else c.cat.codes)
    ranks = values.rank(pct=True).to_numpy()
    sample = np.random.default_rng(0).permutation(len(ranks))[:_SAMPLE]
    measured = np.flatnonzero(counts[columns.columns] > _FEW_VALUES)
    subsets = []
    if len(measured) >= 2:
        # Standardized values are used here, as ranks would spread a large, tight set out.
        points = ((values - values.mean()) / values.std()).fillna(0).to_numpy()[:, measured]
        fewest = _FEWEST_TIGHT_SETS_OF_CLASSES if are_classes else _FEWEST_TIGHT_SETS
        for sets in _tight_sets(points, sample, fewest):
            # Sets in which the target varies much are regimes, which new rows will be in too.
            if y.groupby(sets).var().mean() < 0.3 * y.var():
                yield sets
        filled = np.nan_to_num(ranks[:, measured], nan=0.5)
        subsets = [measured[axes] for axes in _column_subsets(filled, sample)]
    for axes in dict.fromkeys(map(tuple, (*subsets, range(ranks.shape[1])))):
        if len(axes) >= 2:
            yield from _isolated_sets(ranks[:, axes], sample)


def _column_subsets(ranks: Points, sample: RowIndices) -> Iterator[Bool[np.ndarray, " axes"]]:
    """Columns in which replicates may agree, judged by nearest rows and then by adjacent rows."""
    spread = np.median(abs(ranks[sample] - ranks[_nearest(ranks, sample, 1)[1][:, 0]]), axis=0)
    yield spread <= 2 * np.median(spread)
    # With many noisy columns, a row's nearest neighbour is seldom its replicate.
    places = sample.clip(min=1)
    # Ranks of rows taken at random are a third apart.
    tied = abs(ranks[places] - ranks[places - 1]).mean(axis=0) < 0.22
    for anchor, column in enumerate(ranks.T[:_MOST_ANCHORS]):
        order = np.argsort(column, kind="stable")
        agree = (abs(ranks[order[places]] - ranks[order[places - 1]]) < 0.025).mean(axis=0)
        tied |= (agree > 0.2) & (np.arange(len(tied)) != anchor)
    yield tied


def _tight_sets(points: Points, sample: RowIndices, fewest: int) -> Iterator[RowIndices]:
    """A few large sets, if the gaps between them are far wider than any within them."""
    tree = linkage(points[sample], "single")
    gaps = tree[::-1, 2][:_MOST_TIGHT_SETS]
    if (is_wide := gaps[:-1] > 2 * gaps[1:] + 0.01 * gaps[0]).any():
        clusters = fcluster(tree, np.flatnonzero(is_wide)[-1] + 2, "maxclust")
        nearest = NearestNeighbors(n_neighbors=1).fit(points[sample]).kneighbors(points)[1]
        sizes = np.bincount(sets := clusters[nearest[:, 0]])
        if np.sum(sizes > max(_SMALL_SET, sizes.max() / 4)) >= fewest:
            yield sets


def _isolated_sets(ranks: Points, sample: RowIndices) -> Iterator[RowIndices]:
    """Small sets of rows, each divided from all other rows by a jump in distance."""
    points, rows = np.nan_to_num(ranks, nan=0.5), len(ranks)
    most = max(min(_LARGEST_SET, rows // _FEWEST_SETS), min(_SMALL_SET, rows // _FEWEST_SMALL_SETS))
    # For rows scattered at random, in any number of dimensions, the mean jumps are about equal.
    heights = _jumps(_nearest(points, sample, max(16, 2 * most))[0]).mean(axis=0)
    usual = heights[len(heights) // 2 :].mean()
    stands_out = heights[: most - 1] > (1.3 + 10 / np.sqrt(len(sample))) * usual
    if not (usual and stands_out.any() and _is_clustered(points, sample)):
        return
    distances, near = _nearest(points, np.arange(rows), most)
    if np.isnan(ranks).any():
        distances, near = _by_known_values(ranks, near)
    # A row's replicates are its neighbours before the widest jump, if that is beyond chance.
    jumps = _jumps(distances)
    widths = np.where(jumps > np.where(stands_out, 1, 8) * usual, jumps / np.arange(1, most), 0)
    counts = np.where(widths.any(axis=1), widths.argmax(axis=1) + 1, 0)
    sizes = np.bincount(sets := _mutual_sets(near, counts))[sets]
    # On a grid or along a curve, links form long chains, which are no sets of replicates.
    closed = (sizes > 1) & (sizes <= counts + 1)
    if closed.sum() >= max(2 * _FEWEST_SETS, (sizes > 1).sum() / 3):
        # Noise blurs some gaps. It does less harm to join two sets than to divide one.
        reach = np.quantile(distances[closed, counts[closed] - 1], 0.95)
        within = (distances <= reach).sum(axis=1).clip(max=int(np.median(counts[closed])))
        wider = _mutual_sets(near, np.maximum(counts, within))
        yield np.where(np.bincount(wider)[wider] <= 2 * most, wider, rows + sets)


def _is_clustered(points: Points, sample: RowIndices) -> bool:
    """Whether rows lie closer than with each column shuffled. Discrete columns alone don't."""
    shuffled = np.random.default_rng(0).permuted(points, axis=0)
    own, chance = (np.quantile(_nearest(p, sample, 1)[0], [0.1, 0.5]) for p in (points, shuffled))
    return bool((own < 0.8 * chance).any())


def _nearest(points: Points, rows: RowIndices, count: int) -> tuple[Distances, Neighbours]:
    """The nearest other rows to each of `rows`, and their distances."""
    index = NearestNeighbors(algorithm="kd_tree" if points.shape[1] <= 4 else "brute").fit(points)
    distances, near = index.kneighbors(points[rows], count + 1)
    # Among equal points a row may come anywhere in its own list, or not at all.
    others = np.argsort(near == rows[:, None], axis=1, kind="stable")[:, :count]
    return np.take_along_axis(distances, others, 1).round(6), np.take_along_axis(near, others, 1)


def _by_known_values(points: Points, near: Neighbours) -> tuple[Distances, Neighbours]:
    """The same neighbours, sorted by their distance in the columns that both rows have."""
    total, known = np.zeros((2, *near.shape))
    for column in points.T:
        squares = (column[:, None] - column[near]) ** 2
        total, known = total + np.nan_to_num(squares), known + np.isfinite(squares)
    distances = np.sqrt(np.divide(total, known, out=np.ones(near.shape), where=known > 1))
    order = np.argsort(distances, axis=1)
    return np.take_along_axis(distances, order, 1), np.take_along_axis(near, order, 1)


def _jumps(distances: Distances) -> Float[np.ndarray, "rows jumps"]:
    """The log ratio of each distance to the one before, times its rank, with tiny ones blurred."""
    blurred = np.hypot(distances, 0.03 * distances[:, -1:]) + 1e-9
    return np.asarray(np.diff(np.log(blurred), axis=1) * np.arange(1, distances.shape[1]))


def _mutual_sets(near: Neighbours, counts: RowIndices) -> RowIndices:
    """Connected sets, where two rows link if each is among the other's `counts` nearest."""
    rows, places = np.nonzero(np.arange(near.shape[1]) < counts[:, None])
    links = coo_array((np.ones(len(rows)), (rows, near[rows, places])), shape=(len(near),) * 2)
    return np.asarray(connected_components(links.multiply(links.T), directed=False)[1])
