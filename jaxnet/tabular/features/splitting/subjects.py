"""Finding subjects, such as patients or trees, that each have several rows."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnet.tabular.features.labelled import RowIndices
from jaxnet.tabular.features.splitting.shared_error import NOTICEABLE, Probe
from jaxnet.tabular.features.splitting.time_axes import kind_of_axis, words

# Fewer subjects leave nothing to cross-validate.
_FEWEST = 5
# A few values with very many rows each are kinds, such as grades, which new rows will be of too.
_MANY, _ROWS_EACH_FOR_EACH = 15, 5
_MOST_CANDIDATES, _MOST_NAMES = 5, 2
# A number is a quantity, such as a dose, if a curve in it leaves less of what its rows share.
_LEFT_BY_A_QUANTITY = 0.2
_CLEARLY_MORE = 1.25
_NAMES_A_SUBJECT = re.compile(r"\b(id|subject|patient|participant)\b")


class Subjects(NamedTuple):
    """Rows that are alike in the `key` columns are of one subject, and share a number in `units`.

    With `is_name`, the key is one column that says nothing about a subject that it has not met.
    `shared` is the squared error that a subject's rows share.
    """

    key: tuple[str, ...]
    units: RowIndices
    is_name: bool = False
    shared: float = 0.0

    @classmethod
    def by(cls, columns: pd.DataFrame, *key: str) -> "Subjects":
        units = columns.groupby(list(key), dropna=False, observed=True, sort=False).ngroup()
        # Rows with no name are not all one subject.
        alone = np.where(columns[list(key)].isna().all(axis=1), -1 - np.arange(len(units)), units)
        return cls(key, pd.factorize(alone)[0])

    @property
    def size(self) -> int:
        return int(self.units.max()) + 1

    def lie_within(self, units: RowIndices) -> bool:
        """Whether nearly every subject's rows share a number in `units` too."""
        return bool((pd.Series(units).groupby(self.units).nunique() == 1).mean() > 0.9)


def find_subjects(probe: Probe, dates: Collection[str]) -> list[Subjects]:
    """The groupings whose rows share their errors, such as litters and pigs, the coarsest first."""
    if probe.columns.shape[1] == 1:
        return []  # nothing would be left to tell about a new one
    timeless = (n for n, c in probe.columns.items() if _may_name_subjects(c))
    columns = probe.columns[[name for name in timeless if name not in dates]]
    candidates, found = _names(columns), list[Subjects]()
    while len(found) < _MOST_NAMES and (candidates := _measured(probe, candidates, found)):
        strongest = max(candidates, key=lambda each: each.shared)
        # A litter's rows are alike if each pig's are, so the pigs are held out first.
        inner = (each for each in candidates if each.lie_within(strongest.units))
        found.append(max(inner, key=lambda each: each.size))
        candidates = [each for each in candidates if not each.lie_within(found[-1].units)]
    if found and found[0].lie_within(found[-1].units):
        found.reverse()
    if steady := [name for name in columns.columns if _stays(columns[name])]:
        # Such as trees that are numbered within each plot, or people known only by their traits.
        together = Subjects.by(columns, *steady)
        is_new = together.size >= _MANY and not any(e.lie_within(together.units) for e in found)
        # A name that comes back in later runs may stand for several subjects, as an age does.
        sure = [each for each in found if np.count_nonzero(np.diff(each.units)) < each.size]
        if is_new and _is_plausible(together) and shares_more(probe, together.units, sure):
            found.append(together._replace(shared=probe.measure(together.units)))
    return found


def shares_more(probe: Probe, units: RowIndices, found: list[Subjects]) -> bool:
    """Whether these sets share clearly more of the error than the `found` subjects do."""
    return probe.measure(units) > max([NOTICEABLE, *(_CLEARLY_MORE * e.shared for e in found)])


def _may_name_subjects(column: pd.Series) -> bool:
    return kind_of_axis(column) == "numbers" or _says_so(str(column.name))


def _says_so(name: str) -> bool:
    return bool(_NAMES_A_SUBJECT.search(words(name)))


def _names(columns: pd.DataFrame) -> list[Subjects]:
    """Text or whole numbers that repeat, those with the most even counts first."""
    is_whole = (columns.select_dtypes(float).fillna(0) % 1 == 0).all()
    named = [Subjects.by(columns, name) for name in columns.columns if is_whole.get(name, True)]
    named = sorted(filter(_is_plausible, named), key=lambda each: _unevenness(each.units))
    return [each._replace(is_name=True) for each in named[:_MOST_CANDIDATES]]


def _is_plausible(subjects: Subjects) -> bool:
    sizes = np.bincount(subjects.units)
    count, rows = int(np.sum(sizes > 1)), len(subjects.units)
    is_kind = count < _MANY and rows > _ROWS_EACH_FOR_EACH * count**2
    return (
        count >= _FEWEST and len(sizes) < 0.8 * rows and int(sizes.max()) < rows / 4 and not is_kind
    )


def _unevenness(units: RowIndices) -> float:
    sizes = np.bincount(units)
    return float(sizes.std() / sizes.mean() + 1 / len(sizes))


def _stays(column: pd.Series) -> bool:
    """Whether a row has the value of the row before far more often than chance would give."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    changes_by_chance = 1 - np.sum((np.bincount(codes) / len(codes)) ** 2)
    return bool(np.count_nonzero(np.diff(codes)) < 0.55 * changes_by_chance * len(codes))


def _measured(probe: Probe, candidates: list[Subjects], found: list[Subjects]) -> list[Subjects]:
    """Those that share an error. What the `found` subjects share doesn't count."""
    measured = []
    for each in candidates:
        units, name, others = each.units, each.key[0], [other.key[0] for other in found]
        if found:
            repeats = pd.MultiIndex.from_arrays([units, found[0].units]).duplicated()
            units = np.where(repeats, -1, units)
        shared, column = probe.measure(units, [name, *others]), probe.columns[name]
        if shared and column.dtype == float and not _says_so(name):
            left = probe.measure(units, others)
            if left and each.size >= _MANY:
                left = min(left, probe.measure(units, others, along=name))
            elif not (np.median(np.diff(np.unique(column.dropna()))) == 1 or _stays(column)):
                left = 0.0  # a few values fit no curve for sure, but these look like doses
            shared = left * (left > _LEFT_BY_A_QUANTITY * shared)
        if shared:
            measured.append(each._replace(shared=shared))
    return measured
