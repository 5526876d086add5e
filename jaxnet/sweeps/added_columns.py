"""The columns that a user has added to a result's table, as JSON and arrays."""

from typing import Any

import numpy as np
import pandas as pd

from jaxnet.storage.archive import Arrays
from jaxnet.sweeps.plan import Encoded


def encode_columns(table: pd.DataFrame) -> Encoded:
    """A cell that is no number, text or tuple of those is saved as its text."""
    described, arrays = [], {}
    for place, (name, column) in enumerate(table.items()):
        entry = {"name": _plain(name), "dtype": str(column.dtype)}
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            arrays[str(place)] = column.to_numpy()
        else:
            entry["cells"] = list(map(_plain, column.astype(object).where(column.notna(), None)))
        described.append(entry)
    return described, arrays


def decode_columns(described: list[dict[str, Any]], arrays: Arrays) -> dict[Any, Any]:
    return {
        _restored(entry["name"]): (
            pd.Series(list(map(_restored, entry["cells"])), dtype=object).astype(entry["dtype"])
            if "cells" in entry
            else arrays[str(place)]
        )
        for place, entry in enumerate(described)
    }


def _plain(cell: Any) -> Any:
    cell = cell.tolist() if isinstance(cell, np.generic | np.ndarray) else cell
    if isinstance(cell, tuple | list):
        return list(map(_plain, cell))
    return cell if isinstance(cell, str | int | float | None) else str(cell)


def _restored(cell: Any) -> Any:
    return tuple(map(_restored, cell)) if isinstance(cell, list) else cell
