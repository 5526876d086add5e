"""The solved rate against one field."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from jaxnet.analysis.pictures.drawing import legend_below, new_axes, setting_name, tidy
from jaxnet.analysis.pictures.field_scale import FieldScale, is_scattered
from jaxnet.analysis.pictures.scores import scores_of
from jaxnet.analysis.pictures.search import draw_dots
from jaxnet.analysis.selection import Where, evenly, key_of, settings_table, varying_keys
from jaxnet.stats.runs import Runs, check_runs

_MOST_LINES = 10
_REPRESENTATIVE_LINES = 4
_MOST_BARS = 25


def plot_solved(
    result: Runs,
    field: str | None = None,
    *,
    where: Where = None,
    ax: Axes | None = None,
) -> Axes:
    """The solved rate with its 95% interval against a grid field, by default the first.

    Each combination of the other fields gets a line; of more than 10, a few from the best to the
    worst. The settings of a random search lie on no lines, and are drawn as dots.
    """
    check_runs(result)
    if not result.keys:
        raise ValueError("this sweep has no grid to draw the solved rate against")
    key, table = key_of(result, field or result.keys[0]), settings_table(result, where)
    scores, scale = scores_of(result, table, "solved"), FieldScale(table[key])
    others = [other for other in varying_keys(result, table) if other != key]
    scales = [FieldScale(table[other]) for other in others]
    ax = ax or new_axes()
    if is_scattered(scale, *scales):
        draw_dots(ax, scale, scores, None, room=60)
        legend_below(ax, list(zip(*ax.get_legend_handles_labels(), strict=True)))
        return ax

    combinations = np.stack([np.zeros(len(table)), *(each.codes for each in scales)], axis=1)
    line_of = np.unique(combinations, axis=0, return_inverse=True)[1].ravel()
    lines, title = np.unique(line_of), None
    if len(lines) > _MOST_LINES:
        means = np.bincount(line_of, scores.values) / np.bincount(line_of)
        distinct = np.unique(-means, return_index=True)[1]
        lines = distinct[evenly(len(distinct), _REPRESENTATIVE_LINES)]
        title = f"{len(lines)} of {len(means):,} lines, from the best to the worst"
    entries: list[tuple[Any, str]] = []
    for index, line in enumerate(lines):
        part = table.assign(x=scale.coordinates)[line_of == line].sort_values("x")
        x, rate, low, high = part[["x", "solved_rate", "solved_low", "solved_high"]].to_numpy().T
        handle: Any
        if len(x) > _MOST_BARS:
            (handle,) = ax.plot(x, rate)
            # Outlines, as bands would run together.
            ax.plot(x, np.c_[low, high], ":", color=handle.get_color(), linewidth=0.8)
        else:
            offset = 0 if scale.is_numeric else 0.04 * (index - (len(lines) - 1) / 2)
            margins = np.abs([rate - low, high - rate])
            handle = ax.errorbar(x + offset, rate, margins, marker="o", markersize=5, capsize=3)
        entries.append((handle, setting_name(result, part["first_row"].iloc[0], others, 64)))
    scale.apply_to(ax.xaxis, 60)
    ax.set(ylabel="solved", ylim=(-0.03, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend_below(ax, entries if others else [], title)
    return tidy(ax)
