"""What a fit read and found, and how new rows fared, as sections for the terminal or a page."""

import numpy as np
import pandas as pd

from jaxnet.tabular.ensemble.fitting import Fit
from jaxnet.tabular.features.encoding import MOST_CATEGORIES
from jaxnet.tabular.features.experience import show_range
from jaxnet.tabular.features.leaks import about_leaks, find_leaks
from jaxnet.tabular.features.problem import Problem
from jaxnet.tabular.reading import Table, label_text
from jaxnet.tabular.reading.labels import flag, matching, quote
from jaxnet.tabular.report import metrics
from jaxnet.tabular.report.answers import USUAL_COVERAGE, class_labels
from jaxnet.tabular.report.assessment import Assessment

Blocks = list[str | pd.DataFrame]

_MOST_IMPORTANT = 10
_FEW_ROWS = 5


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
        counts = f"{column.nunique():,}", f"{column.isna().sum():,}"
        lines.append((name, kind, *counts, _range(column), use))
    columns = pd.DataFrame(lines, columns=["column", "type", "values", "missing", "range", "use"])
    size = f"Read {len(table.frame):,} rows and {len(columns):,} columns."
    hint = ["--keep COLUMN uses a column that was left out."] if problem.left_out else []
    return [size, *table.notes, columns, *hint, *problem.notes]


def how_good(fit: Fit, problem: Problem) -> Blocks:
    labels, y, outputs = class_labels(fit.model), fit.examples.y[fit.scored], fit.outputs
    assessment = Assessment(fit, labels)
    scores = assessment.scores().map(metrics.as_text).rename_axis("model").reset_index()
    blocks: Blocks = [*_how_scored(fit, problem), scores]
    if labels:
        blocks += metrics.rare_class_blocks(y, outputs.argmax(axis=1), outputs, labels)
        if few := [*np.compress(np.bincount(fit.examples.y) < _FEW_ROWS, labels).tolist()]:
            blocks.append(f"Classes with under {_FEW_ROWS} rows are hard to learn: {quote(few)}.")
    elif fit.bounds is not None:
        (lower, upper), sizes = fit.bounds, [len(split.score) for split in fit.folds]
        folds = np.repeat(np.arange(len(sizes)), sizes)
        blocks += metrics.coverage_blocks(y, outputs[:, 0], lower, upper, USUAL_COVERAGE, folds)
    blocks += [*_about_bounds(fit), assessment.verdict()]
    if leaks := find_leaks(fit.examples, fit.model.schema, fit.validation.dependence):
        blocks.append(f"Warning: {about_leaks(leaks)} {flag('ignore', leaks[0])} does that.")
    return blocks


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


def _how_scored(fit: Fit, problem: Problem) -> list[str]:
    dependence, count = fit.validation.dependence, len(fit.validation.judged)
    how = "in time order" if dependence.timeline else "shuffled"
    how = how if problem.groups is None else f"grouped by {quote(str(problem.groups.name))}"
    lines = [f"Cross-validated on {len(fit.scored):,} rows in {count} folds, {how}."]
    if copies := dependence.copies:
        lines.append(f"Repeated rows ({copies:,}) stay in the fold of the row that they repeat.")
    return lines + problem.advice_on_folds(dependence.findings)


def _about_bounds(fit: Fit) -> list[str]:
    if fit.model.calibration is None:
        return []
    ends = zip(("at least", "at most"), fit.model.calibration.support, strict=True)
    limits = " and ".join(f"{words} {end + 0:.6g}" for words, end in ends if np.isfinite(end))
    return [f"The target appears to be bounded, so answers will be {limits}."] if limits else []


def _range(column: pd.Series) -> str:
    if column.dtype.kind not in "fM" or column.isna().all():
        return ""
    low, high = column.min(), column.max()
    if column.dtype.kind == "M":
        return show_range(low.timestamp(), high.timestamp(), are_dates=True)
    return show_range(low, high, are_dates=False)
