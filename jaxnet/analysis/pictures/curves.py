"""Training curves, drawn so that runs which end differently stay apart."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from jaxnet.analysis.pictures.drawing import (
    flat_axes,
    legend_below,
    literal,
    new_panels,
    setting_name,
    take_axes,
    tidy,
)
from jaxnet.analysis.pictures.endings import (
    DIVERGED,
    Ending,
    error_ceiling,
    rows_by_ending,
)
from jaxnet.analysis.pictures.mean_curves import draw_mean_curves
from jaxnet.analysis.selection import (
    Where,
    evenly,
    matching_rows,
    representative_settings,
    stratified_sample,
)
from jaxnet.checks import check_name
from jaxnet.stats.metrics import Metric
from jaxnet.stats.runs import RunRows, Runs

SAMPLE_SIZE = 40
_MOST_PANELS = 12
_REPRESENTATIVE_PANELS = 6
_MOST_COLOURS = 10
_REPRESENTATIVE_COLOURS = 4
_MOST_ELEMENTS = 8
# Positive numbers that span this factor get a log scale, unless higher is better.
_LOG_RANGE = 100
_GUESSING_STYLE: dict[str, Any] = {"color": "0.25", "linestyle": ":", "linewidth": 1.2}


class _Curve(NamedTuple):
    """What is drawn: some elements, by flat index, of one of a result's curves."""

    result: Runs
    name: str
    elements: Int[np.ndarray, " elements"]
    label: str

    @property
    def metric(self) -> Metric:
        return self.result.metrics.get(self.name, Metric(self.name))

    def of(
        self, rows: RunRows
    ) -> tuple[Int[np.ndarray, " steps"], Float[np.ndarray, "rows steps elements"]]:
        """For runs of one setting: their recorded steps, and their finite values."""
        steps, values = self.result.curve(self.name, rows)
        values = values[:, :, self.elements].astype(float)
        return steps, np.where(np.isfinite(values), values, np.nan)


def plot_curves(
    result: Runs,
    curve: str | None = None,
    *,
    where: Where = None,
    index: int | tuple[int, ...] | None = None,
    mean: bool | None = None,
    ax: Axes | None = None,
    axes: Sequence[Axes] | None = None,
) -> Axes:
    """A panel for each setting, with a sample of its runs, coloured by how they ended.

    By default the curve is a recipe's loss, or that of an experiment's default metric.
    Returns the first panel, whose `figure` has them all. If there are many settings, a few are
    shown; `where` picks others, as in `{"hidden": (8,)}`. `index` picks an element of an
    array-valued record. `axes` are panels to draw on. Several settings on one `ax` get a colour
    each, and a median for each way that their runs ended.

    With `mean`, which is the default for a log, each task gets a panel with each setting's mean
    and its 95% interval.
    """
    if ax is not None and axes is not None:
        raise ValueError("give ax, to draw every setting on it, or axes, for a panel each")
    rows, drawn = matching_rows(result, where), _curve(result, curve, index)
    given = [ax] if ax is not None else None if axes is None else flat_axes(axes)
    if not result.is_crossed if mean is None else mean:
        tasks = min(len(np.unique(result.datasets[rows])), len(given) if given else _MOST_PANELS)
        panels = take_axes(given or new_panels(tasks), tasks, "tasks")
        draw_mean_curves(panels, result, drawn.name, rows, drawn.elements[0])
        return panels[0]
    count = len(np.unique(result.lines[rows]))
    if ax is not None and count > 1:
        most = count if count <= _MOST_COLOURS else _REPRESENTATIVE_COLOURS
        settings, panels = representative_settings(result, rows, most), [ax]
        _draw_medians(ax, drawn, settings)
    else:
        most = len(given) if given else count if count <= _MOST_PANELS else _REPRESENTATIVE_PANELS
        settings = representative_settings(result, rows, most)
        if given is None:
            given = new_panels(len(settings), sharex=True, sharey=True)
        panels = take_axes(given, len(settings), "settings")
        for panel, (own, reason) in zip(panels, settings, strict=True):
            _draw_runs(panel, drawn, own, labels_guessing=panel is panels[0])
            name = setting_name(result, own[0], width=26 if len(panels) > 1 else 64)
            panel.set_title(f"{reason}\n{name}".strip(), fontsize="medium")
    _scale(panels, drawn, [own for own, _ in settings])
    return panels[0]


