"""Shares for a blend, by bagged ensemble selection (Caruana and others, 2004)."""

import numpy as np
from jaxtyping import Float
from scipy.special import kl_div

from jaxnet.tabular.ensemble.learning.lesson import Lesson

_BAGS, _PICKS = 16, 8
_LEAST_SHARE = 0.04
_LEAST_PROBABILITY = 1e-6


def choose_shares(
    answers: Float[np.ndarray, "predictors rows outputs"], lesson: Lesson
) -> Float[np.ndarray, " predictors"]:
    """From each predictor's `answers` for the lesson's stopping rows.

    A blend takes in, again and again, whichever predictor lowers its loss most. On few rows that is
    partly luck, so it is done for several random weightings of them, and the picks are pooled.
    """
    stop = lesson.stop
    values = answers[:, np.arange(len(stop.y)), stop.y] if stop.classes else answers[..., 0]

    def losses(
        blends: Float[np.ndarray, "predictors rows"],
    ) -> Float[np.ndarray, "predictors rows"]:
        if stop.classes:
            return np.asarray(-np.log(blends + _LEAST_PROBABILITY))
        if lesson.logarithmic:
            # Poisson's deviance, under which neither the large values nor the small decide alone.
            return np.asarray(kl_div(stop.y.clip(min=0), blends + np.finfo(float).tiny))
        return np.asarray((blends - stop.y) ** 2)

    picks = np.zeros(len(values))
    for weights in stop.weights * lesson.rng.exponential(size=(_BAGS, len(stop.y))):
        total = np.zeros(len(stop.y))
        for count in range(1, _PICKS + 1):
            best = np.argmin(losses((total[None] + values) / count) @ weights)
            total += values[best]
            picks[best] += 1
    picks[picks < _LEAST_SHARE * picks.sum()] = 0
    return np.asarray(picks / picks.sum())
