"""Shares for a blend, by bagged ensemble selection (Caruana and others, 2004)."""

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from jaxnet.tabular.ensemble.learning.fold_data import FoldData

_BAGS, _PICKS = 16, 8
_LEAST_SHARE = 0.04
_FEW_ROWS = 30
_LEAST_PROBABILITY = _LEAST_RATIO = 1e-6


def choose_shares(
    answers: Float[np.ndarray, "predictors rows outputs"], fold: FoldData
) -> Float[np.ndarray, " predictors"]:
    """From each predictor's `answers` for the fold's stopping rows. The first is the constant.

    A blend takes in, again and again, whichever predictor lowers its loss most. On few rows that is
    partly luck, so it is done for several random weightings of them, and the picks are pooled.
    """
    stop, mean = fold.stop, fold.examples.y[fold.training].mean()
    values = answers[:, np.arange(len(stop.y)), stop.y] if stop.classes else answers[..., 0]
    units, unit_of = np.unique(fold.validation.units[fold.stopping], return_inverse=True)

    def losses(blends: Float[np.ndarray, "*blends rows"]) -> Float[np.ndarray, "*blends rows"]:
        if stop.classes:
            return np.asarray(-np.log(blends + _LEAST_PROBABILITY))
        if fold.logarithmic:
            # Tweedie's deviance of power 1.5, where neither large values nor small decide alone.
            roots = np.sqrt(blends + _LEAST_RATIO * mean)
            return np.asarray((roots - np.sqrt(stop.y.clip(min=0))) ** 2 / roots)
        return np.asarray((blends - stop.y) ** 2)

    picks = np.zeros(len(values))
    for luck in fold.rng.exponential(size=(_BAGS, len(units))):
        total, weights = np.zeros(len(stop.y)), stop.weights * luck[unit_of]
        for count in range(1, _PICKS + 1):
            best = np.argmin(losses((total[None] + values) / count) @ weights)
            total += values[best]
            picks[best] += 1
    picks[picks < _LEAST_SHARE * picks.sum()] = 0
    shares = picks / picks.sum()

    if stop.classes and len(values) > 1:
        # A few rows seldom hold a mistake, so the picks favour whoever is surest. Every predictor
        # keeps a share, by the root of its likelihood, until there are enough rows to judge by.
        plausible = softmax(-losses(values[1:]) @ (stop.weights / stop.weights.mean()) / 2)
        doubt = _FEW_ROWS / (_FEW_ROWS + len(units))
        shares = (1 - doubt) * shares + doubt * np.r_[0, plausible]
        shares[shares < _LEAST_SHARE / 4] = 0
        shares /= shares.sum()
    if stop.classes:
        # No class is ruled out more firmly than the training rows could.
        shrinkage = 1 / (len(fold.training) + 1)
    else:
        # As James and Stein would, shrink by the part of the lead over guessing that luck gives. A
        # group's rows are more evidence than one row, and less than as many strangers.
        guessing, own = losses(np.stack([values[0], shares @ values])) @ stop.weights
        by_luck = own / np.sqrt(len(units) * len(stop.y))
        shrinkage = by_luck / (guessing - own) if guessing - own > by_luck else 1.0
    return np.asarray((1 - shrinkage) * shares + shrinkage * (np.arange(len(shares)) == 0))
