"""The weights of a blend, by bagged ensemble selection (Caruana and others, 2004)."""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from jaxnet.tabular.ensemble.learning.fold_data import FoldData

_BAGS, _PICKS = 16, 8
_LEAST_SHARE = 0.04
_FEW_ROWS = 100
_LEAST_PROBABILITY = _LEAST_RATIO = 1e-6


def blend_weights(
    outputs: Float[np.ndarray, "predictors rows outputs"], fold: FoldData, linear: int
) -> Float[np.ndarray, " predictors"]:
    """Weights from each predictor's `outputs` on the validation set.

    The first `linear` predictors are linear models, from the constant on, and the rest networks.
    Greedy selection repeatedly adds whichever predictor lowers the blend's loss most. As that
    overfits a small set, it runs on several Bayesian bootstrap samples, and the picks are pooled.
    """
    val, mean = fold.val, fold.examples.y[fold.train_rows].mean()
    values = outputs[:, np.arange(len(val.y)), val.y] if val.classes else outputs[..., 0]
    groups, group_of = np.unique(fold.cv.groups[fold.val_rows], return_inverse=True)

    def losses(blends: Float[np.ndarray, "*blends rows"]) -> Float[np.ndarray, "*blends rows"]:
        if val.classes:
            return np.asarray(-np.log(blends + _LEAST_PROBABILITY))
        if fold.logarithmic:
            # Tweedie's deviance of power 1.5, where neither large values nor small decide alone.
            roots = np.sqrt(blends + _LEAST_RATIO * mean)
            return np.asarray((roots - np.sqrt(val.y.clip(min=0))) ** 2 / roots)
        return np.asarray((blends - val.y) ** 2)

    picks = np.zeros(len(values))
    for draws in fold.rng.exponential(size=(_BAGS, len(groups))):
        total, weights = np.zeros(len(val.y)), val.weights * draws[group_of]
        for count in range(1, _PICKS + 1):
            best = np.argmin(losses((total[None] + values) / count) @ weights)
            total += values[best]
            picks[best] += 1
    picks[picks < _LEAST_SHARE * picks.sum()] = 0
    shares = picks / picks.sum()

    if val.classes and 1 < linear < len(shares):
        # A small validation set seldom holds a mistake, so selection favours the most confident
        # network. So the networks' shares are evened out, and the best linear model takes a part
        # by its likelihood beside the blend's.
        doubt = _FEW_ROWS / (_FEW_ROWS + len(groups))
        shares[linear:] += doubt * (shares[linear:].mean() - shares[linear:])
        totals = losses(np.vstack([shares @ values, values[1:linear]])) @ val.weights
        best = 1 + totals[1:].argmin()
        part = doubt * expit((totals[0] - totals[best]) / val.weights.mean())
        shares = (1 - part) * shares + part * (np.arange(len(shares)) == best)
    if val.classes:
        # Add-half smoothing: no class is ruled out more firmly than the training rows could show.
        shrinkage = 0.5 / (len(fold.train_rows) + 1)
    else:
        # James-Stein shrinkage towards the constant, by the part of the gain that chance would
        # give. A group's rows count for more than one row, and less than as many independent ones.
        guessing, own = losses(np.stack([values[0], shares @ values])) @ val.weights
        by_chance = own / np.sqrt(len(groups) * len(val.y))
        shrinkage = by_chance / (guessing - own) if guessing - own > by_chance else 1.0
    return np.asarray((1 - shrinkage) * shares + shrinkage * (np.arange(len(shares)) == 0))
