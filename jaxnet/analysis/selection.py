"""Which settings and runs to show or examine, when there are too many to take them all."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Int, Real

from jaxnet.checks import check_name
from jaxnet.stats.runs import RunRows, Runs, check_runs
from jaxnet.stats.samples import best_first

Where: TypeAlias = Mapping[str, Any] | None


def key_of(result: Runs, field: str) -> str:
    """The name of the column for a field that the grid varies."""
    check_runs(result)
    column = result.column_of(field)
    check_name("grid field", column, result.keys or ["(this sweep has no grid)"])
    return column


def matching_rows(result: Runs, where: Where) -> RunRows:
    check_runs(result)
    rows = result.where(**where or {})
    if not len(rows):
        raise ValueError("no runs match, so there is nothing to draw")
    return rows


def settings_table(result: Runs, where: Where) -> pd.DataFrame:
    """The summary's lines that match `where`, indexed by line, with each one's `first_row`."""
    check_runs(result)
    for name in where or {}:
        key_of(result, name)
    lines, first = np.unique(result.lines, return_index=True)
    table = result.summary().set_axis(pd.Index(lines)).assign(first_row=first)
    return table.loc[np.unique(result.lines[matching_rows(result, where)])]


def varying_keys(result: Runs, table: pd.DataFrame) -> list[str]:
    return [key for key in result.keys if len(set(table[key])) > 1]


def standings(result: Runs, rows: RunRows, metric: str | None = None) -> pd.DataFrame:
    """The lines of `rows`, best mean `score` first. `luck` is the spread of a line's seeds."""
    by = result.metric(metric, rows)
    scores = by.sign * result.values(by)[rows]
    runs = pd.DataFrame({"score": scores}).fillna(-np.inf)
    # The spread of ranks suits every metric, and an infinite loss doesn't swamp it.
    runs["rank"] = runs["score"].rank(pct=True)
    seeds = runs.groupby([result.lines[rows], result.places[rows]]).mean()
    lines = seeds.fillna(-np.inf).groupby(level=0)
    table = pd.DataFrame(
        {"score": lines["score"].mean(), "luck": lines["rank"].std(ddof=0).round(9)}
    )
    order = best_first(result, table["score"].to_numpy(), table.index.to_numpy(), result.lines)
    return table.iloc[order]


def representative_settings(result: Runs, rows: RunRows, most: int) -> list[tuple[RunRows, str]]:
    """`rows` split by line. If over `most`, the best, worst, most varied and so on, labelled."""
    lines = result.lines[rows]
    reasons = dict.fromkeys(np.unique(lines).tolist(), "")
    if len(reasons) > most:
        table = standings(result, rows)
        ranked = table.index.tolist()
        lucky = table["luck"][table["luck"] > 0].nlargest(2).index.tolist()
        top, bottom = (
            ("best", "worst") if result.metric(None, rows).direction else ("highest", "lowest")
        )
        wanted = chain(
            [(ranked[0], f"{top} of {len(ranked):,}")],
            [(line, "luck matters most") for line in lucky[:1]],
            [(ranked[-1], bottom), (ranked[len(ranked) // 2], "middling")],
            [(line, "luck matters") for line in lucky[1:]],
            ((line, "") for line in ranked),
        )
        chosen: dict[int, str] = {}
        while len(chosen) < most:
            chosen.setdefault(*next(wanted))
        reasons = {
            line: f"#{place:,}: {chosen[line]}".removesuffix(": ")
            for place, line in enumerate(ranked, 1)
            if line in chosen
        }
    return [(rows[lines == line], reason) for line, reason in reasons.items()]


def evenly(count: int, most: int) -> Int[np.ndarray, " places"]:
    """Up to `most` indices below `count`, evenly spread from the first to the last.

    >>> evenly(9, 3).tolist(), evenly(2, 3).tolist()
    ([0, 4, 8], [0, 1])
    """
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def stratified_sample(rows: RunRows, order_by: Real[np.ndarray, " rows"], share: float) -> RunRows:
    """A `share` of `rows` (at least one), at evenly spaced quantiles of `order_by`."""
    count = int(np.clip(round(share * len(rows)), 1, len(rows)))
    middles = ((np.arange(count) + 0.5) * len(rows) / count).astype(int)
    return np.asarray(rows[np.argsort(order_by, kind="stable")[middles]])
