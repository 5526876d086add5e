"""The pictures that suit a sweep, for its report."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxnet.analysis.page import Picture
from jaxnet.analysis.pairing import default_metric
from jaxnet.analysis.pictures.boundaries import plot_boundaries
from jaxnet.analysis.pictures.curves import SAMPLE_SIZE, plot_curves
from jaxnet.analysis.pictures.drawing import add_panels, setting_name
from jaxnet.analysis.pictures.heatmap import plot_heatmap
from jaxnet.analysis.pictures.rates import plot_solved
from jaxnet.analysis.pictures.rulers import Ruler, is_scattered
from jaxnet.analysis.pictures.search import plot_search
from jaxnet.analysis.selection import settings_table, standings, varying_keys
from jaxnet.sweeps.grid import as_written
from jaxnet.sweeps.results.result import SweepResult

# In inches. Text is still legible when a figure this narrow shrinks to a phone's width.
_WIDTH = 5.6
_LINE_OF_TEXT = 0.17
_MOST_PANELS = 6
_MOST_LINES = 6


def pictures(result: SweepResult) -> Iterator[Picture]:
    """How the settings compare, then the curves of single runs, then what some networks learnt."""
    table = settings_table(result, None)
    yield from _comparisons(result, table)
    yield from _curves(result, len(table))
    _, rows = np.unique(result.lines % result.plan.shape[1], return_index=True)
    if result.plan.keep_nets and all(result.architecture(row).sizes[0] == 2 for row in rows):
        height = 2.3 + _LINE_OF_TEXT * len(result.keys)
        figure, panels = _panels(min(4, len(result)), height)
        plot_boundaries(result, axes=panels)
        yield Picture(figure, "What some of the networks learnt, over the training rows.")


def _comparisons(result: SweepResult, table: pd.DataFrame) -> Iterator[Picture]:
    rulers = [Ruler(table[key]) for key in varying_keys(result, table)]
    if not rulers:
        return
    rulers.sort(key=lambda ruler: -len(ruler.levels))
    metric, is_grid = default_metric(result), not is_scattered(*rulers)
    what = "The solved rate" if metric == "solved" else f"The median {metric}"
    lines = np.prod([float(len(ruler.levels)) for ruler in rulers[1:]])
    if metric == "solved" and is_grid and lines <= _MOST_LINES:
        figure, (ax,) = _panels(1, 3.4 + _LINE_OF_TEXT * lines)
        plot_solved(result, rulers[0].name, ax=ax)
        yield Picture(figure, "The solved rate, with 95% intervals over seeds.")
    elif len(rulers) != 2 or not is_grid:
        figure, panels = _panels(len(rulers), 2.6, sharey=True)
        plot_search(result, metric, axes=panels)
        yield Picture(figure, f"{what} against each field. A dot is a setting.")

    if len(rulers) > 1 and (is_grid or len(rulers) == 2):
        best = standings(result, np.arange(len(result))).index[0]
        fixed = {ruler.name: table.at[best, ruler.name] for ruler in rulers[2:]}
        at = ", ".join(f"{name}={as_written(value)}" for name, value in fixed.items())
        figure, (ax,) = _panels(1, min(4.8, 2.2 + 0.4 * len(rulers[1].levels)))
        plot_heatmap(result, rulers[0].name, rulers[1].name, metric, where=fixed, ax=ax)
        note = f", at the best setting's {at}" if fixed else ""
        yield Picture(figure, f"{what} over two fields{note}. Brighter is better.")


def _curves(result: SweepResult, settings: int) -> Iterator[Picture]:
    count = min(settings, _MOST_PANELS)
    which = "" if count == settings else f" in the {count} most telling of {settings:,} settings"
    sampled = np.bincount(result.lines).max() > SAMPLE_SIZE
    runs = "A fair sample of single runs" if sampled else "Single runs"
    height = 2.2 + _LINE_OF_TEXT * (setting_name(result, 0).count("\n") + (count < settings))
    for name, curve in result.curves.items():
        if curve.size and name != "accuracy":
            figure, panels = _panels(count, height, sharex=True, sharey=True)
            plot_curves(result, name, axes=panels)
            yield Picture(figure, f"{name}. {runs}{which}, coloured by how they ended.")


def _panels(count: int, height: float, **sharing: bool) -> tuple[Figure, list[Axes]]:
    """In two columns, each `height` inches tall."""
    figure = Figure((_WIDTH, max(3, height * -(-count // 2))), layout="constrained")
    return figure, add_panels(figure, count, min(count, 2), **sharing)
