"""Pictures of what networks with two inputs have learnt."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from jaxnet.analysis.pictures.drawing import (
    flat_axes,
    new_axes,
    new_figure,
    setting_name,
    take_axes,
)
from jaxnet.analysis.pictures.endings import rows_by_ending
from jaxnet.analysis.selection import Where, evenly, matching_rows, standings
from jaxnet.network.losses import get_loss
from jaxnet.supervised.guessing import examples_of
from jaxnet.supervised.result import RecipeResult, check_is_of_recipe

_RESOLUTION = 160


def plot_boundary(result: RecipeResult, row: int, *, ax: Axes | None = None) -> Axes:
    """A run's output over the plane, with its decision boundary and its training rows."""
    check_is_of_recipe(result, "a decision boundary needs")
    x, y, _, _ = examples_of(result, row)
    if x.shape[1] != 2:
        raise ValueError(f"a boundary can be drawn for 2 inputs, and this data has {x.shape[1]}")
    ax = ax or new_axes(size=(3.5, 3.5))
    margin = 0.2 * np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1)
    across, up = np.linspace(x.min(axis=0) - margin, x.max(axis=0) + margin, _RESOLUTION).T
    plane = np.stack(np.meshgrid(across, up), axis=-1)
    outputs = np.asarray(result.outputs(row, plane.reshape(-1, 2))).reshape(
        len(up), len(across), -1
    )

    scale: dict[str, Any]
    if y.shape[1] > 1:
        surface, targets = outputs.argmax(axis=-1), y.argmax(axis=-1)
        scale = {"cmap": colormaps["tab10" if y.shape[1] <= 10 else "turbo"], "vmin": 0}
        scale["vmax"] = max(y.shape[1] - 1, 9)
    else:
        # Shifted so that the loss's threshold falls halfway between the targets.
        threshold = get_loss(result.recipe(row).loss).threshold
        surface, targets = outputs[..., 0] + 0.5 - threshold, y[:, 0]
        scale = {"cmap": "coolwarm", "vmin": y.min(), "vmax": y.max()}
        middle = (y.min() + y.max()) / 2
        if surface.min() < middle - 1e-3 and surface.max() > middle + 1e-3:
            ax.contour(across, up, surface, [middle], colors="0.2", linewidths=1, linestyles="-")
    extent = (across[0], across[-1], up[0], up[-1])
    ax.imshow(surface, extent=extent, origin="lower", aspect="auto", alpha=0.6, **scale)
    size = 70 if len(x) < 20 else 12
    ax.scatter(x[:, 0], x[:, 1], size, targets, edgecolors="k", linewidths=0.6, zorder=3, **scale)

    (ending,) = rows_by_ending(result, np.array([row]))
    title = f"seed {result.runs['seed'].iloc[row]}: {ending.name}"
    setting = setting_name(result, row, [key for key in result.label_columns if key != "seed"])
    ax.set_title(f"{title}\n{setting}".strip(), fontsize="medium")
    ax.set(xticks=[], yticks=[])
    return ax


def plot_boundaries(
    result: RecipeResult,
    rows: Sequence[int] | None = None,
    *,
    where: Where = None,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """The boundaries of `rows` side by side. By default, solved runs beside failed ones.

    Those come from the setting, among those that `where` picks, in which luck matters most.
    """
    check_is_of_recipe(result, "a decision boundary needs")
    if rows is None:
        rows = _contrast(result, where, 4 if axes is None else len(flat_axes(axes)))
    if axes is None:
        axes = new_figure((2.3 * len(rows), 2.6)).subplots(1, len(rows))
    panels = take_axes(axes, len(rows), "rows")
    return [plot_boundary(result, row, ax=ax) for row, ax in zip(rows, panels, strict=True)]


def _contrast(result: RecipeResult, where: Where, count: int) -> list[int]:
    rows = matching_rows(result, where)
    # A diverged network has no outputs to draw.
    finite = rows[~result.runs["diverged"].to_numpy(bool)[rows]]
    rows = finite if len(finite) else rows
    solved = result.runs["solved"].to_numpy(bool, na_value=False)
    if solved[rows].all() or not solved[rows].any():
        by_loss = rows[np.argsort(result.runs["loss"].to_numpy()[rows], kind="stable")]
        return [*by_loss[evenly(len(rows), count)].tolist()]
    luck = standings(result, rows, "solved")["luck"].sort_values(ascending=False, kind="stable")
    rows = rows[np.argsort(luck.index.get_indexer(pd.Index(result.lines[rows])), kind="stable")]
    good, bad = rows[solved[rows]], rows[~solved[rows]]
    good = good[: max(count // 2, count - len(bad))]
    return [*good.tolist(), *bad[: count - len(good)].tolist()]
