"""Which spellings are one label."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import pandas as pd

from jaxnet.tabular.reading.labels import label_key

_FEWEST_ROWS = 3


def usual_spellings(labels: pd.Series, rule: str | None) -> tuple[dict[str, str], list[list[str]]]:
    """What each slip stands for, and the sets of spellings that are too common to be slips.

    A slip stands for the most frequent spelling. A spelling is common when it has at least the
    square root of its label's rows. Where two are, letter case has a meaning, and none is a slip.
    """
    counts = labels.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    slips, apart = dict[str, str](), []
    for usual, *others in _grouped(counts.index, label_key).values():
        if not others:
            continue
        is_common = counts[others[0]] >= max(_FEWEST_ROWS, counts[[usual, *others]].sum() ** 0.5)
        if rule == "apart" or (rule is None and is_common):
            apart.append([usual, *others])
        else:
            slips |= dict.fromkeys(others, usual)
    return slips, apart


def known_spellings(labels: pd.Series, known: list[str]) -> dict[str, str]:
    """The known label that each new spelling stands for, where only one can be meant."""
    alike = _grouped(known, _loose_key)
    meant = {new: alike.get(_loose_key(new), []) for new in labels.unique() if new not in known}
    return {new: found[0] for new, found in meant.items() if len(found) == 1}


def _loose_key(label: str) -> str:
    """Other programs make 1.0 of the label 1, and 2134 of 02134."""
    return re.sub(r"^0*(\d+)(?:[.,]00?)?$", r"\1", label_key(label))


def _grouped(labels: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for label in labels:
        groups[key(label)].append(label)
    return groups
