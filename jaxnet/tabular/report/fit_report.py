"""The report of `jaxnet fit`, as sections for the terminal or a page."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from jaxnet.tabular.ensemble.fitting import Fit
from jaxnet.tabular.ensemble.uncertainty.calibration import DEFAULT_COVERAGE
from jaxnet.tabular.features.encoding import MOST_CATEGORIES
from jaxnet.tabular.features.problem import Problem
from jaxnet.tabular.features.splitting.splits import NewSubjects
from jaxnet.tabular.features.training_range import show_range
from jaxnet.tabular.reading import Table
from jaxnet.tabular.reading.labels import condensed, flag, quote
from jaxnet.tabular.report import metrics
from jaxnet.tabular.report.assessment import Assessment
from jaxnet.tabular.report.metrics import Blocks, as_lines

_MOST_IMPORTANT = 10
_FEW_ROWS = 5
# The terminal lists no more columns than this, and the page lists all.
_MOST_COLUMNS = 20


@dataclass(frozen=True, eq=False)
class FitReport:
    """The verdict, scores and importances of a `fit`, and how its `file` was read."""

    file: str
    table: Table
    problem: Problem
    fit: Fit

    def as_text(self) -> str:
        sections = (self._verdict, self._scores, self._importances(), self._reading(whole=False))
        return "".join("\n".join(as_lines(blocks)) + "\n\n" for blocks in sections)

    def write_page(self, path: Path) -> None:
        # Imported here, as Matplotlib takes long to load.
        from jaxnet.analysis.page import Section, write_page
        from jaxnet.tabular.report.truth_plot import predictions_against_truth

        pictures = [predictions_against_truth(h, self.fit.model.labels) for h in self.fit.held_out]
        sections = [
            Section("How good it is", [*self._verdict, *self._scores, *pictures]),
            Section("What matters", self._importances()),
            Section("What was read", self._reading(whole=True)),
        ]
        write_page(path, f"Predicting {self.problem.target.name} from {self.file}", sections)

    @cached_property
    def _assessments(self) -> list[Assessment]:
        return [Assessment(each, self.fit.model.labels) for each in self.fit.held_out]

    @cached_property
    def _verdict(self) -> Blocks:
        fit, lines = self.fit, Blocks()
        measure = "R2" if fit.model.classes is None else "accuracy"
        for each, assessment in zip(fit.held_out, self._assessments, strict=True):
            rows, score = each.cv.title or "new rows", f"{each.score:.3f}"
            lines.append(f"For {rows}, {measure} is {score}. {assessment.verdict()}")
        if (leaks := fit.leaks).columns:
            lines.append(f"Warning: {leaks} {flag('ignore', leaks.columns[0])} does that.")
        return lines

    @cached_property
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
            y, outputs, more = each.test.y, each.outputs, Blocks()
            if labels:
                more = metrics.rare_class_blocks(y, outputs.argmax(axis=1), outputs, labels)
            elif bounds := each.bounds:
                owners = each.cv.test_folds
                more = metrics.coverage_blocks(y, outputs[:, 0], bounds, DEFAULT_COVERAGE, owners)
            blocks += [f"For {title}: {more[0]}", *more[1:]] if title and more else more
        if few := [c for k, c in enumerate(labels) if np.sum(fit.examples.y == k) < _FEW_ROWS]:
            blocks.append(f"Classes with under {_FEW_ROWS} rows are hard to learn: {quote(few)}.")
        return blocks + _about_bounds(fit)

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
            inputs = ", ".join(f"{kind} {count:,}" for kind, count in kinds)
            blocks += [f"Inputs by type: {inputs}. --report FILE lists them.", *left_out(problem)]
        hint = ["--keep COLUMN uses a column that was left out."] if problem.left_out else []
        return [*blocks, *hint, *problem.notes]


def left_out(problem: Problem) -> list[str]:
    by_reason = pd.Series(problem.left_out, dtype=str).to_frame("why").groupby("why", sort=False)
    return [
        f"Left out column{'s' * (len(names) > 1)} {quote(names, 10)}: {why}."
        for why, names in by_reason.groups.items()
    ]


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


def _about_bounds(fit: Fit) -> list[str]:
    if (calibration := fit.model.ensembles[-1].calibration) is None:
        return []
    ends = zip(("at least", "at most"), calibration.support, strict=True)
    limits = " and ".join(f"{words} {end + 0:.6g}" for words, end in ends if np.isfinite(end))
    return [f"The target appears to be bounded, so answers will be {limits}."] if limits else []


def _range(column: pd.Series) -> str:
    if column.dtype.kind not in "fM" or column.isna().all():
        return ""
    low, high = column.min(), column.max()
    if column.dtype.kind == "M":
        return show_range(low.timestamp(), high.timestamp(), are_dates=True)
    return show_range(low, high, are_dates=False)
