"""Columns that may name groups of rows, such as samples or patients, rather than describe them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.dependence import find_dependence, join

# Text with this many values, of so few rows each, is more likely to name things than kinds.
_MANY_VALUES, _FEW_ROWS_EACH = 20, 10
_FEWEST_GROUPS = 5


class SetNames(NamedTuple):
    """Text columns that only name sets of near copies, and the sets, unless time decides folds."""

    columns: list[str]
    groups: pd.Series | None
    findings: list[str]


def may_name_groups(features: pd.DataFrame, name: str) -> bool:
    """Text with many values of a few rows each, or whose value all but fixes most numbers."""
    column, numbers = features[name], features.select_dtypes(float)
    distinct = column.nunique()
    if column.dtype.kind != "O" or not _FEWEST_GROUPS <= distinct < len(column):
        return False
    if distinct >= max(_MANY_VALUES, len(column) / _FEW_ROWS_EACH):
        return True
    fixed = numbers.groupby(column).var().mean() < 0.1 * numbers.var()
    return bool(fixed.sum() >= max(2, len(fixed) / 2))


def find_set_names(
    features: pd.DataFrame, target: pd.Series, task: str, kept: Collection[str]
) -> SetNames:
    """Nothing can be learnt from such a name, as no new sample will have it."""
    names = [n for n in features.columns if n not in kept and may_name_groups(features, n)]
    if not 0 < len(names) < len(features.columns):
        return SetNames([], None, [])
    schema, (codes, labels) = Schema.of(features), pd.factorize(target)
    y, classes = (codes, len(labels)) if task == "classes" else (target.to_numpy(float), None)
    examples = Examples(schema.cells(features), y, np.ones(len(y)), classes)
    found = find_dependence(examples, schema, None, None, False)
    units = pd.Series(found.units)
    names = [n for n in names if (units.groupby(features[n]).nunique() == 1).mean() > 0.8]
    if not (names and found.findings):
        return SetNames([], None, [])
    if found.timeline:
        return SetNames(names, None, [])
    # Without their names, the sets might not be found again.
    by_name = pd.factorize(features[names[0]])[0]
    by_name = np.where(by_name < 0, len(y) + np.arange(len(y)), by_name)
    groups = join(found.units, pd.factorize(by_name)[0])
    return SetNames(names, pd.Series(groups, name=names[0]), found.findings)
