"""Numbers that stand for a missing value, such as -999."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.labels import flag, label_text, quote

# A key held down, perhaps with another last digit, or the end of an integer's range.
_CODE = re.compile(r"(?:-?(?:9+[789]|77+|88+|3276[78]|65535|214748364[78])|-9)(?:\.9+)?")
_MOST_CODES = 4
_FEWEST_ROWS = 10


def without_sentinels(columns: Mapping[str, pd.Series], context: Context) -> dict[str, pd.Series]:
    """The columns of numbers that had any, with NaN in their place."""
    listed = pd.to_numeric([cell.replace(",", ".") for cell in context.missing or ()], "coerce")
    if not context.remembers:
        found = {name: [*_own_codes(cells, [*listed], context)] for name, cells in columns.items()}
        context.codes = {name: codes for name, codes in found.items() if codes}
    known = context.learnt.codes if context.remembers else context.codes
    shared = {code for codes in known.values() for code in codes if _is_unmistakable(code)}

    cleared = {}
    for name, values in columns.items():
        codes = list(listed) if context.missing is not None else [*known.get(name, ())]
        if context.missing is None and (present := [c for c in shared if (values == c).any()]):
            # Another column's code counts here too, where it is out of range.
            others = values[~values.isin([*codes, *present])]
            low, high = context.learnt.ranges.get(name) or (others.min(), others.max())
            codes += [c for c in present if c < 0 <= low or max(low - c, c - high) > high - low]
        if codes and (are_codes := values.isin(codes) & values.notna()).any():
            cleared[name] = values.mask(are_codes)
            spelt = quote(map(label_text, values[are_codes].unique()))
            context.remarks.note(
                f"In column {quote(name)}, read {spelt} as missing, {are_codes.sum():,} in all",
                flags="" if context.missing is not None else "--missing lists what is missing",
            )
    return cleared


def _own_codes(values: pd.Series, listed: list[float], context: Context) -> Iterator[float]:
    name, may_decide = str(values.name), context.missing is None
    for value, is_remote in _lying_apart(values.to_numpy()):
        listing = flag("missing", label_text(value))
        is_in_doubt = context.in_python or not _looks_like_a_code(value)
        # An input's gaps are marked, so a mistake costs little. A target's gaps lose their rows.
        if may_decide and name == context.target and is_in_doubt:
            raise context.remarks.error(
                values[values == value].map(label_text),
                "lies far from all other values, so it may be a code for a missing one",
                flags=f"pass {listing} if so, or --missing '' if it is a true value",
                python="leave out those rows",
            )
        if may_decide and is_remote:
            yield value
        elif value not in listed:
            context.remarks.note(
                f"In column {quote(name)}, {value:g} lies far from all other values, "
                "and is taken as a true one",
                flags=f"{listing} makes it missing",
                python="replace it with NaN if it means missing",
            )


def _lying_apart(values: Float[np.ndarray, " rows"]) -> Iterator[tuple[float, bool]]:
    """Each value that lies apart from the others, and whether so far as to be surely a code.

    Zero is never one, nor is a cap that values run up to, nor the end of a long tail.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if counts.sum() < _FEWEST_ROWS:
        return
    ends = {*distinct[:_MOST_CODES], *distinct[-_MOST_CODES:]}
    codes = np.isin(distinct, [end for end in ends if _looks_like_a_code(end)])
    others = distinct[~codes]
    for value, count in zip(distinct[codes], counts[codes], strict=True):
        # Seen once, 99 is as likely to be a large value.
        if len(others) > 1 and (count > 1 or _is_unmistakable(value)) and _is_far(value, others):
            yield float(value), True
    for end, rest in ((0, others[1:]), (-1, others[:-1])) if len(others) > _FEWEST_ROWS else ():
        value = float(others[end])
        if value and counts[~codes][end] > 2 and _is_far(value, rest):
            yield value, bool(value < 0 <= rest[0] or _distance(value, rest) > 10 * np.ptp(rest))


def _looks_like_a_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.12g}"))


def _is_unmistakable(value: float) -> bool:
    return _looks_like_a_code(value) and not -99 < value < 999


def _is_far(value: float, others: Float[np.ndarray, " others"]) -> bool:
    """`others` are distinct and sorted. Wide gaps between them make a wide one less telling."""
    distance, span, gaps = _distance(value, others), np.ptp(others), np.diff(others)
    is_only_negative = value < 0 <= others[0]
    if is_only_negative and _looks_like_a_code(value):
        # A long upper tail says nothing of how far below zero a column goes.
        return bool(value <= -99 or distance > 3 * gaps[:_FEWEST_ROWS].max())
    if value < 0 and _is_unmistakable(value):
        return bool(distance > max(span / 2, 3 * gaps.max()))
    return bool(distance > (5 * gaps.max() if is_only_negative else max(span, 10 * gaps.max())))


def _distance(value: float, others: Float[np.ndarray, " others"]) -> float:
    return float(max(others[0] - value, value - others[-1]))
