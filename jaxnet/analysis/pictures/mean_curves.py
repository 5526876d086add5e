"""Each setting's mean curve, with its interval over seeds."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.axes import Axes

from jaxnet.analysis.pictures.drawing import legend_below, literal, tidy
from jaxnet.analysis.selection import evenly
from jaxnet.stats.intervals import Design, mean_interval, nanmean
from jaxnet.stats.labels import describe
from jaxnet.stats.runs import RunRows, Runs
from jaxnet.stats.samples import has_enough_seeds

_MOST_SETTINGS, _MOST_STEPS = 10, 200


def draw_mean_curves(
    panels: list[Axes], result: Runs, name: str, rows: RunRows, index: int
) -> None:
    """Draw one task of `rows` on each panel. `index` is a flat index into an array record."""
    metric = result.metrics.get(name)
    settings = np.unique(result.settings[rows])
    if metric:
        # Best first, so that each setting has the same colour as in the other pictures.
        means = pd.Series(metric.sign * result.values(metric)[rows]).groupby(result.settings[rows])
        settings = means.mean().sort_values(ascending=False).index.to_numpy()
    entries: dict[str, Any] = {}
    tasks = result.task_names()
    for ax, task in zip(panels, np.unique(result.datasets[rows]), strict=False):
        for colour, setting in enumerate(settings[:_MOST_SETTINGS]):
            own = rows[(result.settings[rows] == setting) & (result.datasets[rows] == task)]
            if len(own):
                steps, by_seed = _by_seed(result, name, own, index)
                (line,) = ax.plot(steps, nanmean(by_seed), color=f"C{colour}")
                entries[literal(describe(result.name_of(setting)))] = line
                full = ~np.isnan(by_seed).any(axis=1)
                if full.any() and has_enough_seeds(by_seed[full][:1], Design()):
                    _, low, high = mean_interval(by_seed[full, None], None, Design())
                    ax.fill_between(steps[full], low, high, color=f"C{colour}", alpha=0.2, lw=0)
        ax.set(xlabel=literal(result.unit), ylabel=literal(name))
        ax.set_title(literal(tasks[task]) if len(tasks) > 1 else "", fontsize="medium")
        tidy(ax)
    listed = [(line, label) for label, line in entries.items()]
    if len(panels) == 1:
        legend_below(panels[0], listed)
    else:
        panels[0].legend(list(entries.values()), list(entries), fontsize="small", edgecolor="none")


def _by_seed(
    result: Runs, name: str, rows: RunRows, index: int
) -> tuple[np.ndarray, Float[np.ndarray, "steps seeds"]]:
    """Each seed's curve. Ended runs keep their last value, to avoid survivorship bias."""
    steps, values = result.curve(name, rows)
    table = pd.DataFrame(values[:, :, index]).replace([np.inf, -np.inf], np.nan).ffill(axis=1)
    picked = evenly(len(steps), _MOST_STEPS)
    by_seed = table.iloc[:, picked].groupby(result.places[rows]).mean().dropna(how="all")
    return steps[picked], by_seed.to_numpy(float).T
