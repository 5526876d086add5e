"""Checking a user's table of runs, and converting its columns."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxnet.stats.labels import as_written, listing

_TRUTHS = {"true": True, "false": False, "yes": True, "no": False}


class IdColumns(NamedTuple):
    """The names of the columns that identify a run, and a record within a run."""

    settings: list[str]
    seed: str | None
    data: str | None
    step: str | None

    @property
    def labels(self) -> list[str]:
        return [*self.settings, *filter(None, (self.data, self.seed))]


def from_mapping(scores: Mapping[Any, Any]) -> tuple[pd.DataFrame, IdColumns]:
    """A long table from each setting's (runs,) or (runs, tasks) scores, or its DataFrame."""
    parts = []
    for name, given in scores.items():
        if np.ndim(given) not in (1, 2) or not np.size(given):
            raise ValueError(
                f"the scores of {name!r} must be (runs,) or (runs, tasks), not {np.shape(given)}"
            )
        table = pd.DataFrame(given if isinstance(given, pd.DataFrame) else np.asarray(given))
        part = table.melt(var_name="task", value_name="score")
        part.insert(0, "setting", pd.Series([name] * len(part), dtype=object))
        parts.append(part)
    if not parts:
        raise ValueError("the mapping has no settings")
    unnamed = {
        p["task"].nunique()
        for p, s in zip(parts, scores.values(), strict=True)
        if not isinstance(s, pd.DataFrame)
    }
    if len(unnamed) > 1:
        raise ValueError(
            f"the settings have {listing(map(str, sorted(unnamed)))} tasks, so nothing tells which "
            "are the same: give DataFrames whose columns name them"
        )
    joined = pd.concat(parts, ignore_index=True).infer_objects()
    return joined, IdColumns(["setting"], None, "task", None)


def checked(table: pd.DataFrame, ids: IdColumns, metrics: Sequence[str]) -> pd.DataFrame:
    """A copy in which each column that can be a metric holds numbers or bools."""
    named = [*ids.labels, *filter(None, [ids.step]), *metrics]
    for name in named:
        if name not in table:
            raise ValueError(
                f"the table has no column {name!r}, only {listing(map(str, table), 20)}"
            )
        if named.count(name) > 1 or list(table).count(name) > 1:
            raise ValueError(f"the column {name!r} is named twice")
    if not len(table):
        raise ValueError("the table has no rows")
    table = table.loc[:, ~table.columns.duplicated()].reset_index(drop=True).copy()
    for name in filter(None, (ids.seed, ids.step)):
        if table[name].isna().any():
            raise ValueError(
                f"{name} is missing in row {table[name].isna().argmax()}, counting from 0"
            )
    for name in table.columns:
        if name in ids.labels:
            if table[name].dtype == object:
                table[name] = table[name].map(lambda v: tuple(v) if isinstance(v, list) else v)
        elif (numbers := as_numbers(table[name], strict=name in named)) is not None:
            table[name] = numbers
    return table


def as_numbers(column: "pd.Series[Any]", strict: bool) -> "pd.Series[Any] | None":
    """The column as numbers or bools. If it holds text: None, or with `strict` an error."""
    if is_numeric(column):
        return column
    if (row := first_text(column)) is None:
        words = _words(column)
        if len(words) and words.isin(_TRUTHS).all():
            return words.map(_TRUTHS).reindex(column.index).astype("boolean")
        return pd.to_numeric(column.astype(object), errors="coerce").astype(float)
    if strict:
        raise ValueError(
            f"{column.name} must hold numbers, but has the text {str(column[row])!r} in row {row}, "
            "counting from 0: mend it, or leave the cell empty if that run failed"
        )
    return None


def first_text(column: "pd.Series[Any]") -> Any:
    """The row of the first cell that isn't a number; None if there is none, or all are bools."""
    if is_numeric(column):
        return None
    # Try the head first, which is enough for most columns of text.
    for part in (column.head(100), column):
        words = _words(part)
        is_text = pd.to_numeric(words, errors="coerce").isna() & ~words.isin(["", "nan"])
        if is_text.any() and not words.isin(_TRUTHS).all():
            return is_text.idxmax()
    return None


def _words(column: "pd.Series[Any]") -> "pd.Series[str]":
    return column.dropna().astype(str).str.strip().str.lower()


def is_numeric(column: "pd.Series[Any]") -> bool:
    return bool(column.dtype.kind in "biuf")


def numbered(table: pd.DataFrame, columns: Sequence[Hashable]) -> Int[np.ndarray, " rows"]:
    """A number for each distinct row of these columns, in the order of first appearance."""
    if not columns:
        return np.zeros(len(table), int)
    return table.groupby(list(columns), sort=False, dropna=False, observed=True).ngroup().to_numpy()


def merge_records(table: pd.DataFrame, ids: IdColumns) -> pd.DataFrame:
    """Join a log's rows for one step that fill different columns, as Lightning writes them."""
    keys = [*ids.labels, str(ids.step)]
    if not table.duplicated(keys).any():
        return table
    records = numbered(table, keys)
    numbers = table[[name for name in table if is_numeric(table[name])]]
    is_repeat = numbers.isna().assign(_record=records).duplicated().any()
    if is_repeat or (numbers.groupby(records).nunique() > 1).any(axis=None):
        return table
    return table.groupby(records).first().reset_index(drop=True)


def check_distinct(table: pd.DataFrame, ids: IdColumns) -> None:
    """Refuse two rows for one run or record. Without a seed or a step, each row is a run."""
    keys = [*ids.labels, *filter(None, [ids.step])]
    if not (ids.seed or ids.step) or not (repeated := table.duplicated(keys)).any():
        return
    first = table[keys].iloc[repeated.argmax()]
    run = ", ".join(f"{name}={as_written(value)}" for name, value in first.items())
    # Find a column that tells the repeats apart. One with many values is probably a score.
    sizes = {name: table[name].astype(str).nunique() for name in table if name not in keys}
    candidates = [
        name
        for name in sorted(sizes, key=sizes.__getitem__)
        if sizes[name] <= len(table) // 2
        and not table[[*keys, name]].astype(str).duplicated().any()
    ]
    remedy = "Drop the repeats, or name every column that tells runs apart"
    if candidates:
        unused = "settings" + ", data" * (not ids.data) + ", seed" * (not ids.seed)
        unused += " or step" * (not ids.step)
        remedy = (
            f"The column {candidates[0]!r} tells them apart: name it in {unused}. But if it names "
            "metrics, pivot it into a column for each; and if a run was tried again, keep one try"
        )
    raise ValueError(f"two rows are for one run ({run}). {remedy}")


def is_binary(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind == "b" or set(column.dropna().unique()[:3]) == {0, 1}


def mark_failures(table: pd.DataFrame, scores: list[str]) -> str:
    """Add a column that flags the runs without any of `scores`, and return its name.

    An existing `diverged` or `failed` column of flags is extended instead.
    """
    flags = [name for name in ("diverged", "failed") if name in table and is_binary(table[name])]
    name = next(iter(flags), "no_score" if "failed" in table else "failed")
    flagged = table[name].fillna(False).astype(bool) if flags else False
    scores = [each for each in scores if each not in flags]
    table[name] = flagged | (table[scores].isna().all(axis=1) & bool(scores))
    return name
