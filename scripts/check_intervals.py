"""Simulate how often the intervals cover the truth, raise false alarms, and find real gaps."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from jaxnet.stats.intervals import TRIMS, Design, Interval, interval_of, wins_interval

SEEDS = (5, 10, 30, 100, 1000)
_POPULATION = 100_000


class Scores(NamedTuple):
    """From standard normal luck to a side's scores: b's, and those of an a that differs from it."""

    usual: Callable[[Any], Any]
    other: Callable[[Any], Any]


def humps(failing: float) -> Callable[[Any], Any]:
    return lambda luck: (luck > stats.norm.ppf(failing)) + 0.05 * luck


def coin(chance: float) -> Callable[[Any], Any]:
    return lambda luck: 1.0 * (luck < stats.norm.ppf(chance))


KINDS = {
    "normal": Scores(lambda luck: luck, lambda luck: 0.5 + 2 * luck),
    "two humps": Scores(humps(0.4), humps(0.15)),
    "0 or 1": Scores(coin(0.45), coin(0.9)),
    "heavy tail": Scores(np.exp, lambda luck: 2 * np.exp(luck)),
    "a rare hump": Scores(humps(0.02), humps(0.15)),
    "very heavy tail": Scores(np.exp, lambda luck: np.exp(2 * luck)),
}


def luck_of(random: np.random.Generator, shape: tuple[int, ...], paired: bool) -> Any:
    """Of both sides. Paired runs share half of theirs."""
    shared, *own = random.normal(size=(3, *shape))
    return [(shared + each) / 2**0.5 if paired else each for each in own]


def intervals(statistic: str, a: Any, b: Any, design: Design) -> tuple[Interval, Interval]:
    """Of the statistic and of the wins, for each of many comparisons."""
    span = float(np.isin([a, b], (0, 1)).all())
    found = interval_of(statistic, a, b, design, span) if statistic == "mean" else None
    if found is None:
        each = [interval_of(statistic, *pair, design) for pair in zip(a, b, strict=True)]
        found = Interval(*np.transpose(each))
    return found, wins_interval(a, b, design)


def differ(statistic: Interval, wins: Interval) -> Any:
    return (statistic.low > 0) | (statistic.high < 0) | (wins.low > 0.5) | (wins.high < 0.5)


def simulate(
    kind: Scores, seeds: int, paired: bool, repeats: int, statistic: str = "mean", tasks: int = 1
) -> tuple[float, float, float]:
    """How often the statistic's interval covers, the wins' does, and equal sides are told apart."""
    everyone = stats.norm.ppf((np.arange(_POPULATION) + 0.5) / _POPULATION)
    a, b = kind.other(everyone), kind.usual(everyone)
    trim = min(TRIMS[statistic], 0.4999)
    truths = (
        stats.trim_mean(a, trim) - stats.trim_mean(b, trim),
        stats.mannwhitneyu(a[10::20], b[10::20]).statistic / (_POPULATION / 20) ** 2,
    )
    first, second = luck_of(np.random.default_rng(seeds), (repeats, tasks, seeds), paired)
    found = intervals(statistic, kind.other(first), kind.usual(second), Design(paired))
    covered = [
        np.mean((each.low <= truth + 1e-9) & (truth - 1e-9 <= each.high))
        for each, truth in zip(found, truths, strict=True)
    ]
    alarms = [
        differ(*intervals(statistic, side(first), side(second), Design(paired))).mean()
        for side in kind
    ]
    return covered[0], covered[1], max(alarms)


def power(seeds: int, paired: bool, repeats: int, errors: float = 2.2) -> tuple[float, float]:
    """Ours and the t test's, for normal scores whose means are this many standard errors apart."""
    a, b = luck_of(np.random.default_rng(seeds), (repeats, 1, seeds), paired)
    a = a + errors * np.sqrt((1 if paired else 2) / seeds)
    test = (
        stats.ttest_rel(a, b, axis=-1)
        if paired
        else stats.ttest_ind(a, b, axis=-1, equal_var=False)
    )
    return differ(*intervals("mean", a, b, Design(paired))).mean(), np.mean(test.pvalue < 0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=4000)
    parser.add_argument("--statistic", choices=TRIMS, default="mean")
    parser.add_argument("--tasks", type=int, default=1)
    options = parser.parse_args()
    print("% covered by the statistic / by wins / false alarms; the worse of paired and unpaired")
    print("| Seeds |", " | ".join(map(str, SEEDS)), "|")
    for name, kind in KINDS.items():
        cells = []
        for seeds in SEEDS:
            given = options.repeats, options.statistic, options.tasks
            both = 100 * np.array([simulate(kind, seeds, p, *given) for p in (False, True)])
            cells.append(
                f"{both[:, 0].min():.0f} / {both[:, 1].min():.0f} / {both[:, 2].max():.1f}"
            )
        print(f"| {name} |", " | ".join(cells), "|")
    for paired in (False, True):
        cells = ["{:.0%} / {:.0%}".format(*power(n, paired, options.repeats)) for n in SEEDS]
        print(f"| power, ours / t test's, {'' if paired else 'un'}paired |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
