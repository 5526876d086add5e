"""Each row's nearest rows, and the gaps that set a few of them apart from the rest."""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from jaxnet.tabular.features.labelled import RowIndices

Points = Float[np.ndarray, "points axes"]
Distances = Float[np.ndarray, "rows count"]
Near = Int[np.ndarray, "rows count"]


def nearest_rows(points: Points, rows: RowIndices, count: int) -> tuple[Distances, Near]:
    """The nearest other rows to each of `rows`, and their distances."""
    index = NearestNeighbors(algorithm="kd_tree" if points.shape[1] <= 4 else "brute").fit(points)
    distances, near = index.kneighbors(points[rows], count + 1)
    # Among equal points a row may come anywhere in its own list, or not at all.
    others = np.argsort(near == rows[:, None], axis=1, kind="stable")[:, :count]
    return np.take_along_axis(distances, others, 1).round(6), np.take_along_axis(near, others, 1)


def tight_clusters(points: Points, probes: RowIndices, most: int) -> RowIndices | None:
    """Each row's cluster, if the gaps between clusters are far wider than any within them."""
    tree = linkage(points[probes], "single")
    gaps = tree[::-1, 2][:most]
    is_wide = gaps[:-1] > 2 * gaps[1:] + 0.01 * gaps[0]
    if not is_wide.any():
        return None
    clusters = fcluster(tree, np.flatnonzero(is_wide)[-1] + 2, "maxclust")
    nearest = NearestNeighbors(n_neighbors=1).fit(points[probes]).kneighbors(points)[1]
    return np.asarray(clusters[nearest[:, 0]] - 1, int)


def tied_columns(ranks: Points, probes: RowIndices, anchors: int) -> Bool[np.ndarray, " axes"]:
    """The columns in which rows are alike when they are adjacent, in the file or another column."""
    places = probes.clip(min=1)
    # Ranks of rows taken at random are a third apart.
    tied = abs(ranks[places] - ranks[places - 1]).mean(axis=0) < 0.22
    for anchor, column in enumerate(ranks.T[:anchors]):
        order = np.argsort(column, kind="stable")
        agree = (abs(ranks[order[places]] - ranks[order[places - 1]]) < 0.025).mean(axis=0)
        tied |= (agree > 0.2) & (np.arange(len(tied)) != anchor)
    return np.asarray(tied)


def by_known_values(points: Points, near: Near) -> tuple[Distances, Near]:
    """The same neighbours, in the order of their distance in the columns that both rows have."""
    total, known = np.zeros((2, *near.shape))
    for column in points.T:
        squares = (column[:, None] - column[near]) ** 2
        total, known = total + np.nan_to_num(squares), known + np.isfinite(squares)
    distances = np.sqrt(np.divide(total, known, out=np.ones(near.shape), where=known > 1))
    order = np.argsort(distances, axis=1)
    return np.take_along_axis(distances, order, 1), np.take_along_axis(near, order, 1)


def log_jumps(distances: Distances) -> Float[np.ndarray, "rows jumps"]:
    """The log of each distance over the one before. Tiny ones are all alike."""
    blurred = np.hypot(distances, 0.03 * distances[:, -1:]) + 1e-9
    return np.asarray(np.diff(np.log(blurred), axis=1))


def count_mates(
    jumps: Float[np.ndarray, "rows jumps"], stands_out: Bool[np.ndarray, " sizes"], usual: float
) -> RowIndices:
    """The neighbours before each row's widest gap, if that is wider than chance would make it."""
    jumps = jumps[:, : len(stands_out)]
    surprise = jumps * np.arange(1, len(stands_out) + 1) / usual
    widths = np.where(surprise > np.where(stands_out, 1, 8), jumps, 0)
    return np.where(widths.any(axis=1), widths.argmax(axis=1) + 1, 0)


def mutual_sets(near: Near, counts: RowIndices) -> RowIndices:
    """Two rows are linked if each is among the first `counts` neighbours of the other."""
    rows, places = np.nonzero(np.arange(near.shape[1]) < counts[:, None])
    links = coo_array((np.ones(len(rows)), (rows, near[rows, places])), shape=(len(near),) * 2)
    return np.asarray(connected_components(links.multiply(links.T), directed=False)[1])
