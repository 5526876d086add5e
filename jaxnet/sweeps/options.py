"""Checking the arguments that every sweep takes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Array

from jaxnet.checks import bounded_list, whole_number
from jaxnet.engine.groups import Seeds
from jaxnet.experiment.numbers import solved

MOST_RECORDS, _MOST_SEEDS_DRAWN = 2_000_000, 10_000_000


def as_seeds(seeds: int | Iterable[int]) -> Seeds:
    """Check `seeds`. A count stays a range, so that a huge one is refused without being built."""
    if not isinstance(seeds, Iterable):
        seeds = range(whole_number("seeds", seeds))
    if isinstance(seeds, range) and seeds:
        _check_seed_range(*sorted((seeds[0], seeds[-1])))
        return seeds
    if not isinstance(seeds, Sequence | np.ndarray | Array):
        seeds = bounded_list("seeds", seeds, _MOST_SEEDS_DRAWN)
    listed = np.asarray(seeds)
    if listed.size == 0:
        raise ValueError("seeds is empty")
    if listed.ndim != 1 or listed.dtype.kind not in "iu":
        raise TypeError("seeds must be a count, or a sequence of whole numbers in [0, 2^32)")
    _check_seed_range(int(listed.min()), int(listed.max()))
    values, counts = np.unique(listed, return_counts=True)
    if counts.max() > 1:
        raise ValueError(f"seed {values[counts.argmax()]} is repeated, and would count twice")
    return listed.astype(np.uint32)


def _check_seed_range(lowest: int, highest: int) -> None:
    if lowest < 0 or highest >= 2**32:
        raise ValueError(f"seeds must be in [0, 2^32), and these go from {lowest} to {highest}")


def as_record_at(record_at: Iterable[int] | None) -> tuple[int, ...] | None:
    if record_at is None:
        return None
    if not isinstance(record_at, Iterable):
        raise TypeError("record_at must list when to record, such as range(0, 1001, 10)")
    listed = bounded_list("record_at", record_at, MOST_RECORDS)
    return tuple(sorted({whole_number("each value of record_at", each, 0) for each in listed}))


def as_until(until: str | Callable[..., Any] | None) -> Callable[..., Any] | None:
    if until is None or callable(until):
        return until
    if until != "solved":
        raise ValueError(f"until is 'solved' or a function of a run's scores, not {until!r}")
    return solved
