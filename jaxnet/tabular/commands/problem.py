"""From a whole table to a learning problem: the target, the task and the useful columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnet.checks import check_name
from jaxnet.tabular.features.splitting.time_axes import NAMES_A_PERIOD, NAMES_A_TIME, words
from jaxnet.tabular.reading import ReadOptions, Table, read_table
from jaxnet.tabular.reading.labels import find_column, flag, quote

Flags = dict[str, Any]

_MOST_NUMBERED_CLASSES = 10
_NAMES_AN_ID = re.compile(r"\b(id|uuid|guid)$|^id\b")
_MAY_NAME_AN_ID = re.compile(r"\b(no|nr|num|number|index|idx|row|key|code|serial|unnamed)\b|#")
_NAMES_AN_AXIS = re.compile(r"^[txyz]\d?$|\b(seconds?|minutes?|hours?|steps?|age)\b")


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows that have a target. `left_out` maps columns to why they aren't in `features`."""

    features: pd.DataFrame
    target: pd.Series
    task: str
    left_out: dict[str, str]
    notes: list[str]
    fold_options: dict[str, Any]  # the keywords of `find_dependence` that the user gave

    def about_left_out(self) -> list[str]:
        why = pd.Series(self.left_out, dtype=str)
        return [
            f"Left out column{'s' * (len(names) > 1)} {quote(names, 10)}: {reason}."
            for reason, names in why.groupby(why, sort=False).groups.items()
        ]

    def advice_on_folds(self, findings: Sequence[str]) -> list[str]:
        """The dependence that was found, or else a hint that sorted rows may need --time."""
        if findings:
            return [*findings, "--independent-rows splits the rows at random instead."]
        if self.fold_options:
            return []
        return [
            f"Rows are in the order of {quote(str(name))}. If you will predict for later ones, "
            f"the score is honest only with {flag('time', name)}."
            for name, column in self.features.items()
            if _is_sorted_by_time(column.dropna())
        ]


def read_problem(path: Path, target: str, roles: Flags, flags: Flags) -> tuple[Table, Problem]:
    """`flags` has the reader's flags, and `roles` those that choose columns and folds."""
    table = read_table(path, ReadOptions.from_flags(flags), target=target)
    try:
        return table, define_problem(table.frame, target, **roles)
    except ValueError as error:
        if "encoding" in flags or not (guess := table.conventions.encoding):
            raise
        hint = f"the file is not UTF-8, and was read as {guess}; --encoding names another"
        raise ValueError(f"{error} ({hint})") from error


def define_problem(
    frame: pd.DataFrame,
    target: str,
    task: str | None = None,
    *,
    keep: Sequence[str] = (),
    ignore: Sequence[str] = (),
    group: str | None = None,
    time: str | None = None,
    independent_rows: bool = False,
) -> Problem:
    """Each argument after `frame`, a table as the reader gives it, is the flag of that name."""
    names = list(frame.columns)
    target = find_column(names, target)
    group, time = (name and find_column(names, name) for name in (group, time))
    kept, ignored = ({find_column(names, name) for name in given} for given in (keep, ignore))
    if clash := sorted(kept & ignored | {target} & {*kept, *ignored, group, time}):
        raise ValueError(f"column {quote(clash)} is given two roles that contradict each other")
    if sum(map(bool, (group, time, independent_rows))) > 1:
        raise ValueError("--group, --time and --independent-rows each decide the folds: give one")
    if time and frame[time].dtype.kind not in "fM":
        raise ValueError(f"{flag('time', time)} needs dates or numbers, and that column is text")

    notes = []
    if unlabelled := int(frame[target].isna().sum()):
        notes.append(f"Left out {unlabelled:,} of {len(frame):,} rows: no {quote(target)}.")
    frame = frame[frame[target].notna()].reset_index(drop=True)
    fold_options: dict[str, Any] = {"independent_rows": True} if independent_rows else {}
    if name := group or time:
        fold_options["groups" if group else "times"] = frame[name]
        if empty := frame[name].isna().sum():
            complaint = f"decides the folds, but is empty in {empty:,} of its rows"
            raise ValueError(f"{quote(name)} {complaint}")
    task, why = _choose_task(frame[target], task)
    notes.append(f"Took {quote(target)} as {task}: {why}.")

    left_out = {}
    for name in (name for name in names if name != target and name not in kept):
        if name in ignored:
            left_out[name] = "--ignore"
        elif name == group:
            left_out[name] = "it names the groups"
        elif name != time and (reason := _why_useless(frame[name], alone=len(names) == 2)):
            left_out[name] = reason
    features = frame.drop(columns=[target, *left_out])
    if features.columns.empty:
        reasons = "".join(f"; {quote(name)}: {reason}" for name, reason in left_out.items())
        raise ValueError(f"no column is left to predict {quote(target)} from{reasons}")
    return Problem(features, frame[target], task, left_out, notes, fold_options)


