"""What a fit read and found, and how new rows fared, as sections for the terminal or a page."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from jaxnet.tabular.ensemble.fitting import Fit
from jaxnet.tabular.features.encoding import MOST_CATEGORIES
from jaxnet.tabular.features.leaks import find_leaks
from jaxnet.tabular.features.problem import Problem
from jaxnet.tabular.features.splitting.scope import Unseen
from jaxnet.tabular.features.training_range import show_range
from jaxnet.tabular.reading import Table, label_text
from jaxnet.tabular.reading.labels import flag, matching, quote
from jaxnet.tabular.reading.remarks import condensed
from jaxnet.tabular.report import metrics
from jaxnet.tabular.report.answers import USUAL_COVERAGE, class_labels
from jaxnet.tabular.report.assessment import Assessment

Blocks = list[str | pd.DataFrame]

_MOST_IMPORTANT = 10
_FEW_ROWS = 5
# The terminal lists no more columns than this, and the page lists all.
_MOST_COLUMNS = 20


@dataclass(frozen=True, eq=False)
class Account:
    """Of a `fit` to the `problem` that the `table` in a `file` poses."""

    file: str
    table: Table
    problem: Problem
    fit: Fit

    def as_text(self) -> str:
        sections = (self._verdict, self._scores, self._what_matters(), self._reading(whole=False))
        return "".join("\n".join(as_lines(blocks)) + "\n\n" for blocks in sections)

    def write_page(self, path: Path) -> None:
        # Imported here, as Matplotlib takes long to load.
        from jaxnet.analysis.page import Section, write_page
        from jaxnet.tabular.report.truth_plot import answers_against_truth

        labels = class_labels(self.fit.model)
        pictures = [answers_against_truth(each, labels) for each in self.fit.held_out]
        sections = [
            Section("How good it is", [*self._verdict, *self._scores, *pictures]),
            Section("What matters", self._what_matters()),
            Section("What was read", self._reading(whole=True)),
        ]
        write_page(path, f"Predicting {self.problem.target.name} from {self.file}", sections)

    @cached_property
    def _assessments(self) -> list[Assessment]:
        return [Assessment(each, class_labels(self.fit.model)) for each in self.fit.held_out]

    @cached_property
    def _verdict(self) -> Blocks:
        fit, lines = self.fit, Blocks()
        measure = "R2" if fit.model.classes is None else "accuracy"
        for each, assessment in zip(fit.held_out, self._assessments, strict=True):
            rows, score = each.validation.title or "new rows", f"{each.score:.3f}"
            lines.append(f"For {rows}, {measure} is {score}. {assessment.verdict()}")
        if (leaks := find_leaks(fit.examples, fit.model.schema, fit.dependence)).columns:
            lines.append(f"Warning: {leaks} {flag('ignore', leaks.columns[0])} does that.")
        return lines

    @cached_property
    def _scores(self) -> Blocks:
        fit, labels, groups = self.fit, class_labels(self.fit.model), self.problem.groups
        first, titles = fit.held_out[0], [each.validation.title for each in fit.held_out]
        how = "in time order" if first.validation.timeline else "shuffled"
        how = how if groups is None else f"grouped by {quote(str(groups.name))}"
        if isinstance(scope := first.validation.scope, Unseen):
            how = f"grouped by {quote(scope.key)}"
        count = len(first.validation.judged)
        blocks: Blocks = [
            f"Cross-validated on {len(first.outputs):,} rows in {count} folds, {how}."
        ]
        if copies := fit.dependence.copies:
            blocks.append(
                f"Repeated rows ({copies:,}) stay in the fold of the row that they repeat."
            )
        blocks += self.problem.advice_on_folds(fit.dependence.findings)
        tables = [each.scores().map(metrics.as_text) for each in self._assessments]
        scores = pd.concat(tables, keys=titles, names=["for", "model"]).reset_index()
        blocks.append(scores if len(tables) > 1 else scores.drop(columns="for"))
        for each, title in zip(fit.held_out, titles, strict=True):
            y, outputs, more = each.scored.y, each.outputs, Blocks()
            if labels:
                more = metrics.rare_class_blocks(y, outputs.argmax(axis=1), outputs, labels)
            elif each.bounds is not None:
                sizes = [len(split.score) for split in each.validation.splits]
                folds = np.repeat(np.arange(len(sizes)), sizes)
                more = metrics.coverage_blocks(
                    y, outputs[:, 0], *each.bounds, USUAL_COVERAGE, folds
                )
            blocks += [f"For {title}: {more[0]}", *more[1:]] if title and more else more
        if labels and (
            few := np.compress(np.bincount(fit.examples.y) < _FEW_ROWS, labels).tolist()
        ):
            blocks.append(f"Classes with under {_FEW_ROWS} rows are hard to learn: {quote(few)}.")
        return blocks + _about_bounds(fit)

    def _what_matters(self) -> Blocks:
        model = self.fit.model
        costs = pd.Series(model.importances, model.schema.names).nlargest(_MOST_IMPORTANT)
        costs = costs[costs > 0]
        if costs.empty:
            return ["No column matters: shuffling any of them does no harm."]
        measure = "squared error" if model.classes is None else "log loss"
        rises = costs.map("{:.3g}".format).to_numpy()
        table = pd.DataFrame({"column": costs.index, f"rise in {measure}": rises})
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


def how_new_rows_fared(
    truth: pd.Series, answers: pd.DataFrame, labels: list[str], coverage: float
) -> Blocks:
    """`answers` are those of `predict`, and rows whose `truth` is unknown are passed over."""
    truth, answers = truth.dropna(), answers[truth.notna()]
    if truth.empty or not (labels or truth.dtype.kind == "f"):
        return []
    if labels:
        found = {cell: matching(labels, label_text(cell)) for cell in truth.unique()}
        places = {cell: labels.index(same[0]) if same else -1 for cell, same in found.items()}
        y, chosen = (
            truth.map(places).to_numpy(),
            pd.Index(labels).get_indexer(pd.Index(answers["prediction"])),
        )
        probabilities = answers.drop(columns="prediction").to_numpy()
        scores = metrics.class_scores(y, chosen, probabilities)
        more = metrics.rare_class_blocks(y, chosen, probabilities, labels)
        if new := [label_text(cell) for cell, place in places.items() if place < 0]:
            more.append(f"Classes that the model never saw count as missed: {quote(new)}.")
    else:
        y, (predictions, lower, upper) = truth.to_numpy(), answers.to_numpy().T
        scores = metrics.number_scores(y, predictions)
        more = metrics.coverage_blocks(y, predictions, lower, upper, coverage)
    listed = ", ".join(f"{name} {metrics.as_text(score)}" for name, score in scores.items())
    rows = f"{len(y):,} row{'s' * (len(y) > 1)}"
    return [f"Against {quote(str(truth.name))} in {rows}: {listed}.", *more]


def as_lines(blocks: Blocks) -> list[str]:
    """For a terminal: tables are indented, and their columns aligned."""
    lines = []
    for block in blocks:
        if isinstance(block, str):
            lines.append(block)
            continue
        rows = [list(block.columns), *block.to_numpy().tolist()]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines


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
