"""A member for each fold: its networks and linear models, blended on its validation set."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxnet.tabular.ensemble.learning.blending import blend_weights
from jaxnet.tabular.ensemble.learning.fold_data import FoldData
from jaxnet.tabular.ensemble.learning.linear import fit_linear_models
from jaxnet.tabular.ensemble.learning.networks import EVALUATIONS, train_networks
from jaxnet.tabular.ensemble.member import EachOutputs, Member, Predictor
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.support import Support
from jaxnet.tabular.features.splitting.splits import CrossValidation, Split

# How often `train_members` calls `advance`.
STAGES = EVALUATIONS + 1
# With ten folds and their proxy, five final members make 16, which fills the SIMD vectors.
_FORECASTERS = 5
# A fit is nearly exact if its error is below this share of the target's standard deviation.
_NEARLY_EXACT = 0.01


def train_members(
    cv: CrossValidation, settings: Settings, advance: Callable[[], Any]
) -> tuple[list[Member], list[Member]]:
    """A member for each split, and the blend of each member's linear models alone.

    In time order, the last split gives several members, which make the forecasts together.
    """
    splits, proxies = list(cv.splits), list(range(len(cv.splits)))
    if cv.timeline:
        # The newest rows say most about the future, so the final members train on them too. A
        # proxy member holds them out, and chooses the early stopping and the blend.
        train, val, test = splits[-1]
        splits += [Split(np.union1d(train, val), val, test)] * _FORECASTERS
        proxies += proxies[-1:] * _FORECASTERS
    folds = [FoldData.of(cv, split, [settings.seed, k]) for k, split in enumerate(splits)]
    linear = [*map(fit_linear_models, folds)]
    advance()
    columns = sum(kind.shape[1] for kind in cv.examples.cells)
    population = settings.population(max(len(split.train) for split in splits), columns)
    with jax.enable_x64(False):
        networks = train_networks(folds, proxies, population, advance)

    members, baselines = list[Member](), list[Member]()
    for k, proxy in enumerate(proxies):
        names, fold = [name for name in linear[proxy] if name in linear[k]], folds[proxy]
        own, stand_ins = ([linear[at][name] for name in names] + networks[at] for at in (k, proxy))
        candidates = Member(fold.encoder, stand_ins, np.ones(len(own)), _limits(fold))
        outputs = candidates.each(candidates.inputs(fold.val.cells))
        members.append(_blend(folds[k], own, fold, outputs))
        baselines.append(_blend(folds[k], own, fold, outputs[: len(names)]))
    if cv.timeline:
        del members[proxies[-1]], baselines[proxies[-1]]
    return members, baselines


def _blend(fold: FoldData, own: list[Predictor], proxy: FoldData, outputs: EachOutputs) -> Member:
    """A blend of the first predictors, weighted by the proxy's `outputs` on its validation set."""
    shares = blend_weights(outputs, proxy, linear=sum(each.plain for each in own))
    used, loss = np.flatnonzero(shares), proxy.val.loss(np.tensordot(shares, outputs, 1))
    return Member(fold.encoder, [own[k] for k in used], shares[used], _limits(fold, np.sqrt(loss)))


def _limits(fold: FoldData, error: float = np.inf) -> Support:
    """Bounds near the training targets, as one wild cell would carry a linear model anywhere.

    They are wider if the validation `error` is nearly zero.
    """
    if fold.examples.classes:
        return Support()
    y = fold.examples.y[fold.train_rows]
    low, high = Support.of(y, multiplicative=fold.logarithmic)
    margin = np.ptp(y) * max(1, _NEARLY_EXACT * y.std() / error) if error else np.inf
    return Support(max(low, y.min() - margin), min(high, y.max() + margin))
