"""Pictures of a sweep. Each function draws on the axes that it is given, and returns them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from jaxnet.analysis.compare import default_metric, describe
from jaxnet.analysis.guessing import examples_of, guessing_loss
from jaxnet.analysis.pictures.drawing import (
    add_legend,
    key_of,
    literal,
    new_axes,
    rows_by_line,
    setting_name,
    tidy,
)
from jaxnet.checks import check_name
from jaxnet.sweeps.grid import column_of
from jaxnet.sweeps.result import SweepResult

MOST_LINES = 10
_MOST_ANNOTATED_CELLS = 150


def plot_curves(
    result: SweepResult,
    curve: str = "loss",
    *,
    where: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each setting's median curve, in a band that holds the middle 80% of its runs.

    A loss is drawn on a log scale, with the loss of guessing marked. A diverged run ranks last.
    `where` picks settings, as in `{"hidden": (8,)}`; at most 10 are drawn.
    """
    check_name("curve", curve, [name for name, a in result.curves.items() if a.ndim == 2])
    if not len(result.epochs):
        raise ValueError("this sweep recorded no epochs: leave record_at at its default")
    lines = rows_by_line(result, result.where(**where or {}))
    ax = ax or new_axes()
    is_loss, entries, levels = curve in ("loss", "test_loss"), [], set()
    for rows in lines[:MOST_LINES]:
        recorded = np.isin(
            result.epochs, result.plan.recorded_epochs(result.recipe(rows[0]).epochs)
        )
        values = result.curves[curve][rows][:, recorded]
        if "accuracy" in curve:
            values = np.where(np.isfinite(result.curves["loss"][rows][:, recorded]), values, 0)
        values = np.where(np.isnan(values), np.inf, values)
        low, median, high = np.quantile(values, [0.1, 0.5, 0.9], axis=0, method="nearest")
        high = np.minimum(high, values[np.isfinite(values)].max(initial=0))
        (line,) = ax.plot(result.epochs[recorded], median)
        ax.fill_between(result.epochs[recorded], low, high, color=line.get_color(), alpha=0.2, lw=0)
        entries.append((line, setting_name(result, rows[0]) if result.keys else "median"))
        if is_loss:
            level = guessing_loss(examples_of(result, rows[0]), result.recipe(rows[0]).loss)
            levels |= {float(f"{level:.3g}")} if level > 0 else set()
    for level in sorted(levels):
        entries.append((ax.axhline(level, color="0.35", ls=":"), f"guessing ({level:g})"))
    if is_loss and any((np.asarray(line.get_ydata()) > 0).any() for line, _ in entries):
        ax.set_yscale("log")
    if len(lines) > MOST_LINES:
        ax.set_title(f"The first {MOST_LINES} of {len(lines):,} settings")
    ax.set(xlabel="epoch", ylabel=literal(curve))
    add_legend(ax, entries)
    return tidy(ax)


def plot_solved(
    result: SweepResult,
    field: str | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The solved rate with its 95% interval against a grid field, by default the first.

    Each combination of the other fields gets a line, up to 10.
    """
    if not result.keys:
        raise ValueError("this sweep has no grid to draw the solved rate against")
    key = key_of(result, field or result.keys[0])
    summary = _summary(result, where)
    if summary["solved_rate"].isna().all():
        raise ValueError("solved is missing, as the targets aren't classes: sweep with tolerance=")
    ax = ax or new_axes()
    places, labels = _levels(summary[key])
    others = [other for other in result.keys if other != key]
    names = [describe({other: line[other] for other in others}) for _, line in summary.iterrows()]
    distinct, entries = list(dict.fromkeys(names)), []
    shown = distinct[:MOST_LINES]
    for index, name in enumerate(shown):
        part = summary.assign(place=places)[np.array(names) == name].sort_values("place")
        rate = part["solved_rate"]
        reach = [rate - part["solved_low"], part["solved_high"] - rate]
        apart = 0.04 * (index - (len(shown) - 1) / 2)
        bars = ax.errorbar(part["place"] + apart, rate, np.abs(reach), marker="o", capsize=3)
        entries.append((bars, literal(name)))
    if len(distinct) > MOST_LINES:
        ax.set_title(f"The first {MOST_LINES} of {len(distinct):,} lines")
    ax.set_xticks(*_ticks(labels))
    ax.set(xlabel=key, ylabel="solved", ylim=(-0.03, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, entries if others else [])
    return tidy(ax)


def plot_heatmap(
    result: SweepResult,
    x: str,
    y: str,
    metric: str | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The solved rate, or another metric's median, over two grid fields.

    `where` must fix any other field that varies.
    """
    x, y, metric = key_of(result, x), key_of(result, y), metric or default_metric(result)
    summary = _summary(result, where)
    medians = [name.removesuffix("_median") for name in summary.columns if name.endswith("_median")]
    check_name("metric", metric, ["solved", *medians])
    (columns, x_labels), (rows, y_labels) = _levels(summary[x]), _levels(summary[y])
    if len(set(zip(rows, columns, strict=True))) < len(summary):
        others = ", ".join(key for key in result.keys if key not in (x, y))
        raise ValueError(f"a cell would mix several settings: fix {others} with where={{...}}")
    cells = np.full((len(y_labels), len(x_labels)), np.nan)
    cells[rows, columns] = summary["solved_rate" if metric == "solved" else f"{metric}_median"]

    ax = ax or new_axes()
    is_share = metric == "solved" or "accuracy" in metric
    limits: dict[str, Any] = {"vmin": 0, "vmax": 1} if metric == "solved" else {}
    image = ax.imshow(cells, origin="lower", aspect="auto", cmap="viridis", **limits)
    ax.figure.colorbar(
        image,
        ax=ax,
        label=metric if metric == "solved" else f"median {metric}",
        format=PercentFormatter(1) if is_share else None,
    )
    for row, column in zip(rows, columns, strict=True):
        if cells.size <= _MOST_ANNOTATED_CELLS:
            value = cells[row, column]
            is_dark = np.isfinite(value) and np.asarray(image.norm(value)) < 0.6
            text = f"{value:.0%}" if is_share else f"{value:.3g}"
            ax.text(column, row, text, ha="center", va="center", c="w" if is_dark else "k")
    ax.set_xticks(*_ticks(x_labels))
    ax.set_yticks(*_ticks(y_labels))
    ax.set(xlabel=x, ylabel=y)
    return ax


def _summary(result: SweepResult, where: Mapping[str, Any] | None) -> pd.DataFrame:
    """The lines of the summary that `where` picks."""
    for name in where or {}:
        key_of(result, column_of(name))
    lines = [result.lines[rows[0]] for rows in rows_by_line(result, result.where(**where or {}))]
    return result.summary()[np.isin(np.unique(result.lines), lines)]


def _levels(column: "pd.Series[Any]") -> tuple[np.ndarray, list[str]]:
    """Each value's place on an axis, and the places' labels: numbers sorted, the rest as given."""
    numeric = pd.api.types.is_numeric_dtype(column)
    places = {v: i for i, v in enumerate(sorted(set(column)) if numeric else dict.fromkeys(column))}
    return np.array([places[value] for value in column]), [literal(value) for value in places]


def _ticks(labels: list[str], most: int = 12) -> tuple[range, list[str]]:
    every = -(-len(labels) // most)
    return range(0, len(labels), every), labels[::every]
