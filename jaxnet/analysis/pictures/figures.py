"""The pictures that suit a sweep, for its report."""

from collections.abc import Callable, Iterator
from typing import Any

from matplotlib.figure import Figure

from jaxnet.analysis.page import Picture
from jaxnet.analysis.pictures.boundaries import plot_boundaries
from jaxnet.analysis.pictures.plots import plot_curves, plot_heatmap, plot_solved
from jaxnet.sweeps.result import SweepResult


def pictures(result: SweepResult) -> Iterator[Picture]:
    def draw(caption: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> Picture:
        figure = Figure((7.5, 3.6), layout="constrained")
        plot(result, *arguments, ax=figure.subplots(), **options)
        return Picture(figure, caption)

    for name, curve in result.curves.items():
        if curve.ndim == 2 and curve.size and name != "accuracy":
            yield draw(f"{name}: the median, and the middle 80% of runs.", plot_curves, name)
    if result.keys and result.runs["solved"].notna().any():
        yield draw("The solved rate, with 95% intervals over seeds.", plot_solved)
    if len(result.keys) > 1:
        fixed: dict[str, Any] = {key: result.runs.at[0, key] for key in result.keys[2:]}
        caption = "".join(f", at {key}={value}" for key, value in fixed.items())
        yield draw(f"Two fields together{caption}.", plot_heatmap, *result.keys[:2], where=fixed)
    if result.plan.keep_nets and all(data.x.shape[1] == 2 for data in result.plan.datasets):
        figure = Figure((7.5, 2.3 + 0.15 * len(result.keys)), layout="constrained")
        plot_boundaries(result, axes=list(figure.subplots(1, 4)))
        yield Picture(figure, "What some of the networks learnt, over the training rows.")
