"""The ensemble's cross-validated scores beside those of baselines, and a verdict."""

import math

import numpy as np
import pandas as pd
from scipy import stats

from jaxnet.tabular.commands import metrics
from jaxnet.tabular.ensemble.fitting import HeldOut
from jaxnet.tabular.features.schema import Outputs
from jaxnet.tabular.reading.labels import flag, quote

_UNRELIABLE = "Don't rely on this model."
_MOST_RARE_CLASSES = 3
NETWORK, LINEAR, LAST, GUESSING = "network", "linear model", "last known value", "guessing"


class Assessment:
    """One ensemble against the baselines. `labels` name the classes, if there are any."""

    def __init__(self, held_out: HeldOut, labels: list[str]) -> None:
        self.labels, self.outputs = labels, _predictions(held_out)
        self.test, self.folds = held_out.cv.test, held_out.cv.test_folds

    def scores(self) -> pd.DataFrame:
        """A row for the ensemble and for each baseline."""
        y = self.test.y
        table = pd.DataFrame(
            metrics.class_scores(y, outputs.argmax(axis=1), outputs)
            if self.labels
            else metrics.number_scores(y, outputs[:, 0])
            for outputs in self.outputs.values()
        ).set_axis(list(self.outputs))
        if self.labels and LAST in self.outputs:
            table.loc[LAST, "log loss"] = np.nan  # it gives no probabilities
        return table

    def verdict(self) -> str:
        rare = metrics.rare_classes(self.test.y).tolist() if self.labels else []
        chosen = self.outputs[NETWORK].argmax(axis=1)
        missed = [k for k in rare if np.mean(chosen[self.test.y == k] == k) < 0.5]
        missed.sort(key=lambda k: -np.sum(self.test.y == k))
        if len(self.labels) == 2 and missed:
            # With two classes, finding the rare one is the point, and a low loss doesn't show that.
            return self._about_rare_class(missed[0])
        names = quote([self.labels[k] for k in missed], _MOST_RARE_CLASSES)
        return self._who_won() + (f" It finds under half the rows of {names}." if missed else "")

    def _who_won(self) -> str:
        measure = "log loss" if self.labels else "squared error"
        naive = [name for name in (LAST, GUESSING) if name in self.outputs]
        if all(self._clearly_beats(LINEAR, other) for other in (NETWORK, *naive)):
            return f"The linear model wins: its {measure} is clearly lower than the network's."
        if LAST in naive and all(self._clearly_beats(LAST, other) for other in (NETWORK, GUESSING)):
            return f"The {LAST} wins: it is clearly better than the network. {_UNRELIABLE}"
        for name in naive:
            if not self._clearly_beats(NETWORK, name):
                rival = name if name == GUESSING else f"the {name}"
                return f"The network is not clearly better than {rival}. {_UNRELIABLE}"
        if self._clearly_beats(NETWORK, LINEAR):
            return f"The network wins: its {measure} is clearly the lowest."
        losses = {name: self.test.loss(self.outputs[name]) for name in (LINEAR, NETWORK)}
        if math.isclose(losses[LINEAR], losses[NETWORK], rel_tol=1e-3):
            return "The linear model wins: networks add nothing to it, so it gives the answers."
        leader = min(losses, key=losses.__getitem__)
        return (
            f"The network beats {' and the '.join(reversed(naive))}, and ties with the linear "
            f"model: the {leader} has the lower {measure}, by no more than luck could give."
        )

    def _about_rare_class(self, rare: int) -> str:
        """The verdict when most rows of the rarer of two classes are misclassified."""
        is_case, chances = self.test.y == rare, self.outputs[NETWORK][:, rare]
        usual = metrics.detection(is_case, chances > 0.5, chances)
        label, found = self.labels[rare], round(usual.recall * usual.rows)
        finds = (
            f"The network finds {f'only {found:,}' if found else 'none'} of the {usual.rows:,} "
            f"rows of {quote(label)}, so its accuracy says little."
        )
        if usual.p_value > 0.025:
            return f"{finds} Nor does it rank them clearly better than guessing. {_UNRELIABLE}"
        threshold = float(f"{is_case.mean():.2g}")
        lowered = metrics.detection(is_case, chances >= threshold, chances)
        return (
            f"{finds} Its probabilities do rank them (AUC {usual.auc:.2f}), so use those: "
            f"predict {flag('threshold', threshold)} {flag('positive', label)} has a recall of "
            f"{lowered.recall:.0%}, at a precision of {np.nan_to_num(lowered.precision):.0%}."
        )

    def _clearly_beats(self, winner: str, loser: str) -> bool:
        """Whether `winner` has the lower loss, over all rows and by a t test over the folds."""
        outputs = [self.outputs[winner], self.outputs[loser]]
        if self.labels and LAST in (winner, loser):
            losses = [each.argmax(axis=1) != self.test.y for each in outputs]
        else:
            losses = [self.test.losses(each) for each in outputs]
        # The test is over folds, as rows within a group aren't independent.
        low, high = (np.bincount(self.folds, each) for each in losses)
        # Each lead is relative to its fold's losses, so that one huge error doesn't dominate.
        leads = np.divide(high - low, high + low, out=np.zeros(len(low)), where=high + low > 0)
        margin = stats.t.ppf(0.975, len(leads) - 1) * leads.std(ddof=1) / np.sqrt(len(leads))
        return bool(leads.mean() > margin and low.sum() < high.sum())


def _predictions(held_out: HeldOut) -> dict[str, Outputs]:
    """The test predictions of the ensemble and of each baseline, by name."""
    examples, timeline = held_out.cv.examples, held_out.cv.timeline
    truth, guesses, lasts = pd.DataFrame(examples.targets), [], []
    for train, val, test in held_out.cv.scored_splits:
        known = truth.loc[np.union1d(train, val)]
        guesses.append(np.tile(known.mean(), (len(test), 1)))
        if timeline:
            series, times = timeline.series[known.index], timeline.times[known.index]
            latest = known.groupby([series, times]).mean().groupby(level=0).last()
            lasts.append(latest.reindex(timeline.series[test]).fillna(known.mean()).to_numpy())
    outputs = {NETWORK: held_out.outputs, LINEAR: held_out.linear}
    if timeline:
        outputs[LAST], before = np.concatenate(lasts), timeline.previous(1.0 * examples.y)[:, None]
        # A forecaster knows the previous target, if an input holds it.
        matches = abs(examples.cells.numbers - before) <= 1e-3 * examples.y.std()
        if not examples.classes and (matches.mean(axis=0) > 0.8).any():
            newer = before[held_out.cv.test_rows]
            outputs[LAST] = np.where(np.isnan(newer), outputs[LAST], newer)
    return outputs | {GUESSING: np.concatenate(guesses)}
