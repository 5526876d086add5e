"""What a column of numbers means: which way is better, and what kind of number it holds."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

# A rate is 0 or 1 for each run, and a share lies between. A wait is the time until something
# happened, if it did. An error is best drawn on a log scale.
Kind: TypeAlias = Literal["number", "error", "rate", "share", "wait"]


class Metric(NamedTuple):
    """`direction` is 1 where more is better, -1 where less is, and 0 where nothing says."""

    name: str
    direction: int = 0
    kind: Kind = "number"

    @property
    def sign(self) -> int:
        """What to multiply by, to rank from the highest."""
        return self.direction or 1

    @property
    def is_rate(self) -> bool:
        return self.kind == "rate"

    @property
    def is_share(self) -> bool:
        return self.kind in ("rate", "share")

    @property
    def format(self) -> str:
        return ".1%" if self.is_share else ".3g"

    @property
    def words(self) -> tuple[str, str, str]:
        """For the first in rank, for being ahead, and for being behind."""
        return ("best", "better", "worse") if self.direction else ("highest", "higher", "lower")

    @property
    def fewest_seeds(self) -> int:
        """Fewer may all end in the same way, and so give a mean a false air of certainty."""
        return 2 if self.is_rate else 5


SOLVED, DIVERGED = Metric("solved", 1, "rate"), Metric("diverged", -1, "rate")
SOLVED_AT, STOPPED_AT = Metric("solved_at", -1, "wait"), Metric("stopped_at", -1, "wait")


def summary_columns(metrics: Iterable[str]) -> set[str]:
    """All that a summary of these metrics may have."""
    suffixes = "rate", "low", "high", "median", "q25", "q75"
    return {"runs", "trials", *(f"{name}_{suffix}" for name in metrics for suffix in suffixes)}