def _curve(result: Runs, name: Any, index: int | tuple[int, ...] | None) -> _Curve:
    if not result.curves:
        raise ValueError(
            "these runs have no curves: a function must give 1-D arrays, and a table name its step"
        )
    name = name or result.main_curve
    check_name("curve", name, list(result.curves))
    if not len(result.steps):
        raise ValueError(f"this sweep recorded no {result.unit}s: leave record_at at its default")
    shape = result.curves[name].shape[2:]
    elements, label = np.arange(np.prod(shape, dtype=int)).reshape(shape), literal(name)
    if index is not None:
        try:
            elements = elements[index]
        except IndexError:
            raise ValueError(f"{name} has the shape {shape}, and no index {index!r}") from None
        label += f"[{', '.join(map(str, np.atleast_1d(index)))}]"
    if not elements.size:
        raise ValueError(f"{name} is empty, so there is nothing to draw")
    if elements.size > _MOST_ELEMENTS:
        label += f" ({_MOST_ELEMENTS} of {elements.size:,})"
    return _Curve(result, name, elements.ravel()[evenly(elements.size, _MOST_ELEMENTS)], label)


def _draw_runs(ax: Axes, curve: _Curve, rows: RunRows, *, labels_guessing: bool) -> None:
    share = SAMPLE_SIZE / min(len(curve.elements), 4) / len(rows)
    result, entries = curve.result, []
    scores = result.values(result.metrics.get(result.main_curve or "") or result.metric())
    for ending, own in rows_by_ending(curve.result, rows).items():
        steps, values = curve.of(stratified_sample(own, scores[own], share))
        # The rarer ending lies on top, where the other can't hide it.
        style: dict[str, Any] = {"color": ending.colour, "zorder": 3 - len(own) / len(rows)}
        style |= {"alpha": 0.55, "linewidth": 0.9} if len(values) > 3 else {"linewidth": 1.3}
        ax.plot(steps, np.hstack(list(values)), marker="." if len(steps) == 1 else "", **style)
        if ending is DIVERGED:
            _mark_divergence(ax, steps, values, ending.colour)
        entries.append((Line2D([], [], color=ending.colour), f"{len(own):,} {ending.name}"))
    guessing = _draw_guessing(ax, curve, rows)
    handles, labels = zip(*entries, *(guessing if labels_guessing else []), strict=True)
    compact: dict[str, Any] = {"handlelength": 1.1, "handletextpad": 0.5, "labelspacing": 0.2}
    ax.legend(handles, labels, loc="best", fontsize="small", edgecolor="none", **compact)


