"""From what was measured of some runs to their columns and curves."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxnet.engine.groups import Group
from jaxnet.storage.archive import Arrays


class ChosenSteps(NamedTuple):
    """For each run, the steps that `until` (-1 for never) and `keep_best` chose, if asked to."""

    stopped: Int[Any, " runs"] | None
    best: Int[Any, " runs"] | None


def columns_of(group: Group, history: Arrays, final: Arrays, chosen: ChosenSteps) -> Arrays:
    """Result columns, from the measurements in `history` (runs, stops) and those of `finish`.

    A scalar NAME gives `last/NAME`, and any measurement gives `curve/NAME`, both as floats. The
    other columns are `diverged`, `solved`, `solved_at`, `stopped_at` and `best_step`.
    """
    history, final, stops = dict(history), dict(final), group.stops
    steps, each = stops * group.stride, np.arange(len(history["diverged"]))
    last = np.full(len(each), len(stops) - 1)
    columns: Arrays = {}
    if chosen.stopped is not None:
        last = np.where(chosen.stopped < 0, last, steps.searchsorted(chosen.stopped))
        columns["stopped_at"] = np.where(chosen.stopped < 0, np.nan, stops[last])
    kept = last if chosen.best is None else steps.searchsorted(chosen.best)
    if chosen.best is not None:
        columns["best_step"] = stops[kept]
    diverged = history.pop("diverged")[each, last] | final.pop("diverged", False)
    columns["diverged"] = diverged
    final = {name: values[each, kept] for name, values in history.items() if values.ndim == 2} | {
        name: values for name, values in final.items() if values.ndim == 1
    }
    if "solved" in history:
        solved, indices = final.pop("solved") & ~diverged, np.arange(len(stops))
        unsolved = ~history["solved"] & (indices < kept[:, None])
        since = np.where(unsolved, indices + 1, 0).max(axis=1)
        columns["solved"] = _as_floats(solved)
        columns["solved_at"] = np.where(solved, stops[since], np.nan)
    columns |= {f"last/{name}": _as_floats(values) for name, values in final.items()}
    return columns | {f"curve/{name}": _curve(group, v, last) for name, v in history.items()}


def _curve(
    group: Group, values: Shaped[np.ndarray, "runs stops *shape"], last: Int[np.ndarray, " runs"]
) -> Float[np.ndarray, "runs _ *shape"]:
    """A curve, with NaN after each run's last stop and where only other groups have records."""
    curve = _as_floats(values[:, : len(group.recorded)])
    if (last < len(group.recorded) - 1).any():
        curve[np.arange(len(group.recorded)) > last[:, None]] = np.nan
    if len(group.recorded) == len(group.all_recorded):
        return curve
    spread = np.full((len(curve), len(group.all_recorded), *curve.shape[2:]), np.nan, curve.dtype)
    spread[:, group.all_recorded.searchsorted(group.recorded)] = curve
    return spread


def _as_floats(values: Shaped[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """The values as floats of enough precision to hold them exactly."""
    return values.astype(np.promote_types(values.dtype, np.float32), copy=False)
