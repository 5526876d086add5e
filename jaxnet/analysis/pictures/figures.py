"""The pictures that suit a sweep, for its report."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxnet.analysis.page import Picture
from jaxnet.analysis.pictures.aggregates import MOST_SETTINGS, plot_aggregates, plot_profiles
from jaxnet.analysis.pictures.curves import SAMPLE_SIZE, plot_curves
from jaxnet.analysis.pictures.drawing import add_panels, setting_name
from jaxnet.analysis.pictures.field_scale import FieldScale, is_scattered
from jaxnet.analysis.pictures.heatmap import plot_heatmap
from jaxnet.analysis.pictures.rates import plot_solved
from jaxnet.analysis.pictures.search import plot_search
from jaxnet.analysis.selection import settings_table, standings, varying_keys
from jaxnet.stats.labels import as_written
from jaxnet.stats.runs import Runs

# In inches. Text is still legible when a figure this narrow shrinks to a phone's width.
_WIDTH = 5.6
LINE_OF_TEXT = 0.17
_MOST_PANELS = 6
_MOST_LINES = 6
_MOST_CURVES = 16


def pictures(result: Runs) -> Iterator[Picture]:
    """How the settings compare, and then the curves of single runs."""
    if not result.is_crossed:
        yield from _table_pictures(result)
        return
    table = settings_table(result, None)
    yield from _comparisons(result, table)
    yield from _curves(result, len(table))


def _table_pictures(result: Runs) -> Iterator[Picture]:
    settings, tasks = min(result.shape[0], MOST_SETTINGS), min(result.shape[1], _MOST_PANELS)
    which = f" These are the first {settings} by their mean." * (settings < result.shape[0])
    # Settings may have no task in common, and the findings then say so.
    with suppress(ValueError):
        figure = Figure((_WIDTH, 3 * (0.9 + 0.25 * settings)), layout="constrained")
        plot_aggregates(result, axes=figure.subplots(3, sharex=True))
        yield Picture(figure, f"Three aggregates, with 95% intervals over seeds.{which}")
        figure, (ax,) = report_panels(1, 3.4 + LINE_OF_TEXT * settings)
        plot_profiles(result, ax=ax)
        yield Picture(figure, f"Performance profiles, with 95% intervals.{which}")
    names = [*dict.fromkeys([*result.directions, *result.curves])] if result.curves else []
    for name in names[:_MOST_PANELS]:
        figure, panels = report_panels(tasks, 2.6 + LINE_OF_TEXT * settings * (tasks == 1))
        plot_curves(result, name, axes=panels)
        some = f" on the first {tasks} of {result.shape[1]:,} tasks" * (tasks < result.shape[1])
        yield Picture(figure, f"{name}. Means over seeds{some}, with 95% intervals.")


def _comparisons(result: Runs, table: pd.DataFrame) -> Iterator[Picture]:
    scales = [FieldScale(table[key]) for key in varying_keys(result, table)]
    if not scales:
        return
    scales.sort(key=lambda scale: -len(scale.levels))
    metric, is_grid = result.metric().name, not is_scattered(*scales)
    what = f"The {metric} rate" if result.metrics[metric].is_rate else f"The median {metric}"
    lines = np.prod([float(len(scale.levels)) for scale in scales[1:]])
    if metric == "solved" and is_grid and lines <= _MOST_LINES:
        figure, (ax,) = report_panels(1, 3.4 + LINE_OF_TEXT * lines)
        plot_solved(result, scales[0].name, ax=ax)
        yield Picture(figure, "The solved rate, with 95% intervals over seeds.")
    elif len(scales) != 2 or not is_grid:
        figure, panels = report_panels(len(scales), 2.6, sharey=True)
        plot_search(result, metric, axes=panels)
        yield Picture(figure, f"{what} against each field. A dot is a setting.")

    if len(scales) > 1 and (is_grid or len(scales) == 2):
        best = standings(result, np.arange(len(result))).index[0]
        fixed = {scale.name: table.at[best, scale.name] for scale in scales[2:]}
        at = ", ".join(f"{name}={as_written(value)}" for name, value in fixed.items())
        figure, (ax,) = report_panels(1, min(4.8, 2.2 + 0.4 * len(scales[1].levels)))
        plot_heatmap(result, scales[0].name, scales[1].name, metric, where=fixed, ax=ax)
        note = f", at the {result.metrics[metric].words[0]} setting's {at}" if fixed else ""
        yield Picture(
            figure, f"{what} over two fields{note}. Brighter is {result.metrics[metric].words[1]}."
        )


def _curves(result: Runs, settings: int) -> Iterator[Picture]:
    count = min(settings, _MOST_PANELS)
    which = "" if count == settings else f" in the {count} most telling of {settings:,} settings"
    sampled = np.bincount(result.lines).max() > SAMPLE_SIZE
    runs = "A fair sample of single runs" if sampled else "Single runs"
    height = 2.2 + LINE_OF_TEXT * (setting_name(result, 0).count("\n") + (count < settings))
    for name, curve in list(result.curves.items())[:_MOST_CURVES]:
        if curve.size and name not in result.minor_curves:
            figure, panels = report_panels(count, height, sharex=True, sharey=True)
            plot_curves(result, name, axes=panels)
            yield Picture(figure, f"{name}. {runs}{which}, coloured by how they ended.")


def report_panels(count: int, height: float, **sharing: bool) -> tuple[Figure, list[Axes]]:
    """A figure for the report, with `count` panels in two columns, each `height` inches tall."""
    figure = Figure((_WIDTH, max(3, height * -(-count // 2))), layout="constrained")
    return figure, add_panels(figure, count, min(count, 2), **sharing)
