"""What a column of numbers means: which way is better, and what kind of number it holds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias, TypedDict

# A rate is 0 or 1 for each run, and a share lies between. A wait is the time until something
# happened, if it did. An error is best drawn on a log scale.
Kind: TypeAlias = Literal["number", "error", "rate", "share", "wait"]
Names: TypeAlias = str | Sequence[str] | None

# An error beats guessing (the best constant prediction) if it is below this share of guessing's.
CLEARLY_BELOW = 0.95


class Directions(TypedDict, total=False):
    """The keywords `minimize` and `maximize`, taken as `**kwargs` to keep their order."""

    minimize: Names
    maximize: Names


class Metric(NamedTuple):
    """A column of scores. `direction` is 1 to maximize, -1 to minimize, and 0 if unknown."""

    name: str
    direction: int = 0
    kind: Kind = "number"

    @property
    def sign(self) -> int:
        """The factor that makes higher values better."""
        return self.direction or 1

    @property
    def is_rate(self) -> bool:
        return self.kind == "rate"

    @property
    def is_share(self) -> bool:
        return self.kind in ("rate", "share")

    def write(self, value: float, width: float = 0, sign: str = "") -> str:
        """Format `value` with enough digits to show an interval of this `width`.

        >>> Metric("error").write(168.04, 0.3), Metric("solved", kind="rate").write(0.5, 0.1, "+")
        ('168.04', '+50.0%')
        """
        decimals = 1 - math.floor(math.log10(width)) if 0 < width < math.inf else -math.inf
        if self.is_share:
            return f"{value:{sign}.{min(max(decimals - 2, 1), 6)}%}"
        size = 1 + math.floor(math.log10(abs(value))) if 0 < abs(value) < math.inf else 1
        return f"{value:{sign},.{min(max(size + decimals, size * (size < 10), 3), 12)}g}"

    @property
    def words(self) -> tuple[str, str, str]:
        """The adjectives for first in rank, ahead and behind."""
        return ("best", "better", "worse") if self.direction else ("highest", "higher", "lower")


SOLVED, DIVERGED = Metric("solved", 1, "rate"), Metric("diverged", -1, "rate")
SOLVED_AT, STOPPED_AT = Metric("solved_at", -1, "wait"), Metric("stopped_at", -1, "wait")


def summary_columns(metrics: Iterable[str]) -> set[str]:
    """Every column name that a summary of these metrics may have."""
    suffixes = "rate", "low", "high", "median", "q25", "q75"
    return {"runs", "trials", *(f"{name}_{suffix}" for name in metrics for suffix in suffixes)}


def as_directions(given: Mapping[str, object]) -> dict[str, int]:
    """Map each metric in `minimize` and `maximize` to -1 or 1, in the order given."""
    directions: dict[str, int] = {}
    for keyword, names in given.items():
        if keyword not in ("minimize", "maximize"):
            raise TypeError(f"got an unexpected keyword argument {keyword!r}")
        listed = [] if names is None else names if isinstance(names, list | tuple) else [names]
        direction = 1 if keyword == "maximize" else -1
        for name in listed:
            if not isinstance(name, str):
                raise TypeError(f"{keyword} takes a metric's name, or a list, not {names!r}")
            if directions.setdefault(name, direction) != direction:
                raise ValueError(f"{name!r} can't be both minimized and maximized")
    return directions
