"""The columns of a result's table of runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxnet.storage.archive import Arrays
from jaxnet.sweeps.grid import MEASURED, TAKEN, column_of, keys_of
from jaxnet.sweeps.plan import Plan


def label_columns(plan: Plan, numbers: Int[np.ndarray, " runs"]) -> dict[str, Any]:
    setting, data, fold, _ = np.unravel_index(numbers, plan.shape)
    labels: dict[str, Any] = {
        column_of(field): _column([plan.label(s.value_of(field)) for s in plan.settings], setting)
        for field in plan.fields
    }
    if plan.names:
        labels["data"] = _column(plan.names, data)
    if plan.folds:
        labels["fold"] = fold
    return labels | {"seed": plan.seeds_of(numbers).astype(np.int64)}


def measured_columns(columns: Arrays) -> dict[str, Any]:
    measured: dict[str, Any] = {name: columns[name] for name in MEASURED if name in columns}
    solved = measured["solved"]
    measured["solved"] = pd.array(solved, "boolean") if np.isnan(solved).any() else solved > 0
    return measured


def record_columns(
    plan: Plan, numbers: Int[np.ndarray, " runs"], columns: Arrays, epochs: Int[np.ndarray, " _"]
) -> dict[str, Float[np.ndarray, " runs"]]:
    """Each scalar record of the network that a run reports. A diverged run has none."""
    found = {}
    for name in (name for name in plan.record if columns[f"curve/{name}"].ndim == 2):
        curve = columns[f"curve/{name}"]
        values = columns.get(f"record/{name}", np.full(len(curve), np.nan, curve.dtype))
        if len(epochs) and np.isnan(values).any():
            # Runs that were saved in format 1 have only the curve.
            lengths = np.array([each.epochs for each in plan.settings])
            reported = columns.get("best_epoch", lengths[np.unravel_index(numbers, plan.shape)[0]])
            place = epochs.searchsorted(reported).clip(max=len(epochs) - 1)
            usable = np.isnan(values) & (epochs[place] == reported)
            values = np.where(usable, curve[np.arange(len(curve)), place], values)
        is_taken = name in TAKEN or name in keys_of(plan.settings[0])
        found[f"recorded_{name}" if is_taken else name] = np.where(
            columns["diverged"], np.nan, values
        )
    return found


def _column(values: Sequence[Any], places: Int[np.ndarray, " runs"]) -> "pd.Series[Any]":
    """None and tuples stay what they are, where pandas would make NaN or more columns."""
    levels = pd.Series(values, dtype=object if None in values else None)
    return levels.take(places).reset_index(drop=True)
