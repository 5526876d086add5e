"""What a fit read and found, as sections for the terminal or a page."""

import numpy as np
import pandas as pd

from jaxnet.tabular.ensemble.fitting import Fit
from jaxnet.tabular.features.encoding import MOST_CATEGORIES
from jaxnet.tabular.features.problem import Problem
from jaxnet.tabular.features.schema import label_text
from jaxnet.tabular.features.splitting.copies import find_copies
from jaxnet.tabular.reading import Table
from jaxnet.tabular.reading.labels import quote
from jaxnet.tabular.report.assessment import assess

Blocks = list[str | pd.DataFrame]

_MOST_IMPORTANT = 10
_RARE = 5


def what_was_read(table: Table, problem: Problem) -> Blocks:
    lines = []
    for name, kind in table.kinds.items():
        column, use = table.frame[name], "input"
        if name == problem.target.name:
            use = "target"
        elif name in problem.left_out:
            use = f"left out: {problem.left_out[name]}"
        elif kind == "text" and column.nunique() > MOST_CATEGORIES:
            use = f"input, by its {MOST_CATEGORIES} most frequent values"
        lines.append((name, kind, f"{column.nunique():,}", f"{column.isna().sum():,}", use))
    columns = pd.DataFrame(lines, columns=["column", "type", "values", "missing", "use"])
    size = f"Read {len(table.frame):,} rows and {len(columns):,} columns."
    hint = ["--keep COLUMN uses a column that was left out."] if problem.left_out else []
    return [size, *table.notes, columns, *hint, *problem.notes]


def how_good(fit: Fit, problem: Problem) -> Blocks:
    scores, verdict = assess(fit)
    table = scores.map("{:#.4g}".format).rename_axis("model").reset_index()
    count = sum(len(fold.score) > 0 for fold in fit.folds)
    how = "in time order" if problem.times is not None else "shuffled"
    how = how if problem.groups is None else f"grouped by {quote(str(problem.groups.name))}"
    lead = f"Cross-validated on {len(fit.scored):,} rows in {count} folds, {how}."
    return [lead, *_cautions(fit), table, verdict]


def what_matters(fit: Fit) -> Blocks:
    model = fit.model
    costs = pd.Series(model.importances, model.schema.names).nlargest(_MOST_IMPORTANT)
    costs = costs[costs > 0]
    if costs.empty:
        return ["No column matters: shuffling any of them does no harm."]
    measure = "squared error" if model.classes is None else "log loss"
    rises = costs.map("{:.3g}".format).to_numpy()
    table = pd.DataFrame({"column": costs.index, f"rise in {measure}": rises})
    return ["The columns that matter most, by the harm of shuffling each:", table]


def _cautions(fit: Fit) -> list[str]:
    examples, cautions = fit.examples, []
    if copies := examples.cells.rows - len(np.unique(find_copies(examples))):
        cautions.append(f"Repeated rows ({copies:,}) stay in the fold of the row that they repeat.")
    if fit.model.classes is not None:
        rare = [*map(label_text, fit.model.classes[np.bincount(examples.y) < _RARE])]
        if rare:
            cautions.append(f"Classes with under {_RARE} rows are hard to learn: {quote(rare)}.")
    return cautions
