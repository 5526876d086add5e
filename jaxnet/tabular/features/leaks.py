"""Target leakage: columns that predict the target too well to have been known before it."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.linear_model import orthogonal_mp

from jaxnet.tabular.features.schema import Examples, PerRow, Schema
from jaxnet.tabular.features.splitting.dependence import Dependence
from jaxnet.tabular.reading.labels import quote

# The share of the target's variation that a column may leave unexplained and still give it away.
_LEFT_OF_NUMBERS, _LEFT_OF_CLASSES = 0.005, 0.04
# Several columns that leave more than this unexplained may just be a good model.
_LEFT_BY_A_FORMULA = 1e-4
_FEWEST_ROWS, _MOST_ROWS, _MOST_TERMS = 30, 2000, 20


class Leaks(NamedTuple):
    """Columns that give the target away: each alone, or else `together`."""

    columns: list[str]
    together: bool = False

    def __str__(self) -> str:
        one = "Column {} gives" if len(self.columns) == 1 else "Each of the columns {} gives"
        subject = "Together, the columns {} give" if self.together else one
        return (
            f"{subject.format(quote(self.columns))} the target away almost exactly. If a column is "
            "made from the target, or won't be known when you predict, the score means nothing "
            "until it is left out."
        )


def find_leaks(examples: Examples, schema: Schema, dependence: Dependence) -> Leaks:
    """Single leaking columns, or else a formula in several. A table's only input is no leak."""
    # Take one row of each group, as a column that tells replicates apart also tells their target.
    rows = np.random.default_rng(0).permutation(np.unique(dependence.groups, return_index=True)[1])
    for subjects in dependence.subjects:
        pairs = pd.MultiIndex.from_arrays([subjects.groups[rows], examples.y[rows]])
        rows = rows[~pairs.duplicated()]
    columns, y = schema.columns(examples.cells.take(rows)), examples.y[rows]
    if (columns.nunique(dropna=False) > 1).sum() == 1:
        return Leaks([])
    if dependence.timeline and dependence.timeline.column:
        columns = columns.drop(columns=dependence.timeline.column)
    columns = columns.drop(columns=[name for each in dependence.subjects for name in each.hidden])
    are_classes = bool(examples.classes)
    values = y.astype(float) if are_classes else pd.Series(y).rank().to_numpy()
    most = _LEFT_OF_CLASSES if are_classes else _LEFT_OF_NUMBERS
    alone = [
        name
        for name in columns.columns
        if any(_unexplained(v, are_classes) < most for v in _sorted_by(values, columns[name]))
    ]
    if alone:
        return Leaks(alone)
    # A sum or a difference is linear in the numbers, and a product or a ratio in their logarithms.
    x, y = columns.select_dtypes(float)[:_MOST_ROWS], pd.Series(y[:_MOST_ROWS], dtype=float)
    terms = _terms(x, y) or _terms(x.where(x > 0).apply(np.log), y.where(y > 0).apply(np.log))
    return Leaks(terms, together=len(terms) > 1)


def _terms(x: pd.DataFrame, y: pd.Series) -> list[str]:
    """The few columns that the target is a weighted sum of, if there are such."""
    x = x.loc[y.notna(), (x.notna().mean() > 0.9) & (x.nunique() > 1)]
    # Try without the incomplete columns, which may not matter, and then without incomplete rows.
    for known in (x.dropna(axis=1), x.dropna()):
        target = y[known.index].to_numpy()
        known = known.loc[:, known.nunique() > 1]
        if len(known) < _FEWEST_ROWS or known.shape[1] < 2 or not np.ptp(target):
            continue
        z, target = (((v - v.mean(0)) / v.std(0)) for v in (known.to_numpy(), target))
        with warnings.catch_warnings(action="ignore"):  # of an exact fit with fewer terms
            most = min(_MOST_TERMS, len(z) // 5, z.shape[1])
            weights = orthogonal_mp(z, target, n_nonzero_coefs=most)
        if np.mean((target - z @ weights) ** 2) < _LEFT_BY_A_FORMULA:
            return list(known.columns[weights**2 > _LEFT_BY_A_FORMULA])
    return []


def _sorted_by(values: PerRow, column: pd.Series) -> Iterator[Float[np.ndarray, " some"]]:
    """`values` sorted by `column`: with its missing cells, which may leak, and without them."""
    keys = (column.cat.codes if column.dtype == "category" else column).to_numpy(float)
    ordered = values[np.argsort(keys, kind="stable")]
    # Labels that hardly repeat, such as sample names, may be in the target's order by accident.
    if column.dtype != "category" or column.nunique() <= len(column) / 2:
        yield ordered
        if len(column) / 2 < column.count() < len(column):
            yield ordered[: column.count()]


def _unexplained(ordered: Float[np.ndarray, " some"], are_classes: bool) -> float:
    """The mean difference between neighbouring values, relative to that between any two."""
    if len(ordered) < _FEWEST_ROWS or np.ptp(ordered) == 0:
        return 1.0
    if not are_classes:
        return float(np.mean(np.diff(ordered) ** 2) / (2 * ordered.var()))
    shares = np.unique_counts(ordered).counts / len(ordered)
    return float(np.mean(np.diff(ordered) != 0) / (1 - np.sum(shares**2)))
