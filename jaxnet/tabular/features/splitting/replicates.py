"""Finding exact copies of rows, and near copies such as repeated measurements of one sample.

A cluster of rows that lies apart is a candidate, and the mixed model decides.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array, eye_array
from sklearn.cluster import HDBSCAN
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
_MANY_SETS, _LARGEST_SET = 15, 64
# Neighbours are first found for a sample, and for all rows only if the sample shows clusters.
_SAMPLE, _SMALL_SAMPLE = 600, 160
# A number with more values than this is a measurement, and not a setting or a replicate's number.
_FEW_VALUES = 12
_FEW_LABELS, _MOST_ANCHORS = 5, 20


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
    *shares, of_target = (np.bincount(codes)[codes] / len(codes) for codes in (*inputs, target))
    like_inputs = math.prod(shares, start=np.full(len(pattern), len(pattern)))
    by_chance = like_inputs * of_target > _CHANCE
    # Chance would leave many of these rows alone, even if the inputs decide the target.
    borderline = by_chance & (like_inputs < _CROWDED)
    expected = np.exp(-like_inputs[borderline]).sum()
    if np.sum(np.bincount(pattern)[pattern[borderline]] == 1) < expected - 4 * np.sqrt(expected):
        by_chance &= ~borderline
    by_chance |= pattern.max() < 10
    return pd.factorize(np.where(by_chance, -1 - np.arange(len(pattern)), pattern))[0]


def propose_replicates(model: MixedModel) -> Iterator[RowIndices]:
    """Ways to number the rows, so that each shares its number with its copies and near copies."""
    firsts, classes = np.unique(model.copies, return_index=True)[1], model.examples.classes
    y = pd.Series(model.examples.y[firsts]).rank()
    sample = np.random.default_rng(0).permutation(len(y))[:_SAMPLE]
    few = sample[:_SMALL_SAMPLE]  # in which large sets are small
    for view in _views(model.columns.iloc[firsts], sample):
        points = np.nan_to_num(view)
        if width := _set_width(points, sample) or _set_width(points[few], np.arange(len(few))):
            sizes = np.bincount(sets := _clusters(view, width))
            count = np.sum(sizes > 1) if sizes.max() < len(y) / 3 else 0
            # Large sets in which the target varies much are regimes, which new rows will be in too.
            is_large = count < max(_MANY_SETS, len(y) / _LARGEST_SET)
            are_regimes = is_large and y.groupby(sets).var().mean() > 0.3 * y.var()
            # A class needs three sets: one each for training, validation and testing.
            are_classes = classes and pd.Series(sets).groupby(y).transform("nunique").median() < 3
            if count >= (10 if classes else 5) and not (are_regimes or are_classes):
                yield pd.factorize(sets[model.copies])[0]


def _views(columns: pd.DataFrame, sample: RowIndices) -> Iterator[Points]:
    """Sets of columns in which replicates may agree, centred on 0."""
    counts, is_number = columns.nunique(), columns.dtypes == np.float64
    columns = columns.loc[:, (counts > 1) & (is_number | (counts <= _FEW_LABELS))]
    if len(columns) < 2 * _MANY_SETS or columns.shape[1] < 2:
        return
    values = columns.apply(lambda c: c if c.dtype == float else c.cat.codes)
    ranks, subsets = values.rank(pct=True).to_numpy() - 0.5, []
    if len(measured := np.flatnonzero(counts[columns.columns] > _FEW_VALUES)) >= 2:
        subsets = [measured[axes] for axes in _agreeing(np.nan_to_num(ranks[:, measured]), sample)]
    distinct = dict.fromkeys(map(tuple, (*subsets, range(ranks.shape[1]))))
    yield from (ranks[:, axes] for axes in distinct if len(axes) >= 2)
    if len(measured) >= 2:
        # Ranks spread a large, tight set out.
        yield (centred := values - values.mean()).div(5 * centred.abs().mean()).values[:, measured]


def _agreeing(ranks: Points, sample: RowIndices) -> Iterator[Bool[np.ndarray, " axes"]]:
    """The columns in which the nearest rows agree, and then those in which adjacent rows do."""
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


def _set_width(points: Points, sample: RowIndices) -> float:
    """The distance from a row to its replicates, or 0 if no gap divides such sets from the rest."""
    most = min(_LARGEST_SET, len(points) // 4)
    distances = _nearest(points, sample, max(16, 2 * most))[0]
    jumps = np.diff(np.log(np.hypot(distances, 0.03 * distances[:, -1:]) + 1e-9), axis=1)
    # For random rows in any dimension, the mean jump to the next neighbour goes as 1 / its rank.
    heights = jumps.mean(axis=0) * np.arange(1, distances.shape[1])
    usual = heights[len(heights) // 2 :].mean()
    gaps = jumps[:, :most] * (heights[:most] > (1.3 + 10 / np.sqrt(len(sample))) * usual)
    if not (usual and gaps.any()):
        return 0
    # Discrete columns make gaps too, but then rows lie as close with each column shuffled.
    shuffled = _nearest(np.random.default_rng(0).permuted(points, axis=0), sample, 1)[0]
    own, chance = (np.quantile(each[:, 0], [0.1, 0.5]) for each in (distances, shuffled))
    before, widest = distances[np.arange(len(sample)), gaps.argmax(axis=1)], gaps.max(axis=1)
    width = 1.2 * np.median(before[widest >= np.median(widest)]) + 1e-6
    return float(width * (own < 0.8 * chance).any())


def _clusters(points: Points, width: float) -> RowIndices:
    """HDBSCAN among each row's neighbours, which divides no finer than `width`."""
    rows = np.arange(len(points))
    near = _nearest(np.nan_to_num(points), rows, min(_LARGEST_SET, len(rows) // 2))[1]
    total, known = np.zeros((2, *near.shape))
    for column in points.T:  # only the columns that both rows have count
        squares = (column[:, None] - column[near]) ** 2
        total, known = total + np.nan_to_num(squares), known + np.isfinite(squares)
    means = np.divide(total, known, out=np.ones(near.shape), where=known > 1)
    strengths = 1 / np.sqrt(means * points.shape[1]).clip(min=width).ravel()
    # Before SciPy 1.17.1, the spanning tree takes only 32-bit indices.
    ends = np.array([rows.repeat(near.shape[1]), near.ravel()], np.int32)
    links = csr_array((strengths, tuple(ends)), (len(rows),) * 2)
    # A weak link from each row to the next keeps the graph connected.
    links = links.maximum(eye_array(len(rows), k=1) * strengths.min() / 2)
    lengths = links.maximum(links.T).power(-1)
    labels = HDBSCAN(2, 1, metric="precomputed", copy=False).fit_predict(lengths)
    return pd.factorize(np.where(labels < 0, -1 - rows, labels))[0]


def _nearest(points: Points, rows: RowIndices, count: int) -> tuple[Distances, Neighbours]:
    """The nearest other rows to each of `rows`, and their distances."""
    index = NearestNeighbors(algorithm="kd_tree" if points.shape[1] <= 4 else "brute").fit(points)
    distances, near = index.kneighbors(points[rows], count + 1)
    # Among equal points a row may come anywhere in its own list, or not at all.
    others = np.argsort(near == rows[:, None], axis=1, kind="stable")[:, :count]
    return np.take_along_axis(distances, others, 1).round(6), np.take_along_axis(near, others, 1)
