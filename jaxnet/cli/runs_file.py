"""Reading a user's table of runs, for `jaxnet compare`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jaxnet as jn
from jaxnet.cli.table_flags import TableFlags

if TYPE_CHECKING:
    import pandas as pd

    from jaxnet.tabular.reading import Table

_INFINITIES = ("inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity")


def read_runs(
    path: Path,
    settings: list[str],
    ids: dict[str, str | None],
    directions: dict[str, Any],
    flags: TableFlags,
) -> "jn.Runs":
    """Read a table, and print how it was read. `ids` names its seed, data and step columns."""
    from jaxnet.tabular.reading import ReadOptions, find_column, read_table

    # An infinite score is a failed run, like a missing one.
    options = ReadOptions.from_flags(flags | {"missing": [*flags.get("missing", ()), *_INFINITIES]})
    metrics = [name for names in directions.values() for name in names]
    table = read_table(path, options, target=metrics[0] if metrics and settings else None)
    names, notes = list(table.frame.columns), list(table.notes)
    given: dict[str, Any] = {flag: name and find_column(names, name) for flag, name in ids.items()}
    if settings:
        frame, settings = table.frame, [find_column(names, name) for name in settings]
        directions = {
            way: [find_column(names, n) for n in each] for way, each in directions.items()
        }
        for name in (name for each in directions.values() for name in each):
            _check_numbers(table, name, "leave it empty if that run failed")
    else:
        if len(metrics) > 1:
            raise ValueError("with a column for each setting, there is one metric: name it once")
        if not given["seed"]:
            given["seed"] = next((name for name in names if name.lower() == "seed"), None)
        frame, settings = _melted(table, given, next(iter(metrics), "score"), notes), ["setting"]
    if notes:
        print(*notes, sep="\n", file=sys.stderr)
    return jn.Runs(frame, settings=settings, **given, **directions)


def _melted(table: "Table", ids: dict[str, Any], metric: str, notes: list[str]) -> "pd.DataFrame":
    """A long table from a wide one, with a column for each setting and a row for each run."""
    import numpy as np

    frame, labels = table.frame, [name for name in ids.values() if name]
    remedy = "if it names settings or tasks, pass it as --setting or --data"
    if metric in frame:
        raise ValueError(
            f"{metric!r} is a column, so say which columns tell settings apart, with --setting"
        )
    columns = [name for name in frame.columns if name not in labels]
    first = frame[columns[0]] if columns else None
    if (
        first is not None
        and first.dtype.kind in "iuf"
        and len(columns) > 2
        and first.iloc[0] in (0, 1)
        and (np.diff(first) == 1).all()
    ):
        notes.append(f"Left out column {columns.pop(0)!r}, which numbers the rows.")
    for name in columns:
        _check_numbers(table, name, remedy)
    long = frame.melt(labels, columns, "setting", metric)
    if ids["seed"]:
        return long
    # A column may just be shorter than the others.
    is_empty = (table.written[columns].fillna("").map(str.strip) == "").to_numpy()
    is_past_end = np.logical_and.accumulate(is_empty[::-1])[::-1]
    for name, lacking in zip(columns, is_past_end.sum(axis=0), strict=True):
        if lacking:
            notes.append(
                f"Column {name!r} ends {lacking:,} rows early, so it has fewer runs. If those "
                "failed, write NaN in their cells."
            )
    return long[~is_past_end.T.ravel()]


def _check_numbers(table: "Table", name: str, remedy: str) -> None:
    from jaxnet.stats.tables import first_text

    if (row := first_text(table.frame[name])) is not None:
        raise ValueError(
            f"column {name!r} should hold scores, but line {table.lines[row]} has "
            f"{table.written[name][row]!r}: {remedy}"
        )