def _choose_task(target: pd.Series, asked: str | None) -> tuple[str, str]:
    name, distinct, kind = quote(str(target.name)), target.nunique(), target.dtype.kind
    if asked is not None:
        check_name("task", asked, ("classes", "numbers"))
    if distinct < 2:
        content = f"is always {quote(str(target.iloc[0]))}" if distinct else "is empty"
        raise ValueError(f"the target {name} {content}, so there is nothing to learn")
    if kind == "M":
        raise ValueError(f"the target {name} holds dates; predict a number of days instead")
    if kind not in "biuf" and asked == "numbers":
        hint = f"{flag('number-columns', target.name)} shows the cell that isn't a number"
        raise ValueError(f"--task numbers doesn't fit {name}, which is text; {hint}")
    if (kind not in "biuf" or asked == "classes") and distinct > max(2, 0.7 * len(target)):
        raise ValueError(
            f"the target {name} has {distinct:,} different values in {len(target):,} rows, "
            "too few rows a class to learn from"
        )
    if asked is not None:
        return asked, "as --task says"
    if kind not in "biuf":
        return "classes", f"it has {distinct} labels"
    few = distinct <= max(2, min(_MOST_NUMBERED_CLASSES, len(target) // 4))
    if few and (target % 1 == 0).all():
        return "classes", f"it has only {distinct} whole numbers (--task numbers overrides)"
    return "numbers", f"it has {distinct:,} different values (--task classes overrides)"


def _why_useless(column: pd.Series, alone: bool) -> str | None:
    present = column.dropna()
    if present.empty:
        return "empty"
    if column.nunique(dropna=False) == 1:
        return "constant"
    if column.dtype.kind in "biuf":
        return "an identifier" if not alone and _is_numeric_identifier(present) else None
    if column.dtype.kind == "M":
        return None
    distinct = present.drop_duplicates()
    is_wordy = distinct.astype(str).str.count(" ").mean() >= 3
    # Answers picked from a list are wordy too, but few of those appear only once.
    if is_wordy and len(distinct) > 5 and (present.value_counts() <= 2).mean() > 0.5:
        return "free text"
    return "an identifier" if len(distinct) > max(5, len(present) / 2) else None


def _is_numeric_identifier(column: pd.Series) -> bool:
    """Whether a column numbers the rows, which in a sorted file would leak the target."""
    name = words(str(column.name))
    if len(column) < 10 or (column % 1 != 0).any():
        return False
    distinct, counts_up = column.nunique() / len(column), (np.diff(column * 1.0) == 1).mean()
    if distinct <= 1 / 3:
        return False  # it may number subjects
    if _NAMES_AN_ID.search(name):
        return distinct > 0.5 or counts_up > 0.8
    if NAMES_A_TIME.search(name) or _NAMES_AN_AXIS.search(name):
        return False
    if _MAY_NAME_AN_ID.search(name):
        return counts_up > 0.8 or (distinct == 1 and " of " not in name)
    return bool(counts_up == 1 and column.iloc[0] in (0, 1))


def _is_sorted_by_time(column: pd.Series) -> bool:
    is_period = column.dtype.kind == "f" and NAMES_A_PERIOD.search(words(str(column.name)))
    is_sorted = column.is_monotonic_increasing or column.is_monotonic_decreasing
    return is_sorted and bool(is_period or column.dtype.kind == "M") and column.nunique() > 5
