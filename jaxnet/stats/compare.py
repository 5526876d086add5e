"""Comparing two settings: is A better than B, or is the difference due to the seeds?"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxnet.checks import check_name
from jaxnet.stats.intervals import (
    TRIMS,
    Design,
    interval_of,
    is_heavy_tailed,
    nanmean,
    wins_interval,
)
from jaxnet.stats.labels import as_written, describe, html_paragraph, listing
from jaxnet.stats.metrics import Metric
from jaxnet.stats.runs import RunRows, Runs, check_runs
from jaxnet.stats.samples import (
    FEWEST_SEEDS,
    UNRELIABLE,
    Samples,
    Side,
    are_paired,
    count_seeds,
    failure_rates,
    has_enough_seeds,
    sample,
)

Scores = Float[np.ndarray, "tasks seeds"]

# With fewer runs, an outcome that 1 run in 5 has is missed more than 1 time in 25.
_FEW_RUNS = 15
_LARGER_SCALE = 10


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`. It prints as a verdict in words.

    Attributes:
        a, b: The settings that were measured.
        mean_a, mean_b: Their values of the `statistic`.
        low, high: The 95% interval of the `difference`.
        wins: The chance that a run of a beats a run of b on the same task, a tie counting half.
            `wins_low` to `wins_high` is its interval. Without a direction, higher wins.
        seeds: The number of seeds measured on a task; for unpaired sides, the smaller number.
    """

    a: dict[str, Any]
    b: dict[str, Any]
    metric: str
    statistic: str
    mean_a: float
    mean_b: float
    low: float
    high: float
    wins: float
    wins_low: float
    wins_high: float
    seeds: int
    paired: bool
    notes: tuple[str, ...]
    _metric: Metric = field(compare=False)
    _sample_size: str = field(compare=False)
    # 1 if half or more of a's runs failed and fewer of b's, and -1 for the reverse.
    _unreliable: int = field(compare=False)

    @property
    def difference(self) -> float:
        return self.mean_a - self.mean_b

    @property
    def significant(self) -> bool:
        """Whether the difference's interval leaves out 0, or that of `wins` leaves out a half."""
        return any(self._leads)

    @property
    def lead(self) -> int:
        """1 if the verdict is for a, -1 if it is for b, and 0 if the difference could be luck."""
        by_statistic, by_wins = self._leads
        return by_wins or by_statistic

    @property
    def _leads(self) -> tuple[int, int]:
        """By the statistic and by wins: 1 if a is significantly ahead, -1 if b is, else 0."""
        by_statistic = self._metric.sign * ((self.low > 0) - (self.high < 0))
        by_statistic *= by_statistic != self._unreliable
        return by_statistic, (self.wins_low > 0.5) - (self.wins_high < 0.5)

    def __repr__(self) -> str:
        a, b, metric = describe(self.a), describe(self.b), self._metric
        by_statistic, by_wins = self._leads
        words = dict(zip((1, -1), metric.words[1:], strict=True))
        verdict = f"The difference between {a} and {b} could be luck"
        if self._unreliable:
            verdict = f"Neither {a} nor {b} is shown to be better"
        if self.significant:
            verdict = f"{a} is {words[self.lead]} than {b}"
        if by_wins and by_wins != by_statistic:
            verdict += " in most runs"
            verdict += (
                f", though its {self.statistic} is {words[by_statistic]}" if by_statistic else ""
            )
        first, second, gap, gap_interval, wins, wins_limits = self._formatted()
        name = self.metric if self.statistic == "mean" else f"{self.statistic} {self.metric}"
        said = [
            f"{verdict}: {name} {first} against {second}, a difference of {gap} (95% interval "
            f"{gap_interval}, {self._sample_size})."
        ]
        # For a rate, the chance of winning only restates the difference.
        if not metric.is_rate or by_wins not in (0, by_statistic):
            verb = "beats" if metric.direction else "is above"
            said.append(
                f"A run of the first {verb} one of the second {wins} of the time ({wins_limits})."
            )
        return " ".join([*said, *self.notes])

    def _repr_html_(self) -> str:
        first, second, gap, gap_interval, wins, wins_limits = self._formatted()
        rows = [
            (f"a: {describe(self.a)}", first, ""),
            (f"b: {describe(self.b)}", second, ""),
            ("difference, a - b", gap, gap_interval),
            (f"chance that a run of a is {self._metric.words[1]}", wins, wins_limits),
        ]
        table = pd.DataFrame(rows, columns=[f"{self.statistic} {self.metric}", "", "95% interval"])
        return html_paragraph(repr(self)) + table.to_html(index=False)

    def _formatted(self) -> tuple[str, ...]:
        """As text: each side's value, the difference and its interval, `wins` and its interval."""
        write, width = self._metric.write, self.high - self.low
        first, second = write(self.mean_a, width), write(self.mean_b, width)
        gap, low, high = (write(v, width, "+") for v in (self.difference, self.low, self.high))
        chances = self.wins, self.wins_low, self.wins_high
        wins, least, most = (_CHANCE.write(v, self.wins_high - self.wins_low) for v in chances)
        return first, second, gap, f"{low} to {high}", wins, f"{least} to {most}"


_CHANCE = Metric("wins", kind="share")


def compare(
    result: Runs,
    a: Mapping[str, Any],
    b: Mapping[str, Any],
    metric: str | None = None,
    *,
    statistic: str = "mean",
) -> Comparison:
    """The difference in a metric between two settings, with a 95% interval over seeds.

    `a` and `b` pick settings, as in `{"hidden": (3,)}`. Where one matches several, the best is
    chosen on half of the seeds, and the comparison is made on the other half. Sides that have the
    same seeds are paired, and each task counts equally. The `statistic` is "mean", "median", or
    "iqm" for the mean of the middle half of the runs.

    The default metric is the first of `minimize` or `maximize`. Failing that, a recipe's is
    `test_accuracy` or `test_loss` if rows were held out, and otherwise `solved`; if no run is
    solved, `accuracy` or `loss`.
    """
    check_runs(result)
    check_name("statistic", statistic, TRIMS)
    picks = [Side(_matching_rows(result, side), side) for side in (a, b)]
    involved = np.concatenate([side.rows for side in picks])
    by = result.metric(metric, involved)
    sides, tasks, span, notes = sample(result, by, picks)
    notes = result.caveats(by, involved) + notes
    if not tasks and not result.is_crossed:
        raise ValueError(f"{describe(a)} and {describe(b)} have no task in common")
    selects = any(len(side.settings) > 1 for side in sides)
    if selects and not by.direction:
        raise ValueError(
            f"a side matches several settings, and nothing says which {by.name} is best: name one "
            "setting on each side, or give the metric a direction with minimize or maximize"
        )
    selection = [side.of_seeds(np.s_[::2]) if selects else side for side in sides]
    measured = [side.of_seeds(np.s_[1::2]) if selects else side for side in sides]
    design = Design(crossed=result.is_crossed)
    if not all(has_enough_seeds(side.values, design) for side in measured):
        seeds = (count_seeds(side.values).min(initial=len(result)) for side in sides)
        fewest = min(seeds) if tasks else 0
        raise ValueError(
            f"this comparison needs at least {FEWEST_SEEDS * (1 + selects)} seeds on each side, "
            f"and has {fewest}"
            + "; folds are not independent trials" * (result.shape[2] > 1)
            + f". If each side names just one setting, {FEWEST_SEEDS} will do" * selects
        )
    best = [int(np.argmax(by.sign * side.means())) for side in selection]
    first, second = (m.cross_fit(c, by.sign)[0] for m, c in zip(measured, selection, strict=True))
    settings = [side.settings[place] for side, place in zip(sides, best, strict=True)]
    notes += _repeat_notes(result, picks, settings)
    if selects:
        notes.append(_choice_note(selection))

    design = design._replace(paired=bool(are_paired(result, sides[0], best[0], sides[1])[best[1]]))
    values = [interval_of(statistic, each, None, design).estimate for each in (first, second)]
    gap = interval_of(statistic, first, second, design, span)
    limits = np.clip(gap[1:], -1, 1) if by.is_share else gap[1:]
    wins = wins_interval(by.sign * first, by.sign * second, design)
    if statistic == "mean" and not by.is_rate:
        notes += caveats_for_mean(first, second, tasks, design)
    counts = [count_seeds(each) for each in (first, second)]
    lost = [failure_rates(result, by, p.rows)[s] for p, s in zip(picks, settings, strict=True)]
    unreliable = int(lost[0] >= UNRELIABLE) - int(lost[1] >= UNRELIABLE)
    if any(lost):
        shares = " and ".join(f"{100 * each:.3g}%" for each in lost)
        notes.append(f"Of the two sides' runs, {shares} {result.failure}.")
        notes += [f"A side that loses half of its runs can't win by its {statistic}."] * abs(
            unreliable
        )
    return Comparison(
        a=result.name_of(settings[0], a),
        b=result.name_of(settings[1], b),
        metric=by.name,
        statistic=statistic,
        mean_a=float(values[0]),
        mean_b=float(values[1]),
        low=float(limits[0]),
        high=float(limits[1]),
        wins=float(wins.estimate),
        wins_low=float(wins.low),
        wins_high=float(wins.high),
        seeds=int(min(each.max() for each in counts)),
        paired=design.paired,
        notes=tuple(notes),
        _metric=by,
        _unreliable=unreliable,
        _sample_size=_sample_size(counts, design),
    )


def caveats_for_mean(first: Scores, second: Scores, tasks: list[str], design: Design) -> list[str]:
    """A warning if one task's scale, outliers or too few runs make the mean unreliable."""
    both, gaps = np.hstack([first, second]), abs(nanmean(first) - nanmean(second))
    scales = np.fmax.reduce(both, -1) - np.fmin.reduce(both, -1)
    largest, others = scales.argmax(), np.delete(scales, scales.argmax())
    is_larger = len(others) and scales[largest] > _LARGER_SCALE * np.median(others) > 0
    if is_larger and 2 * gaps[largest] > gaps.sum():
        return [
            f"The scale of {tasks[largest]} is so much larger than the others' that it decides the "
            "mean. Normalize each task's scores, or go by a comparison's wins."
        ]
    if is_heavy_tailed(first) or is_heavy_tailed(second):
        return [
            "A few extreme runs decide the mean, and no interval can allow for rarer ones. Go by "
            "a comparison's wins, which are safe from them."
        ]
    counts = [count_seeds(each) for each in (first, second)]
    if min(each.max() if design.crossed else each.sum() for each in counts) < _FEW_RUNS:
        return ["So few runs may miss a rare ending that would move the mean."]
    return []


def _sample_size(counts: list[Any], design: Design) -> str:
    tasks = len(counts[0])
    if design.crossed or (design.paired and tasks == 1):
        return f"{counts[0].max():,} paired seeds"
    runs = [f"{each.sum():,}" for each in counts]
    words = f"{runs[0]} paired runs" if design.paired else f"{' and '.join(runs)} unpaired runs"
    return words + f" on {tasks:,} tasks" * (tasks > 1)


def _choice_note(selection: list[Samples]) -> str:
    counts = " and ".join(f"{len(side.settings):,}" for side in selection)
    note = (
        f"They are the best of {counts} settings on {selection[0].values.shape[-1]:,} other seeds."
    )
    has_halves = selection[0].halves is not None
    return note + " Each half of the held-out data chose for the other." * has_halves


def _repeat_notes(result: Runs, sides: list[Side], settings: list[int]) -> list[str]:
    repeats = [
        result.is_repeat[side.rows[result.settings[side.rows] == setting]].all()
        for side, setting in zip(sides, settings, strict=True)
    ]
    if all(repeats):
        raise ValueError(
            "on each side every seed gives the same run, which is one trial and says nothing of "
            "luck: let the seeds differ, by random starting weights or by shuffled batches"
        )
    names = (name for name, repeat in zip("ab", repeats, strict=True) if repeat)
    return [f"Every seed of {name} gives the same run." for name in names]


def _matching_rows(result: Runs, side: Mapping[str, Any]) -> RunRows:
    if not isinstance(side, Mapping):
        raise TypeError(f"a and b pick settings, such as {{'hidden': (3,)}}, unlike {side!r}")
    if "solved" in side and "solved" not in result.keys:
        raise ValueError("a and b pick settings; picking by the outcome would bias the comparison")
    rows = result.where(**side)
    if not len(rows):
        keys = [key for key in result.keys if key in side] or result.keys
        have = (f"{k} has {listing(map(as_written, result.runs[k].unique()), 12)}" for k in keys)
        texts = [k for k in keys if k in side and {*map(type, result.runs[k].unique())} == {str}]
        hint = "".join(f". {k} holds text" for k in texts if not isinstance(side[k], str))
        raise ValueError(f"no run has {describe(side)}; {'; '.join(have)}{hint}")
    return rows
