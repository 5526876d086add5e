"""Settings side by side over all their tasks, as Agarwal et al. (2021) draw them."""

from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jaxnet.analysis.pictures.drawing import (
    legend_below,
    literal,
    new_axes,
    new_figure,
    take_axes,
    tidy,
)
from jaxnet.analysis.selection import Where, evenly, matching_rows
from jaxnet.stats.intervals import STATISTIC_TAIL, Design, interval_of, score_interval
from jaxnet.stats.labels import describe
from jaxnet.stats.metrics import Metric
from jaxnet.stats.runs import Runs
from jaxnet.stats.samples import Side, count_seeds, has_enough_seeds, sample, without_unfinished

MOST_SETTINGS = 10
_NAMES = {"median": "median", "iqm": "interquartile mean", "mean": "mean"}
_THRESHOLDS = 200


def plot_aggregates(
    result: Runs,
    metric: str | None = None,
    *,
    where: Where = None,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Each setting's median, interquartile mean and mean, with 95% intervals over seeds.

    Each task counts equally. Of more than 10 settings, those with the best means are drawn.
    """
    by, span, scores = _scores(result, metric, where)
    if axes is None:
        axes = new_figure((9, 1.2 + 0.45 * len(scores))).subplots(1, len(_NAMES), sharey=True)
    panels, design = take_axes(axes, len(_NAMES), "statistics"), Design(crossed=result.is_crossed)
    for ax, (statistic, title) in zip(panels, _NAMES.items(), strict=True):
        for place, values in enumerate(scores.values()):
            with np.errstate(invalid="ignore", divide="ignore"):
                middle, *limits = interval_of(statistic, values, None, design, span)
            if has_enough_seeds(values, design):
                low, high = np.clip(limits, 0, 1) if by.is_share else limits
                ax.barh(place, high - low, 0.6, low, color=f"C{place}", alpha=0.6)
            ax.plot([middle] * 2, [place - 0.3, place + 0.3], color="k")
        ax.use_sticky_edges = False
        ax.set(title=title, xlabel=literal(by.name), ylim=(len(scores) - 0.5, -0.5))
        ax.set_yticks(range(len(scores)), [literal(name, 40) for name in scores])
        ax.xaxis.set_major_locator(MaxNLocator(3))
        tidy(ax)
    return panels


def plot_profiles(
    result: Runs, metric: str | None = None, *, where: Where = None, ax: Axes | None = None
) -> Axes:
    """Each setting's performance profile: the share of its runs that beat any given score.

    Each task counts equally, and the bands are 95% intervals over seeds. Of more than 10 settings,
    those with the best means are drawn.
    """
    by, _, scores = _scores(result, metric, where)
    seen = np.unique(np.concatenate([values[~np.isnan(values)] for values in scores.values()]))
    thresholds, ax, entries = seen[evenly(len(seen), _THRESHOLDS)], ax or new_axes(), []
    for place, (name, values) in enumerate(scores.items()):
        share, low, high = _profile(by.sign * values, by.sign * thresholds, result.is_crossed)
        steps = "post" if by.sign > 0 else "pre"
        (line,) = ax.step(thresholds, share, where=steps, color=f"C{place}")  # type: ignore[arg-type]
        ax.fill_between(thresholds, low, high, step=steps, color=f"C{place}", alpha=0.2, lw=0)  # type: ignore[arg-type]
        entries.append((line, literal(name)))
    side = "above" if by.sign > 0 else "below"
    ax.set(xlabel=literal(by.name), ylabel=f"runs {side} that", ylim=(-0.03, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend_below(ax, entries)
    return tidy(ax)


def _scores(
    result: Runs, name: str | None, where: Where
) -> tuple[Metric, float, dict[str, Float[np.ndarray, "tasks seeds"]]]:
    """The metric, its `span`, and the scores of the best settings by name, best first."""
    rows = matching_rows(result, where)
    metric = result.metric(name, rows)
    (samples,), tasks, span, _ = sample(
        result, metric, [Side(without_unfinished(result, metric, rows))]
    )
    if not tasks:
        raise ValueError("these settings have no task in common: pick some with where")
    order = np.argsort(-metric.sign * samples.means(), kind="stable")[:MOST_SETTINGS]
    return (
        metric,
        span,
        {describe(result.name_of(samples.settings[k])): samples.values[k] for k in order},
    )


def _profile(
    values: Float[np.ndarray, "tasks seeds"],
    thresholds: Float[np.ndarray, " levels"],
    crossed: bool,
) -> tuple[Float[np.ndarray, " levels"], ...]:
    counts = count_seeds(values)[:, None]
    shares = (
        1 - np.array([np.sort(task).searchsorted(thresholds, "right") for task in values]) / counts
    )
    errors = np.sqrt(shares * (1 - shares) / np.maximum(counts - 1, 1))
    # If tasks share their seeds, their errors may be fully correlated.
    error = errors.mean(0) if crossed else np.sqrt(np.sum(errors**2, 0)) / len(values)
    trials, z = counts.min() if crossed else counts.sum(), -scipy.special.ndtri(STATISTIC_TAIL)
    return shares.mean(0), *score_interval(shares.mean(0), error**2, trials, z, 0.25)
