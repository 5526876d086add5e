"""Subjects, such as patients or trees, that each have several rows."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnet.tabular.features.schema import Mask, Outputs, PerRow, RowIndices
from jaxnet.tabular.features.splitting.mixed_model import Hypothesis, Kernel, curves, same, sample
from jaxnet.tabular.features.splitting.time_axes import kind_of_axis, words

# Fewer values are more often a category, and fewer than three leave nothing to cross-validate.
_FEWEST, _FEWEST_IF_NAMED = 5, 3
_MANY, _ROWS_EACH_FOR_EACH, _BALANCED = 15, 5, 0.35
_MOST_NAMES, _SAMPLED_ROWS = 5, 8
# The length scale of a sharp curve, in steps from one distinct value to the next.
_BEND = 2.0
_NAMES_A_SUBJECT = re.compile(r"\b(id|subject|patient|participant)\b")


class Subjects(NamedTuple):
    """Rows that agree in the `key` columns share a number in `groups`. Near copies have no key.

    A key is `hidden` if it is one identifier, which says nothing about a new subject. If that could
    also be a quantity, such as a dose, `amounts` has its values.
    """

    groups: RowIndices
    key: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    amounts: PerRow | None = None

    @classmethod
    def by(cls, columns: pd.DataFrame, *key: str) -> "Subjects":
        groups = columns.groupby(list(key), dropna=False, observed=True, sort=False).ngroup()
        # Rows with no name are not all one subject.
        alone = np.where(columns[list(key)].isna().all(axis=1), -1 - np.arange(len(groups)), groups)
        return cls(pd.factorize(alone)[0], key)

    @property
    def size(self) -> int:
        return int(self.groups.max()) + 1

    def nested_in(self, groups: RowIndices) -> bool:
        """Whether nearly every subject's rows lie within one of the `groups`."""
        return bool((pd.Series(groups).groupby(self.groups).nunique() == 1).mean() > 0.9)

    def with_key(self, columns: pd.DataFrame) -> "Subjects":
        """With the columns that identify the groups exactly, if any do, so that they can recur."""
        fixed = columns.columns[(columns.groupby(self.groups).nunique(dropna=False) == 1).all()]
        keyed = self.by(columns, *fixed) if len(fixed) else self
        return keyed if keyed.nested_in(self.groups) else self

    def sample(self, eligible: Mask) -> RowIndices:
        return sample(self.groups, eligible, _SAMPLED_ROWS)

    def hypothesis(self, rows: RowIndices, y: Outputs, slopes: Kernel) -> Hypothesis:
        """Each subject has a level of its own, and slopes too if it has an identifier."""
        levels, rivals, needed = same(self.groups[rows]), [], 9.0
        if not self.hidden:
            # That the rows lie together is evidence, but any that do share a little misfit.
            return Hypothesis([levels], [], [], needed=4, least=0.02)
        if self.amounts is not None:
            places = np.unique_inverse(self.amounts[rows]).inverse_indices.astype(float)
            rivals = curves(places, _BEND if self.size >= _MANY else self.size, slopes)
            needed *= 1 + _unevenness(self)  # the values of a quantity are seldom equally common
        # Noise that grows with an input would pass for slopes, and that of rare values for levels.
        noises = [np.diag(slopes.diagonal()), np.diag(1 / levels.sum(axis=1))]
        shared = [levels, levels * slopes]
        return Hypothesis(shared, noises, rivals, needed, least=0.001, misfit=0.1, lead=4)


def propose_subjects(columns: pd.DataFrame, dates: Collection[str]) -> list[Subjects]:
    """Columns of repeating text or integers, and then all columns that come in runs, together."""
    if columns.shape[1] == 1:
        return []  # a new subject would have no inputs
    names, in_runs = [], []
    for name, column in columns.drop(columns=list(dates)).items():
        is_named = bool(_NAMES_A_SUBJECT.search(words(name := str(name))))
        if not is_named and kind_of_axis(column) != "numbers":
            continue
        in_runs += [name] * _comes_in_runs(column)
        if column.dtype != float or (column.dropna() % 1 == 0).all():
            is_amount = column.dtype == float and not is_named
            amounts = column.to_numpy() if is_amount else None
            each = Subjects.by(columns, name)._replace(hidden=(name,), amounts=amounts)
            if _is_plausible(each, _FEWEST_IF_NAMED if is_named else _FEWEST):
                names += [each] * (is_named or not _is_category(each))
    names = sorted(names, key=_unevenness)[:_MOST_NAMES]
    # Several columns may identify a subject, as with trees that are numbered within each plot.
    if in_runs and (together := Subjects.by(columns, *in_runs)).size >= _MANY:
        is_new = not any(each.nested_in(together.groups) for each in names)
        names += [together] * (is_new and _is_plausible(together, _FEWEST))
    return names


def _is_plausible(subjects: Subjects, fewest: int) -> bool:
    sizes, rows = np.bincount(subjects.groups), len(subjects.groups)
    do_repeat = np.sum(sizes > 1) >= fewest and len(sizes) < 0.8 * rows
    return bool(do_repeat and sizes.max() < rows / (fewest - 1))


def _is_category(subjects: Subjects) -> bool:
    """Whether a few values have very many rows each, as grades do, with no sign of a design."""
    groups = subjects.groups[np.bincount(subjects.groups)[subjects.groups] > 1]
    count, runs = len(np.unique(groups)), 1 + int(np.count_nonzero(np.diff(groups)))
    # A smooth curve tells a quantity from a subject's number, but no test tells labels apart.
    is_balanced = subjects.amounts is not None and _unevenness(subjects) < _BALANCED
    is_few = count < _MANY and len(groups) > _ROWS_EACH_FOR_EACH * count**2
    return is_few and runs > count and not is_balanced


def _unevenness(subjects: Subjects) -> float:
    sizes = np.bincount(subjects.groups)
    return float(sizes.std() / sizes.mean() + 1 / len(sizes))


def _comes_in_runs(column: pd.Series) -> bool:
    """Whether a row has the value of the row before far more often than chance would give."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    changes_by_chance = 1 - np.sum((np.bincount(codes) / len(codes)) ** 2)
    return bool(np.count_nonzero(np.diff(codes)) < 0.55 * changes_by_chance * len(codes))
