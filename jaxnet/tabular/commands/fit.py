"""`jaxnet fit`, and its report as sections for the terminal or a page."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnet.tabular.commands import metrics
from jaxnet.tabular.commands.assessment import Assessment
from jaxnet.tabular.commands.metrics import Blocks, as_lines
from jaxnet.tabular.commands.problem import Flags, Problem, read_problem
from jaxnet.tabular.ensemble.fitting import Fit, fit_table
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.uncertainty.calibration import DEFAULT_COVERAGE
from jaxnet.tabular.features.encoding import MOST_CATEGORIES
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.splits import NewSubjects
from jaxnet.tabular.features.training_range import show_range
from jaxnet.tabular.reading import Table
from jaxnet.tabular.reading.labels import condensed, flag, quote

_MOST_IMPORTANT, _FEW_ROWS = 10, 5
# The terminal lists no more columns than this, and the page lists all.
_MOST_COLUMNS = 20


def fit_file(path: Path, target: str, roles: Flags, flags: Flags, **settings: Any) -> "FitReport":
    """`settings` are `folds`, `steps` and `seed`."""
    table, problem = read_problem(path, target, roles, flags)
    schema = Schema.of(problem.features, table.conventions, problem.target)
    data = problem.features, schema, problem.target.to_numpy(), problem.task
    fit = fit_table(*data, Settings(**settings), progress=True, **problem.fold_options)
    return FitReport(path.name, table, problem, fit)


class FitReport:
    """The verdict, scores and importances of a `fit`, and how its `file` was read."""

    def __init__(self, file: str, table: Table, problem: Problem, fit: Fit) -> None:
        self.file, self.table, self.problem, self.fit = file, table, problem, fit
        self._assessments = [Assessment(each, fit.model.labels) for each in fit.held_out]

    def as_text(self) -> str:
        sections = self._verdict(), self._scores(), self._importances(), self._reading(whole=False)
        return "".join("\n".join(as_lines(blocks)) + "\n\n" for blocks in sections)

    def write_page(self, path: Path) -> None:
        # Imported here, as Matplotlib takes long to load.
        from jaxnet.analysis.page import Section, write_page
        from jaxnet.tabular.commands.truth_plot import predictions_against_truth

        pictures = [predictions_against_truth(h, self.fit.model.labels) for h in self.fit.held_out]
        sections = [
            Section("How good it is", [*self._verdict(), *self._scores(), *pictures]),
            Section("What matters", self._importances()),
            Section("What was read", self._reading(whole=True)),
        ]
        write_page(path, f"Predicting {self.problem.target.name} from {self.file}", sections)

    def _verdict(self) -> Blocks:
        fit, lines = self.fit, Blocks()
        measure = "R2" if fit.model.classes is None else "accuracy"
        for each, assessment in zip(fit.held_out, self._assessments, strict=True):
            rows, score = each.cv.title or "new rows", f"{each.score:.3f}"
            lines.append(f"For {rows}, {measure} is {score}. {assessment.verdict()}")
        if (leaks := fit.leaks).columns:
            lines.append(f"Warning: {leaks} {flag('ignore', leaks.columns[0])} does that.")
        return lines

    def _scores(self) -> Blocks:
        fit, labels, cv = self.fit, self.fit.model.labels, self.fit.held_out[0].cv
        how = "in time order" if cv.timeline else "shuffled"
        if (groups := self.problem.fold_options.get("groups")) is not None:
            how = f"grouped by {quote(str(groups.name))}"
        elif isinstance(cv.scope, NewSubjects):
            how = f"grouped by {quote(cv.scope.key)}"
        rows, folds = len(cv.test_rows), len(cv.scored_splits)
        blocks: Blocks = [f"Cross-validated on {rows:,} rows in {folds} folds, {how}."]
        if n := fit.dependence.copies:
            blocks.append(f"Repeated rows ({n:,}) stay in the fold of the row that they repeat.")
        blocks += self.problem.advice_on_folds(fit.dependence.findings)
        tables = [each.scores().map(metrics.format_score) for each in self._assessments]
        titles = [each.cv.title for each in fit.held_out]
        scores = pd.concat(tables, keys=titles, names=["for", "model"]).reset_index()
        blocks.append(scores if len(tables) > 1 else scores.drop(columns="for"))
        for each, title in zip(fit.held_out, titles, strict=True):
            y, outputs, more = each.cv.test.y, each.outputs, Blocks()
            if labels:
                more = metrics.rare_class_blocks(y, outputs.argmax(axis=1), outputs, labels)
            elif bounds := each.bounds:
                owners = each.cv.test_folds
                more = metrics.coverage_blocks(y, outputs[:, 0], bounds, DEFAULT_COVERAGE, owners)
            blocks += [f"For {title}: {more[0]}", *more[1:]] if title and more else more
        if few := [c for k, c in enumerate(labels) if np.sum(cv.examples.y == k) < _FEW_ROWS]:
            blocks.append(f"Classes with under {_FEW_ROWS} rows are hard to learn: {quote(few)}.")
        if calibration := fit.model.ensembles[-1].calibration:
            ends = zip(("at least", "at most"), calibration.support, strict=True)
            if limits := " and ".join(f"{at} {x + 0:.6g}" for at, x in ends if np.isfinite(x)):
                blocks.append(f"The target appears to be bounded, so answers will be {limits}.")
        return blocks

    def _importances(self) -> Blocks:
        model = self.fit.model
        rises = pd.Series(model.importances, model.schema.names).nlargest(_MOST_IMPORTANT)
        rises = rises[rises > 0]
        if rises.empty:
            return ["No column matters: shuffling any of them does no harm."]
        heading = f"rise in {'log loss' if model.labels else 'squared error'}"
        table = pd.DataFrame({"column": rises.index, heading: rises.map("{:.3g}".format)})
        return ["The columns that matter most, by the harm of shuffling each:", table]

    def _reading(self, whole: bool) -> Blocks:
        table, problem = self.table, self.problem
        blocks: Blocks = [f"Read {len(table.frame):,} rows and {len(table.kinds):,} columns."]
        blocks += table.notes if whole else condensed(table.notes)
        if whole or len(table.kinds) <= _MOST_COLUMNS:
            blocks.append(_columns(table, problem))
        else:
            kinds = pd.Series(self.fit.model.schema.kinds).value_counts().items()
            by_type = ", ".join(f"{kind} {count:,}" for kind, count in kinds)
            blocks.append(f"Inputs by type: {by_type}. --report FILE lists them.")
            blocks += problem.about_left_out()
        hint = ["--keep COLUMN uses a column that was left out."] if problem.left_out else []
        return [*blocks, *hint, *problem.notes]


def _columns(table: Table, problem: Problem) -> pd.DataFrame:
    lines = []
    for name, kind in table.kinds.items():
        column, use = table.frame[name], "input"
        if name == problem.target.name:
            use = "target"
        elif name in problem.left_out:
            use = f"left out: {problem.left_out[name]}"
        elif kind == "text" and column.nunique() > MOST_CATEGORIES:
            use = f"input, by its {MOST_CATEGORIES} most frequent values"
        counts = f"{column.nunique():,}", f"{column.isna().sum():,}"
        lines.append((name, kind, *counts, _range(column), use))
    return pd.DataFrame(lines, columns=["column", "type", "values", "missing", "range", "use"])


def _range(column: pd.Series) -> str:
    if (kind := column.dtype.kind) not in "fM" or column.isna().all():
        return ""
    low, high = (end.timestamp() if kind == "M" else end for end in (column.min(), column.max()))
    return show_range(low, high, are_dates=kind == "M")