def _draw_medians(ax: Axes, curve: _Curve, settings: list[tuple[RunRows, str]]) -> None:
    entries: list[tuple[Any, str]] = []
    seen: dict[Ending, None] = {}
    for place, (rows, reason) in enumerate(settings):
        colour, endings = f"C{place}", rows_by_ending(curve.result, rows)
        for ending, own in endings.items():
            steps, values = curve.of(own)
            ranked = np.sort(values if ending is DIVERGED else _forward_filled(values), axis=0)
            median = (ranked[(len(own) - 1) // 2] + ranked[len(own) // 2]) / 2
            width = 0.5 + 2 * len(own) / len(rows)
            ax.plot(steps, median, color=colour, linestyle=ending.dashes, linewidth=width)
            if ending is DIVERGED:
                _mark_divergence(ax, steps, median[None], colour)
        seen |= dict.fromkeys(endings)
        name = f"{reason}\n{setting_name(curve.result, rows[0], width=80)}".strip()
        entries.append((Line2D([], [], color=colour, linewidth=2.5), name))
    entries += [(Line2D([], [], color="0.25", linestyle=e.dashes), e.name) for e in seen]
    entries += _draw_guessing(ax, curve, np.concatenate([rows for rows, _ in settings]))
    legend_below(ax, entries, "Medians" + " by ending; thicker for more runs" * (len(seen) > 1))


def _forward_filled(
    values: Float[np.ndarray, "rows steps elements"],
) -> Float[np.ndarray, "rows steps elements"]:
    """Extend stopped runs with their last value, or a median would be of the slow runs only."""
    known = np.where(np.isnan(values), 0, np.arange(values.shape[1])[:, None])
    return np.take_along_axis(values, np.maximum.accumulate(known, axis=1), axis=1)


def _mark_divergence(
    ax: Axes,
    steps: Int[np.ndarray, " steps"],
    values: Float[np.ndarray, "rows steps elements"],
    colour: str,
) -> None:
    """A cross at the top, at the record by which each run had diverged."""
    if len(steps):
        # Values that a step reports are NaN at step 0, even in a sound run.
        lost = np.isnan(values).all(axis=2) & (steps > 0)
        when = np.unique(steps[np.where(lost.any(axis=1), lost.argmax(axis=1), -1)])
        edge = ax.get_xaxis_transform()
        ax.plot(when, np.full(len(when), 0.96), "x", color=colour, transform=edge)


def _draw_guessing(ax: Axes, curve: _Curve, rows: RunRows) -> list[tuple[Any, str]]:
    if curve.metric.kind != "error":
        return []
    # With a task, each run has its own guessing loss, so draw each setting's median.
    each = pd.Series(curve.result.guessing(rows))
    levels = np.unique(each.groupby(curve.result.lines[rows]).median())
    lines = [ax.axhline(level, zorder=3, **_GUESSING_STYLE) for level in levels[levels > 0]]
    return [(line, "guessing") for line in lines[:1]]


def _scale(panels: list[Axes], curve: _Curve, settings: list[RunRows]) -> None:
    """Give all panels one y range, which leaves out runs that blew up, and label the axes."""
    lines = [line for ax in panels for line in ax.lines if line.get_marker() != "x"]
    values = np.concatenate([[], *(np.asarray(line.get_ydata(), float) for line in lines)])
    positive, metric = values[values > 0], curve.metric
    is_log = positive.size and not (values < 0).any() and not metric.is_share
    if is_log and metric.kind != "error":
        is_log = (
            metric.direction <= 0
            and positive.max() > _LOG_RANGE * positive.min()
            and not (values == 0).any()
        )
    limits = _log_limits(curve, settings, positive) if is_log else None
    for ax in panels:
        if limits:
            ax.set(yscale="log", ylim=limits)
            # Minor ticks take most of the time that matplotlib spends on a grid of panels.
            ax.yaxis.set_minor_locator(NullLocator())
            if limits[1] < 100 * limits[0]:
                ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                ax.yaxis.set_major_formatter("{x:g}")
        elif metric.is_share:
            ax.set_ylim(-0.03, 1.03)
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        # Panels that share an axis show its numbers once, and so its name too.
        if ax.xaxis.get_tick_params().get("labelbottom", True):
            ax.set_xlabel(literal(curve.result.unit))
        if ax.yaxis.get_tick_params().get("labelleft", True):
            ax.set_ylabel(curve.label)
        tidy(ax)


def _log_limits(
    curve: _Curve, settings: list[RunRows], drawn: Float[np.ndarray, " values"]
) -> tuple[float, float]:
    """The y limits on a log scale. They include the median run's start, however high it is."""
    is_error = curve.metric.kind == "error"
    ceiling = error_ceiling(curve.result, np.concatenate(settings)) if is_error else np.inf
    starts = np.concatenate([curve.of(rows)[1][:, :1].ravel() for rows in settings])
    starts = starts[np.isfinite(starts)]
    start = float(np.median(starts)) if starts.size and curve.result.steps[0] == 0 else 0
    high = min(drawn.max(), max(ceiling, 3 * start, 10 * drawn.min()))
    return max(drawn.min(), 1e-9 * high) / 1.6, high * 1.6
