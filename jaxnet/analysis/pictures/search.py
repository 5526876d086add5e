"""A metric against each field in turn, which suits a random search or a grid of many fields."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from jaxnet.analysis.pictures.drawing import (
    BLUE,
    CRIMSON,
    ORANGE,
    literal,
    new_panels,
    take_axes,
    tidy,
)
from jaxnet.analysis.pictures.field_scale import FieldScale
from jaxnet.analysis.pictures.scores import Scores, scores_of
from jaxnet.analysis.selection import Where, settings_table, standings, varying_keys
from jaxnet.stats.runs import Runs
from jaxnet.sweeps.search.result import SearchResult

_MOST_BINS = 16
_LEAST_IN_A_BIN = 12
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def plot_search(
    result: Runs,
    metric: str | None = None,
    *,
    where: Where = None,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """A panel for each field that varies, with a dot for each setting's metric against it.

    A star marks the best setting, a line the trend, and crosses the settings that diverged. For a
    search, each panel says how much its field matters.
    """
    table = settings_table(result, where)
    keys = varying_keys(result, table) or result.keys
    if not keys:
        raise ValueError("this sweep has no grid to draw a metric against")
    scores = scores_of(result, table, metric)
    rows = np.flatnonzero(np.isin(result.lines, table.index))
    # Star the best plotted value. The standings only break ties.
    ranked = table.index.get_indexer(standings(result, rows, scores.metric.name).index)
    merit = scores.values[ranked] * (1 if scores.more_is_better else -1)
    best = int(ranked[np.where(np.isnan(merit), -np.inf, merit).argmax()])
    if result.chosen in table.index:
        best = int(table.index.get_indexer(pd.Index([result.chosen]))[0])
    given = new_panels(len(keys), sharey=True) if axes is None else axes
    panels = take_axes(given, len(keys), "fields")
    for ax, key in zip(panels, keys, strict=True):
        draw_dots(ax, FieldScale(table[key]), scores, best, room=60 if len(keys) == 1 else 28)
    if isinstance(result, SearchResult):
        for field, share in result.importance.items():
            if (key := result.column_of(field)) in keys:
                panels[keys.index(key)].set_xlabel(f"{literal(key)} (explains {share:.0%})")
    marks = {
        label: handle
        for ax in panels
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    # Above the panels: every place within them may hold a dot.
    beside: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    compact: dict[str, Any] = {"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 1}
    panels[0].legend(
        marks.values(), marks, ncols=2, frameon=False, fontsize="small", **beside, **compact
    )
    return panels


def draw_dots(ax: Axes, scale: FieldScale, scores: Scores, best: int | None, room: int) -> None:
    """Draw a dot for each setting. Values that are off the scale are drawn at its edge."""
    norm = scores.norm()
    edge = float(norm.inverse(np.array(1.06)))

    def in_view(values: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        return np.where(values > norm.vmax, edge, np.clip(values, norm.vmin, None))

    x, y, beyond = scale.coordinates, in_view(scores.values), scores.values > norm.vmax
    if not scale.is_numeric and len(x) > len(scale.levels):
        x = x + 0.5 * (np.arange(len(x)) * _GOLDEN_RATIO % 1 - 0.5)

    lost = (scores.diverged >= 0.5) & (scores.metric.name != "diverged")
    size = float(np.clip(70 / len(x) ** 0.5, 2, 6))
    dots: dict[str, Any] = {"linestyle": "", "alpha": float(np.clip(25 / len(x) ** 0.5, 0.2, 0.8))}
    ax.plot(x[~lost & ~beyond], y[~lost & ~beyond], marker="o", ms=size, mew=0, c=BLUE, **dots)
    off_scale = scores.never if scores.metric.kind == "wait" else "off the scale"
    for which, marker, colour, label in [
        (beyond & ~lost, "^", ORANGE, off_scale),
        (lost, "x", CRIMSON, "mostly diverged"),
    ]:
        if which.any():
            ax.plot(x[which], y[which], marker, ms=max(size, 4), c=colour, label=label)
    if (trend := _trend(scale, scores)).size:
        ax.plot(trend[0], in_view(trend[1]), c="k", label="trend")
    if best is not None and not lost[best]:
        top = scores.metric.words[0]
        ax.plot(x[best], y[best], "*", ms=13, c="gold", mec="k", mew=0.7, label=top, zorder=4)

    ax.set_yscale("log" if isinstance(norm, LogNorm) else "linear")
    ax.set_ylim(*norm.inverse(np.array([-0.05, 1.11 if beyond.any() else 1.05])))
    if scores.formatter:
        ax.yaxis.set_major_formatter(scores.formatter)
    if ax.yaxis.get_tick_params().get("labelleft", True):
        ax.set_ylabel(literal(scores.label))
    scale.apply_to(ax.xaxis, room)
    tidy(ax)


def _trend(scale: FieldScale, scores: Scores) -> Float[np.ndarray, "2 points"]:
    """The scores' trend over bins of the field: the mean for a rate, otherwise the median."""
    x, y, levels = scale.coordinates, scores.values, len(scale.levels)
    bins = min(levels, _MOST_BINS, len(x) // _LEAST_IN_A_BIN) if scale.is_numeric else levels
    if bins < 2 or len(x) < 2 * bins:
        return np.empty((2, 0))
    bin_of = np.where(np.isnan(y), -1, scale.codes * bins // levels)
    members = [bin_of == each for each in np.unique(bin_of[bin_of >= 0])]
    middles = [np.median(x[member]) for member in members]
    heights = [(np.mean if scores.metric.is_rate else np.median)(y[member]) for member in members]
    if scale.is_numeric:
        return np.array([middles, heights])
    # Categories have no order, so each gets a bar of its own.
    return np.array([np.add.outer(middles, [-0.35, 0.35, np.nan]).ravel(), np.repeat(heights, 3)])
