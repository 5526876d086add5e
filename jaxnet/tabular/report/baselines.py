"""What simple methods answer for the rows that the ensemble was scored on."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxnet.tabular.ensemble.fitting import HeldOut
from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.splitting.time_order import Timeline, previous

Outputs = Float[np.ndarray, "rows outputs"]

NETWORK, LINEAR, LAST, GUESSING = "network", "linear model", "last known value", "guessing"


def contenders(held_out: HeldOut) -> dict[str, Outputs]:
    """Each one's answers, in the order of `held_out.scored`."""
    examples, timeline = held_out.examples, held_out.validation.timeline
    truth, guesses, lasts = examples.targets, [], []
    for train, stop, score in held_out.validation.judged:
        known = np.union1d(train, stop)
        guess = truth[known].mean(axis=0)
        guesses.append(np.tile(guess, (len(score), 1)))
        if timeline:
            latest = _latest(timeline.take(known), truth[known]).reindex(timeline.series[score])
            lasts.append(latest.fillna(pd.Series(guess)).to_numpy())
    answers = {NETWORK: held_out.outputs, LINEAR: held_out.linear}
    if timeline:
        answers[LAST] = np.concatenate(lasts)
        if (lagged := _lagged_target(examples, timeline)) is not None:
            newer = lagged[held_out.validation.scored, None]
            answers[LAST] = np.where(np.isnan(newer), answers[LAST], newer)
    return answers | {GUESSING: np.concatenate(guesses)}


def _latest(timeline: Timeline, truth: Outputs) -> pd.DataFrame:
    """For each series, the mean at its last moment."""
    is_last = pd.Series(timeline.moments).groupby(timeline.series).rank("dense", False) == 1
    return pd.DataFrame(truth[is_last]).groupby(timeline.series[is_last]).mean()


def _lagged_target(examples: Examples, timeline: Timeline) -> Float[np.ndarray, " rows"] | None:
    """The target of the moment before, if an input holds it, since then it is known."""
    if examples.classes:
        return None
    before = previous(timeline, examples.y)
    matches = abs(examples.cells.numbers - before[:, None]) <= 1e-3 * examples.y.std()
    return before if (matches.mean(axis=0) > 0.8).any() else None
