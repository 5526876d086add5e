"""Figures, text and legends, which all the pictures share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from jaxnet.stats.labels import as_written
from jaxnet.stats.runs import Runs

# Distinguishable under the common kinds of colour blindness.
BLUE, GREEN, ORANGE, CRIMSON, GREY = "#0072b2", "#009e73", "#e69f00", "#b2182b", "0.45"


def new_figure(size: tuple[float, float]) -> Figure:
    # Imported late, as pyplot picks a GUI backend, which a report doesn't need.
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def new_axes(size: tuple[float, float] = (7, 4)) -> Axes:
    return new_figure(size).subplots()


def new_panels(count: int, **sharing: bool) -> list[Axes]:
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = -(-count // columns)
    return add_panels(
        new_figure((max(7, 3.2 * columns), max(4, 2.8 * rows))), count, columns, **sharing
    )


def add_panels(figure: Figure, count: int, columns: int, **sharing: Any) -> list[Axes]:
    """`count` axes in rows of `columns`."""
    grid = figure.subplots(-(-count // columns), columns, squeeze=False, **sharing)
    panels: list[Axes] = list(grid.flat)
    for spare in panels[count:]:
        spare.remove()
    for lowest in panels[:count][-columns:]:
        lowest.tick_params(labelbottom=True)
    return panels[:count]


def take_axes(axes: Iterable[Axes], count: int, what: str) -> list[Axes]:
    """The first `count` of a user's axes. The others are hidden."""
    given = flat_axes(axes)
    if len(given) < count:
        raise ValueError(f"{count} {what} need as many axes, not {len(given)}")
    for spare in given[count:]:
        spare.set_axis_off()
    return given[:count]


def flat_axes(axes: Iterable[Axes]) -> list[Axes]:
    """Whatever `subplots` returned, as a list."""
    return list(np.ravel(np.array(axes, object)))


def literal(value: object, longest: int = 60) -> str:
    """A value as a label: shortened, and escaped so that matplotlib won't read it as mathtext."""
    text = as_written(value)
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"
    return text.replace("$", r"\$")


def setting_name(result: Runs, row: int, keys: Sequence[str] | None = None, width: int = 26) -> str:
    """A run's values of `keys`, by default all of the grid's, in lines of about `width`."""
    lines: list[str] = []
    for key in result.keys if keys is None else keys:
        part = f"{literal(key)}={literal(result.runs[key].iloc[row], max(12, width - len(key)))}"
        if lines and len(lines[-1]) + len(part) + 2 <= width:
            lines[-1] += f", {part}"
        else:
            lines.append(part)
    return "\n".join(lines)


def legend_below(ax: Axes, entries: Sequence[tuple[Any, str]], title: str | None = None) -> None:
    """Put the legend under the x label, where it takes no width from the plot."""
    if not entries:
        return
    handles, labels = zip(*entries, strict=True)
    text: dict[str, Any] = {"title": title, "title_fontsize": "small", "fontsize": "small"}
    if ax.figure.get_layout_engine() is None:
        # Nothing would make room for it below, so it would fall off the figure.
        ax.legend(handles, labels, loc="best", **text)
        return
    longest = max(len(line) for label in labels for line in label.split("\n"))
    letters = int(16 * ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi)
    tilted = any(label.get_rotation() for label in ax.get_xticklabels())
    inches_down = ScaledTranslation(0, -0.95 if tilted else -0.5, ax.figure.dpi_scale_trans)
    ax.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + inches_down,
        ncols=max(1, min(len(labels), letters // (longest + 6))),
        frameon=False,
        borderaxespad=0,
        **text,
    )


def tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax
