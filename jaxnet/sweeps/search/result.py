"""What a search returns."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from jaxnet.stats import tables
from jaxnet.stats.compare import Comparison, compare
from jaxnet.stats.labels import as_written, count_of, describe, html_paragraph
from jaxnet.stats.metrics import Metric
from jaxnet.stats.ranking import Ranking
from jaxnet.stats.runs import Runs
from jaxnet.sweeps.result import SweepResult
from jaxnet.sweeps.search.race import Race, importances

# Shares of a range, and of the variance.
_EDGE, _MATTERS = 0.03, 0.02


class SearchResult(Runs):
    """The best settings that a search found. Printed, it is the verdict.

    Attributes:
        best: Those settings, as keywords for `replace`.
        score: Their mean `metric_name`, from seeds and held-out rows that chose nothing. `low` to
            `high` is its 95% interval. All are NaN if the search was interrupted.
        result: The sweep that measured the best settings, and then those that you started from.
        comparison: Of those two, if they could be compared.
        runs: A DataFrame of every run that helped to choose, with its `round`.
        importance: For each setting, the share of the differences between random draws that it
            explains alone.
    """

    def __init__(self, race: Race, result: SweepResult | None = None) -> None:
        self._race, self._by, self.result = race, race.metric, result
        self.metric_name, self.importance = self._by.name, importances(race.rounds[0], race.space)
        leader = race.leader
        self.best = {axis.name: leader.value_of(axis.name) for axis in race.space.axes}
        self._gather([each.result for each in race.rounds])
        self.score = self.low = self.high = float("nan")
        self.comparison: Comparison | None = None
        first = race.rounds[0].result
        self._labelled = {name: first.plan.label(value) for name, value in self.best.items()}
        self._written = describe(self._labelled)
        said = [f"The best settings so far are {self._written}. They have not been measured."]
        self.paragraphs = [*(said if result is None else self._measure(result)), *self._remarks()]

    def __repr__(self) -> str:
        return "\n\n".join(self.paragraphs)

    def _repr_html_(self) -> str:
        cells = {name: as_written(label) for name, label in self._labelled.items()}
        if np.isfinite(self.score):
            ends = [self._by.write(each, self.high - self.low) for each in (self.low, self.high)]
            cells[self.metric_name] = self._by.write(self.score, self.high - self.low)
            cells["95% interval"] = " to ".join(ends)
        words = "".join(map(html_paragraph, self.paragraphs))
        return pd.DataFrame([cells]).to_html(index=False) + words

    def column_of(self, field: str) -> str:
        return self._race.rounds[0].result.column_of(field)

    def caveats(self, metric: Metric, rows: Any) -> list[str]:
        raise TypeError(
            "a search's runs chose its settings, and would flatter them: print it for its verdict, "
            "or judge its .result"
        )

    def _gather(self, results: list[SweepResult]) -> None:
        first, metric = results[0], self._by
        table = pd.concat([each.runs for each in results], ignore_index=True)
        column = "search_round" if "round" in table else "round"
        table[column] = np.repeat(1 + np.arange(len(results)), [*map(len, results)])
        self.directions, self.steps, self.curves = {metric.name: metric.direction}, np.zeros(0), {}
        self._arrange(table, tables.IdColumns(first.keys[: len(self.best)], None, None, None))
        self._own_metrics, self._metrics_of = first.metrics, None
        self._labels |= {*first.label_columns, column}
        last = self._race.rounds[-1]
        place = (last.points == last.ranked[0]).all(axis=1).argmax()
        row = len(table) - len(last.result) + np.unique(last.result.settings, return_index=True)[1]
        self.chosen = int(self.lines[row[place]])

    def _measure(self, result: SweepResult) -> list[str]:
        metric, rows = self._by, np.flatnonzero(result.settings == 0)
        if result.failed[rows].all():
            return [f"The best settings found were {self._written}, but every new run diverged."]
        ranking = Ranking(result, metric, rows)
        self.score, self.low, self.high = expected = ranking.expected(rivals=0)
        score, low, high = (metric.write(each, self.high - self.low) for each in expected)
        words = f"{score} {metric.name}" if metric.is_rate else f"a mean {metric.name} of {score}"
        said = [
            result.learnt_nothing(metric, rows, expected),
            f"The best settings are {self._written}, with {words} (95% interval {low} to {high}) "
            f"on {count_of(result.shape[3], 'seed')} that played no part in choosing them.",
            *ranking.notes,
        ]
        if result.shape[0] > 1:
            sides = [result.name_of(setting) for setting in (0, 1)]
            # Settings whose seeds all give the same run can't be compared.
            with suppress(ValueError):
                self.comparison = compare(result, *sides, metric.name)  # type: ignore[call-arg, arg-type]
            said.append(self._against_the_start(sides[1]))
        return [" ".join(filter(None, said))]

    def _against_the_start(self, start: dict[str, Any]) -> str:
        if (found := self.comparison) is None:
            return ""
        width = found.high - found.low
        low, high = (self._by.write(each, width, "+") for each in (found.low, found.high))
        verdict = {
            1: "They are better than",
            0: "They can't be told from",
            -1: "They are worse than",
        }
        return (
            f"{verdict[found.lead]} those that you started from ({describe(start)}), which have "
            f"{self._by.write(found.mean_b, width)}: the difference is {low} to {high}."
        )

    def _remarks(self) -> list[str]:
        space, said = self._race.space, []
        for axis, place in zip(space.axes, self._race.rounds[-1].ranked[0], strict=True):
            edge = 1 / len(axis.values) if axis.values else _EDGE
            is_free = axis.is_ordered and len(axis.values) not in (1, 2)
            if is_free and min(place, 1 - place) < edge:
                said.append(
                    f"The best {axis.name}, {as_written(self.best[axis.name])}, is at the "
                    f"{'bottom' if place < 0.5 else 'top'} of its range, so a better one may lie "
                    "beyond it."
                )
        name, share = next(iter(self.importance.items()))
        said += [f"What matters most is {name}."] * (len(self.best) > 1 and share > _MATTERS)
        settings, runs = count_of(self.shape[0], "setting"), count_of(len(self), "run")
        return [" ".join([f"The search tried {settings}, in {runs}.", *said, *space.notes])]


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C during a search. `result` has the best settings so far, without a score."""

    def __init__(self, result: SearchResult) -> None:
        super().__init__(
            f"{result.paragraphs[0]} They are in this exception's .result: at a prompt, "
            "sys.last_value.result. A search with checkpoint=folder can go on later"
        )
        self.result = result
