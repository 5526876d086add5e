"""The ensemble's cross-validated scores beside those of simple methods, and a verdict."""

import math

import numpy as np
import pandas as pd
from scipy import stats

from jaxnet.tabular.ensemble.fitting import HeldOut
from jaxnet.tabular.reading.labels import flag, quote
from jaxnet.tabular.report import metrics
from jaxnet.tabular.report.baselines import GUESSING, LAST, LINEAR, NETWORK, contenders

_UNRELIABLE = "Don't rely on this model."
_MOST_RARE_CLASSES = 3


class Assessment:
    """`labels` name the classes, if there are any."""

    def __init__(self, held_out: HeldOut, labels: list[str]) -> None:
        self.labels, self.answers = labels, contenders(held_out)
        self.scored = held_out.scored
        self._ends = np.cumsum([len(split.score) for split in held_out.validation.judged])[:-1]

    def scores(self) -> pd.DataFrame:
        """A row for each contender."""
        y = self.scored.y
        table = pd.DataFrame(
            metrics.class_scores(y, outputs.argmax(axis=1), outputs)
            if self.labels
            else metrics.number_scores(y, outputs[:, 0])
            for outputs in self.answers.values()
        ).set_axis(list(self.answers))
        if self.labels and LAST in self.answers:
            table.loc[LAST, "log loss"] = np.nan  # it gives no probabilities
        return table

    def verdict(self) -> str:
        rare = metrics.rare_classes(self.scored.y).tolist() if self.labels else []
        chosen = self.answers[NETWORK].argmax(axis=1)
        missed = [k for k in rare if np.mean(chosen[self.scored.y == k] == k) < 0.5]
        missed.sort(key=lambda k: -np.sum(self.scored.y == k))
        if len(self.labels) == 2 and missed:
            # Of two classes the rare one is the point, and a low loss doesn't find it.
            return self._about_missing(missed[0])
        names = quote([self.labels[k] for k in missed], _MOST_RARE_CLASSES)
        return self._who_won() + (f" It finds under half the rows of {names}." if missed else "")

    def _who_won(self) -> str:
        measure = "log loss" if self.labels else "squared error"
        naive = [name for name in (LAST, GUESSING) if name in self.answers]
        if all(self._clearly_beats(LINEAR, other) for other in (NETWORK, *naive)):
            return f"The linear model wins: its {measure} is clearly lower than the network's."
        if LAST in naive and all(self._clearly_beats(LAST, other) for other in (NETWORK, GUESSING)):
            return (
                f"The last known value wins: it is clearly better than the network. {_UNRELIABLE}"
            )
        for name in naive:
            if not self._clearly_beats(NETWORK, name):
                rival = name if name == GUESSING else f"the {name}"
                return f"The network is not clearly better than {rival}. {_UNRELIABLE}"
        if self._clearly_beats(NETWORK, LINEAR):
            return f"The network wins: its {measure} is clearly the lowest."
        losses = {name: self.scored.loss(self.answers[name]) for name in (LINEAR, NETWORK)}
        if math.isclose(losses[LINEAR], losses[NETWORK], rel_tol=1e-3):
            return "The linear model wins: networks add nothing to it, so it gives the answers."
        leader = min(losses, key=losses.__getitem__)
        return (
            f"The network beats {' and the '.join(reversed(naive))}, and ties with the linear "
            f"model: the {leader} has the lower {measure}, by no more than luck could give."
        )

    def _about_missing(self, rare: int) -> str:
        """For the rarer of two classes, most of whose rows the likelier answer gets wrong."""
        is_case, chances = self.scored.y == rare, self.answers[NETWORK][:, rare]
        usual = metrics.detection(is_case, chances > 0.5, chances)
        label, found = self.labels[rare], round(usual.recall * usual.rows)
        finds = (
            f"The network finds {f'only {found:,}' if found else 'none'} of the {usual.rows:,} "
            f"rows of {quote(label)}, so its accuracy says little."
        )
        if usual.p_value > 0.025:
            return f"{finds} Nor does it rank them clearly better than guessing. {_UNRELIABLE}"
        threshold = float(f"{is_case.mean():.2g}")
        eager = metrics.detection(is_case, chances >= threshold, chances)
        return (
            f"{finds} Its probabilities do rank them (AUC {usual.auc:.2f}), so use those: "
            f"predict {flag('threshold', threshold)} {flag('positive', label)} has a recall of "
            f"{eager.recall:.0%}, at a precision of {np.nan_to_num(eager.precision):.0%}."
        )

    def _clearly_beats(self, winner: str, loser: str) -> bool:
        """Whether it has the lower loss, both over all rows and by a t test over the folds."""
        outputs = [self.answers[winner], self.answers[loser]]
        if self.labels and LAST in (winner, loser):
            losses = np.stack([each.argmax(axis=1) != self.scored.y for each in outputs])
        else:
            losses = np.stack([self.scored.losses(each) for each in outputs])
        # Folds, unlike rows, keep groups and copies together.
        low, high = np.stack([fold.sum(axis=1) for fold in np.split(losses, self._ends, 1)], 1)
        # As a share of the fold's losses, so that one with a huge value counts like any other.
        leads = np.divide(high - low, high + low, out=np.zeros(len(low)), where=high + low > 0)
        margin = stats.t.ppf(0.975, len(leads) - 1) * leads.std(ddof=1) / np.sqrt(len(leads))
        return bool(leads.mean() > margin and low.sum() < high.sum())
