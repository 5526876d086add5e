"""What all the pictures share."""

from typing import Any

import numpy as np
from jaxtyping import Int
from matplotlib.axes import Axes

from jaxnet.analysis.compare import describe
from jaxnet.checks import check_name
from jaxnet.sweeps.grid import column_of
from jaxnet.sweeps.result import SweepResult


def new_axes(rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4)) -> Any:
    # Only now: pyplot picks a window system, which a report doesn't need.
    from matplotlib import pyplot

    return pyplot.subplots(rows, columns, figsize=size, layout="constrained")[1]


def literal(value: object) -> str:
    """Text that matplotlib won't take for mathematics."""
    return (f"{value:g}" if isinstance(value, float) else str(value)).replace("$", r"\$")


def add_legend(ax: Axes, entries: list[tuple[Any, str]]) -> None:
    if entries:
        handles, labels = zip(*entries, strict=True)
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        ax.legend(handles, labels, frameon=False, fontsize="small", **beside)


def tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def key_of(result: SweepResult, field: str) -> str:
    """The column of a field that the grid varies."""
    check_name("grid field", column_of(field), result.keys or ["(this sweep has no grid)"])
    return column_of(field)


def setting_name(result: SweepResult, row: int) -> str:
    return literal(describe({key: result.runs.at[row, key] for key in result.keys}))


def rows_by_line(result: SweepResult, rows: Int[np.ndarray, " rows"]) -> list[np.ndarray]:
    """`rows`, which are in order, divided by setting and dataset."""
    if not len(rows):
        raise ValueError("no runs match, so there is nothing to draw")
    return np.split(rows, np.flatnonzero(np.diff(result.lines[rows])) + 1)
