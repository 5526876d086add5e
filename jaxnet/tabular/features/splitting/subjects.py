"""Finding subjects, such as patients or trees, that each have several rows."""

import re
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnet.tabular.features.schema import RowIndices
from jaxnet.tabular.features.splitting.shared_error import NOTICEABLE, DependenceTest
from jaxnet.tabular.features.splitting.time_axes import kind_of_axis, words

# Fewer subjects leave nothing to cross-validate.
_FEWEST = 5
# A few values with very many rows each are categories, such as grades, and not subjects.
_MANY, _ROWS_EACH_FOR_EACH = 15, 5
_MOST_CANDIDATES, _MOST_NAMES = 5, 2
# A number is a quantity, such as a dose, if a curve in it leaves under this share of the error.
# Slopes are measured more roughly than levels, so more of their error is left.
_LEFT_BY_A_QUANTITY, _LEFT_OF_A_SLOPE = 0.2, 0.5
_CLEARLY_MORE = 1.25
_NAMES_A_SUBJECT = re.compile(r"\b(id|subject|patient|participant)\b")


class Subjects(NamedTuple):
    """Rows that agree in the `key` columns are one subject, and share a number in `groups`.

    With `is_name`, the key is one identifier column, which says nothing about a new subject.
    `shared` is the squared error that a subject's rows share.
    """

    key: tuple[str, ...]
    groups: RowIndices
    is_name: bool = False
    shared: float = 0.0

    @classmethod
    def by(cls, columns: pd.DataFrame, *key: str) -> "Subjects":
        groups = columns.groupby(list(key), dropna=False, observed=True, sort=False).ngroup()
        # Rows with no name are not all one subject.
        alone = np.where(columns[list(key)].isna().all(axis=1), -1 - np.arange(len(groups)), groups)
        return cls(key, pd.factorize(alone)[0])

    @property
    def size(self) -> int:
        return int(self.groups.max()) + 1

    def nested_in(self, groups: RowIndices) -> bool:
        """Whether nearly every subject's rows lie within one of the `groups`."""
        return bool((pd.Series(groups).groupby(self.groups).nunique() == 1).mean() > 0.9)


def find_subjects(test: DependenceTest, dates: Collection[str]) -> list[Subjects]:
    """The groupings whose rows share their errors, such as litters and pigs, the coarsest first."""
    if test.columns.shape[1] == 1:
        return []  # a new subject would have no inputs
    undated = test.columns.drop(columns=list(dates))
    columns = undated.loc[:, [_may_name_subjects(column) for _, column in undated.items()]]
    candidates, found = _identifier_columns(columns), list[Subjects]()
    while len(found) < _MOST_NAMES and (candidates := _with_shared_error(test, candidates, found)):
        strongest = max(candidates, key=lambda each: each.shared)
        # A litter's rows are alike if each pig's are, so the pigs are held out first.
        inner = (each for each in candidates if each.nested_in(strongest.groups))
        found.append(max(inner, key=lambda each: each.size))
        candidates = [each for each in candidates if not each.nested_in(found[-1].groups)]
    if found and found[0].nested_in(found[-1].groups):
        found.reverse()
    if in_runs := [name for name in columns.columns if _comes_in_runs(columns[name])]:
        # Several columns may identify a subject, as with trees that are numbered within each plot.
        together = Subjects.by(columns, *in_runs)
        is_new = together.size >= _MANY and not any(e.nested_in(together.groups) for e in found)
        # A name that comes back in later runs may stand for several subjects, as an age does.
        sure = [each for each in found if np.count_nonzero(np.diff(each.groups)) < each.size]
        if is_new and _is_plausible(together) and shares_more(test, together.groups, sure):
            found.append(together._replace(shared=test.shared_error(together.groups)))
    return found


def shares_more(test: DependenceTest, groups: RowIndices, found: list[Subjects]) -> bool:
    """Whether the `groups` share clearly more of the error than the `found` subjects do."""
    return test.shared_error(groups) > max([NOTICEABLE, *(_CLEARLY_MORE * e.shared for e in found)])


def _may_name_subjects(column: pd.Series) -> bool:
    return kind_of_axis(column) == "numbers" or _is_named_as_subject(str(column.name))


def _is_named_as_subject(name: str) -> bool:
    return bool(_NAMES_A_SUBJECT.search(words(name)))


def _identifier_columns(columns: pd.DataFrame) -> list[Subjects]:
    """Subjects by each column of repeating text or integers, the most even counts first."""
    is_whole = (columns.select_dtypes(float).fillna(0) % 1 == 0).all()
    named = [Subjects.by(columns, name) for name in columns.columns if is_whole.get(name, True)]
    named = sorted(filter(_is_plausible, named), key=lambda each: _unevenness(each.groups))
    return [each._replace(is_name=True) for each in named[:_MOST_CANDIDATES]]


def _is_plausible(subjects: Subjects) -> bool:
    sizes = np.bincount(subjects.groups)
    count, rows = int(np.sum(sizes > 1)), len(subjects.groups)
    is_category = count < _MANY and rows > _ROWS_EACH_FOR_EACH * count**2
    is_even = len(sizes) < 0.8 * rows and int(sizes.max()) < rows / 4
    return count >= _FEWEST and is_even and not is_category


def _unevenness(groups: RowIndices) -> float:
    sizes = np.bincount(groups)
    return float(sizes.std() / sizes.mean() + 1 / len(sizes))


def _comes_in_runs(column: pd.Series) -> bool:
    """Whether a row has the value of the row before far more often than chance would give."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    changes_by_chance = 1 - np.sum((np.bincount(codes) / len(codes)) ** 2)
    return bool(np.count_nonzero(np.diff(codes)) < 0.55 * changes_by_chance * len(codes))


def _with_shared_error(
    test: DependenceTest, candidates: list[Subjects], found: list[Subjects]
) -> list[Subjects]:
    """The candidates that share an error, beyond what the `found` subjects share."""
    measured = []
    for each in candidates:
        groups, name, others = each.groups, each.key[0], [other.key[0] for other in found]
        if found:
            repeats = pd.MultiIndex.from_arrays([groups, found[0].groups]).duplicated()
            groups = np.where(repeats, -1, groups)
        shared_error, column = partial(test.shared_error, groups), test.columns[name]
        shared, least = shared_error([name, *others]), _LEFT_BY_A_QUANTITY
        if not shared:
            # Only single columns get this test, as the cells of a factorial design would pass it.
            shared_error = partial(shared_error, slopes=True)
            shared, least = shared_error([name, *others]), _LEFT_OF_A_SLOPE
        if shared and column.dtype == float and not _is_named_as_subject(name):
            left = shared_error(others)
            if left and each.size >= _MANY:
                left = min(left, shared_error(others, along=name))
            elif not (
                np.median(np.diff(np.unique(column.dropna()))) == 1 or _comes_in_runs(column)
            ):
                left = 0.0  # too few values to fit a curve, but they are spaced like doses
            shared = left * (left > least * shared)
        if shared:
            measured.append(each._replace(shared=shared))
    return measured
