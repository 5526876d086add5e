"""From rows to a model, with the held-out answers that say how good it is."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from sklearn.metrics import accuracy_score, r2_score

from jaxnet.tabular.ensemble.importance import shuffling_costs
from jaxnet.tabular.ensemble.intervals import Calibration
from jaxnet.tabular.ensemble.model import TableModel
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.training import train_members
from jaxnet.tabular.features.examples import Examples
from jaxnet.tabular.features.experience import Experience
from jaxnet.tabular.features.filling import Filler
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.splits import Split, forward_folds, shuffled_folds

MOST_CLASSES = 500


class Fit(NamedTuple):
    """`outputs` are the members' answers on their scored rows, in the order of `scored`."""

    model: TableModel
    examples: Examples
    folds: list[Split]
    outputs: Float[np.ndarray, "scored outputs"]

    @property
    def scored(self) -> Int[np.ndarray, " scored"]:
        return np.concatenate([fold.score for fold in self.folds])


def fit_table(
    frame: pd.DataFrame,
    schema: Schema,
    target: Shaped[np.ndarray, " rows"],
    task: str,
    settings: Settings,
    *,
    weights: Float[np.ndarray, " rows"] | None = None,
    groups: Any = None,
    times: Any = None,
) -> Fit:
    """`task` is "classes" or "numbers". Weights must be positive."""
    classes, y = _number_classes(target) if task == "classes" else (None, target.astype(float))
    weights = np.ones(len(y)) if weights is None else weights
    examples = Examples(schema.cells(frame), y, weights, None if classes is None else len(classes))
    if times is None:
        folds = shuffled_folds(examples, groups, settings.folds, settings.seed)
    elif groups is None:
        folds = forward_folds(examples, times, settings.folds)
    else:
        raise ValueError("folds follow groups or times, not both: give one of them")
    members = train_members(examples, folds, settings)

    judged = [(m, fold) for m, fold in zip(members, folds, strict=True) if len(fold.score)]
    outputs = np.concatenate([member(examples.cells.take(fold.score)) for member, fold in judged])
    scored = examples.take(np.concatenate([fold.score for fold in folds]))
    sizes = [len(fold.score) for _, fold in judged]
    rng = np.random.default_rng(settings.seed)
    costs = [
        shuffling_costs(member, examples.take(fold.score), examples, schema, rng)
        for member, fold in judged
    ]
    owners = np.repeat(np.arange(len(judged)), sizes)
    if times is not None:
        # The member that knows the whole past predicts, and the others' errors stand in for its.
        members, owners = members[-1:], np.zeros_like(owners)
    errors = abs(outputs[:, 0] - scored.y)
    model = TableModel(
        schema=schema,
        settings=settings,
        members=members,
        classes=classes,
        calibration=Calibration.of(errors, owners, settings.seed) if classes is None else None,
        experience=Experience.of(examples.cells),
        cv_score=headline_score(scored, outputs),
        importances=np.average(costs, axis=0, weights=sizes),
        filler=Filler.fit(examples.cells),
    )
    return Fit(model, examples, folds, outputs)


def headline_score(scored: Examples, outputs: Float[np.ndarray, "rows outputs"]) -> float:
    """Accuracy or R², as scikit-learn's `score` gives."""
    if scored.classes:
        return float(accuracy_score(scored.y, outputs.argmax(1), sample_weight=scored.weights))
    return float(r2_score(scored.y, outputs[:, 0], sample_weight=scored.weights))


def _number_classes(
    target: Shaped[np.ndarray, " rows"],
) -> tuple[Shaped[np.ndarray, " classes"], Int[np.ndarray, " rows"]]:
    classes, y = np.unique(target, return_inverse=True)
    if len(classes) == 1:
        raise ValueError(f"the target has only one class, {classes[0]}: there is nothing to learn")
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"the target has {len(classes):,} classes; the limit is {MOST_CLASSES}")
    return classes, y
