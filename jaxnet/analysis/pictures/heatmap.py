"""A metric over two fields."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxnet.analysis.pictures.drawing import CRIMSON, legend_below, literal, new_axes
from jaxnet.analysis.pictures.field_scale import FieldScale, is_scattered
from jaxnet.analysis.pictures.scores import Scores, scores_of
from jaxnet.analysis.selection import Where, key_of, settings_table, varying_keys
from jaxnet.stats.runs import Runs

_MOST_ANNOTATED = (10, 15)
_TRIMMED = 0.02
_NEVER = "0.8"


def plot_heatmap(
    result: Runs,
    x: str,
    y: str,
    metric: str | None = None,
    *,
    where: Where = None,
    ax: Axes | None = None,
) -> Axes:
    """The share solved or diverged, or another metric's median, over two fields.

    Brighter is better (for a record, higher), and settings whose runs diverged are marked. `where`
    must fix any other field of a grid. The settings of a random search are drawn as dots.
    """
    x, y, table = key_of(result, x), key_of(result, y), settings_table(result, where)
    scores = scores_of(result, table, metric)
    across, up = FieldScale(table[x]), FieldScale(table[y])
    as_cells = not is_scattered(across, up)
    if as_cells and len(set(zip(across.codes, up.codes, strict=True))) < len(table):
        others = ", ".join(key for key in varying_keys(result, table) if key not in (x, y))
        raise ValueError(f"a cell would mix several settings: fix {others} with where={{...}}")

    ax = ax or new_axes((6.5, 4.8))
    norm = scores.norm(_TRIMMED)
    colours = ScalarMappable(norm, colormaps["viridis" if scores.more_is_better else "viridis_r"])
    finite = scores.values[np.isfinite(scores.values)]
    below, above = (finite < norm.vmin).any(), (finite > norm.vmax).any()
    extend = "both" if below and above else "min" if below else "max" if above else "neither"
    # A log scale has no colour for 0, so what is off the scale takes the colour of its end.
    norm.clip = True

    # If the metric is `diverged`, the colours show it already.
    diverged = scores.diverged * (scores.metric.name != "diverged")
    mostly_diverged = diverged >= 0.5
    blanks = {
        "half or more diverged": (CRIMSON, mostly_diverged),
        f"mostly {scores.never}": (_NEVER, np.isinf(scores.values) & ~mostly_diverged),
    }
    if as_cells:
        shown = _draw_cells(ax, across, up, scores, colours, list(blanks.values()))
        xs, ys = across.codes, up.codes
        size = min(6, 150 / max(len(across.levels), len(up.levels)))
    else:
        xs, ys, size = across.coordinates, up.coordinates, np.clip(90 / len(table) ** 0.5, 1.5, 7)
        shown = ax.scatter(xs, ys, size**2, scores.values, norm=norm, cmap=colours.cmap, lw=0)
        for colour, which in blanks.values():
            ax.scatter(xs[which], ys[which], size**2, colour, lw=0)
    entries: list[tuple[Any, str]] = [
        (Patch(color=colour), label) for label, (colour, which) in blanks.items() if which.any()
    ]
    if (some := (diverged > 0) & ~mostly_diverged).any():
        corner = 0.36 if as_cells and _has_room_for_text(across, up) else 0
        cross: dict[str, Any] = {"marker": "x", "color": "red", "linestyle": ""}
        ax.plot(xs[some] + corner, ys[some] + corner, ms=size, mew=size / 4, **cross)
        entries.append((Line2D([], [], **cross), "some diverged"))

    ax.figure.colorbar(
        shown, ax=ax, label=literal(scores.label), format=scores.formatter, extend=extend
    )
    across.apply_to(ax.xaxis, 48, cells=as_cells)
    up.apply_to(ax.yaxis, 64, cells=as_cells)
    legend_below(ax, entries)
    return ax


def _draw_cells(
    ax: Axes,
    across: FieldScale,
    up: FieldScale,
    scores: Scores,
    colours: ScalarMappable,
    blanks: list[tuple[str, np.ndarray]],
) -> Any:
    def image(values: np.ndarray, **style: Any) -> Any:
        cells = np.full((len(up.levels), len(across.levels)), np.nan)
        cells[up.codes, across.codes] = values
        return ax.imshow(cells, origin="lower", aspect="auto", interpolation="nearest", **style)

    shown = image(scores.values, norm=colours.norm, cmap=colours.cmap)
    fills = colours.to_rgba(np.nan_to_num(scores.values))
    for colour, which in blanks:
        if which.any():
            plain = ListedColormap([colour])
            image(np.where(which, 1, np.nan), cmap=plain)
            fills[which] = plain(0)
    if _has_room_for_text(across, up):
        size = "medium" if len(across.levels) <= 5 else "x-small"
        is_dark = fills[:, :3] @ [0.3, 0.59, 0.11] < 0.5
        for x, y, value, dark in zip(across.codes, up.codes, scores.values, is_dark, strict=True):
            if np.isfinite(value):
                ink = "w" if dark else "k"
                ax.text(x, y, scores.text(value), ha="center", va="center", c=ink, size=size)
    return shown


def _has_room_for_text(across: FieldScale, up: FieldScale) -> bool:
    return len(across.levels) <= _MOST_ANNOTATED[0] and len(up.levels) <= _MOST_ANNOTATED[1]
