"""A member for each fold: its networks and linear models, blended on its stopping rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jaxnet.tabular.ensemble.learning.blending import choose_shares
from jaxnet.tabular.ensemble.learning.fold_data import FoldData
from jaxnet.tabular.ensemble.learning.linear import fit_lines
from jaxnet.tabular.ensemble.learning.networks import LEGS, train_networks
from jaxnet.tabular.ensemble.member import Member, Predictor
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.support import Support
from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.splitting.splits import Split, Validation

# How often `train_members` calls `advance`.
STAGES = LEGS + 1
# With ten folds and the twin, these fill the vectors that would be half empty.
_FORECASTERS = 5
# Of an error, as a share of the target's standard deviation.
_NEARLY_EXACT = 0.01


class Trained(NamedTuple):
    """`linear` is the blend of the member's linear models alone."""

    member: Member
    linear: Member


def train_members(
    examples: Examples, validation: Validation, settings: Settings, advance: Callable[[], Any]
) -> list[Trained]:
    """One for each split, which never sees that split's scored rows.

    In time order, the last split has several, to be averaged.
    """
    splits, drifts = list(validation.splits), validation.timeline is not None
    guides = list(range(len(splits)))
    if drifts:
        # The newest rows say most about the future, so the members that predict learn from them
        # too. When to stop and what to blend is settled by a twin, for which they are held out.
        train, stop, score = splits[-1]
        splits += [Split(np.union1d(train, stop), stop, score)] * _FORECASTERS
        guides += guides[-1:] * _FORECASTERS
    folds = [
        FoldData.of(examples, validation, split, [settings.seed, k])
        for k, split in enumerate(splits)
    ]
    lines = [*map(fit_lines, folds)]
    advance()
    columns = sum(kind.shape[1] for kind in examples.cells)
    population = settings.population(max(len(split.train) for split in splits), columns)
    with jax.enable_x64(False):
        networks = train_networks(folds, guides, population, advance)

    trained = []
    for k, guide in enumerate(guides):
        names, fold = [name for name in lines[guide] if name in lines[k]], folds[guide]
        own, rivals = ([lines[at][name] for name in names] + networks[at] for at in (k, guide))
        everyone = Member(fold.encoder, rivals, np.ones(len(rivals)), _limits(fold))
        answers = everyone.each(everyone.inputs(fold.stop.cells))
        blends = (_blend(folds[k], own, fold, answers[:count]) for count in (len(own), len(names)))
        trained.append(Trained(*blends))
    if drifts:
        del trained[guides[-1]]
    return trained


def _blend(
    fold: FoldData,
    predictors: list[Predictor],
    guide: FoldData,
    answers: Float[np.ndarray, "rivals rows outputs"],
) -> Member:
    """Of the first predictors, by their counterparts' `answers` for the guide's stopping rows."""
    shares = choose_shares(answers, guide)
    used, loss = np.flatnonzero(shares), guide.stop.loss(np.tensordot(shares, answers, axes=1))
    limits = _limits(fold, np.sqrt(loss))
    return Member(fold.encoder, [predictors[index] for index in used], shares[used], limits)


def _limits(fold: FoldData, error: float = np.inf) -> Support:
    """One wild cell would carry a line anywhere, so answers stay near the training values.

    A relation that holds with hardly any `error` is followed further.
    """
    if fold.examples.classes:
        return Support()
    y = fold.examples.y[fold.training]
    low, high = Support.of(y, multiplicative=fold.logarithmic)
    margin = np.ptp(y) * max(1, _NEARLY_EXACT * y.std() / error) if error else np.inf
    return Support(max(low, y.min() - margin), min(high, y.max() + margin))
