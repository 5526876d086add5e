"""From rows to a model, with the held-out answers that say how good it is."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped
from sklearn.metrics import accuracy_score, r2_score
from tqdm import tqdm

from jaxnet.tabular.ensemble.importance import shuffling_costs
from jaxnet.tabular.ensemble.learning.members import STAGES, Trained, train_members
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.table_model import Ensemble, TableModel
from jaxnet.tabular.ensemble.uncertainty.calibration import calibrate
from jaxnet.tabular.ensemble.uncertainty.conformal import Bounds
from jaxnet.tabular.features.imputer import Imputer
from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.dependence import Dependence, find_dependence
from jaxnet.tabular.features.splitting.scope import Unseen
from jaxnet.tabular.features.splitting.splits import Validation, headline, split_rows
from jaxnet.tabular.features.training_range import TrainingRange

MOST_CLASSES = 500
_BAR = "Fitting {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]"


class HeldOut(NamedTuple):
    """What an ensemble's members made of their scored rows, in the order of `validation.scored`.

    Attributes:
        outputs: Their answers.
        linear: Those of their linear models alone.
        bounds: For numbers, 90% intervals from other folds' errors, if there are enough of those.
    """

    examples: Examples
    validation: Validation
    outputs: Float[np.ndarray, "scored outputs"]
    linear: Float[np.ndarray, "scored outputs"]
    bounds: Bounds | None

    @property
    def scored(self) -> Examples:
        return self.examples.take(self.validation.scored)

    @property
    def score(self) -> float:
        """Accuracy or R², as scikit-learn's `score` gives."""
        _, y, weights, classes = self.scored
        if classes:
            return float(accuracy_score(y, self.outputs.argmax(1), sample_weight=weights))
        return float(r2_score(y, self.outputs[:, 0], sample_weight=weights))


class Fit(NamedTuple):
    """`held_out` has an entry for each of the model's ensembles, that of its `cv_score` first."""

    model: TableModel
    examples: Examples
    dependence: Dependence
    held_out: list[HeldOut]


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
    independent_rows: bool = False,
    progress: bool = False,
) -> Fit:
    """`task` is "classes" or "numbers". Weights must be positive.

    With `progress`, a bar is shown if standard error is a terminal.
    """
    examples, classes = Examples.of(schema.cells(frame), target, task)
    examples = examples if weights is None else examples._replace(weights=weights)
    if examples.classes == 1:
        raise ValueError(f"the target has only one class, {target[0]}: there is nothing to learn")
    if (count := examples.classes or 0) > MOST_CLASSES:
        raise ValueError(f"the target has {count:,} classes; the limit is {MOST_CLASSES}")
    dependence = find_dependence(examples, schema, groups, times, independent_rows)
    validations = split_rows(examples, schema, dependence, settings.folds, settings.seed)
    ensembles, held_out, importances = list[Ensemble](), [], None
    total, hidden = STAGES * len(validations) + 1, None if progress else True
    with tqdm(total=total, disable=hidden, leave=False, delay=0.5, bar_format=_BAR) as bar:
        for validation in validations:
            seen = examples._replace(cells=schema.emptied(examples.cells, validation.unused))
            trained = train_members(seen, validation, settings, bar.update)
            ensemble, answers = _judge(trained, seen, validation, settings.seed)
            ensembles.append(ensemble)
            held_out.append(answers)
            if importances is None and not isinstance(validation.scope, Unseen):
                importances = _importances(trained, examples, validation, schema, settings.seed)
    assert importances is not None
    held_out.sort(key=lambda each: each.validation is not headline(validations))
    time = dependence.timeline.column if dependence.timeline else None
    model = TableModel(
        schema=schema,
        settings=settings,
        ensembles=_with_drift_backwards(ensembles, examples),
        classes=classes,
        training_range=TrainingRange.of(examples.cells, time),
        imputer=Imputer.fit(examples.cells),
        cv_score=held_out[0].score,
        importances=importances,
    )
    return Fit(model, examples, dependence, held_out)


def _judge(
    trained: list[Trained], examples: Examples, validation: Validation, seed: int
) -> tuple[Ensemble, HeldOut]:
    members, lines = map(list, zip(*trained, strict=True))
    parts = [examples.cells.take(split.score) for split in validation.judged]
    outputs, linear = (
        np.concatenate([member(part) for member, part in zip(each, parts, strict=False)])
        for each in (members, lines)
    )
    calibration, bounds = None, None
    if not examples.classes:
        calibration, bounds = calibrate(examples, members, validation, outputs[:, 0], seed)
        outputs, linear = outputs.clip(*calibration.support), linear.clip(*calibration.support)
    held_out = HeldOut(examples, validation, outputs, linear, bounds)
    members = members[len(parts) :] if validation.timeline else members
    ensemble = Ensemble(members, calibration, validation.scope, validation.title, held_out.score)
    return ensemble, held_out


def _importances(
    trained: list[Trained], examples: Examples, validation: Validation, schema: Schema, seed: int
) -> Float[np.ndarray, " columns"]:
    rng, judged = np.random.default_rng(seed), zip(trained, validation.judged, strict=False)
    costs = [shuffling_costs(each.member, examples, split, schema, rng) for each, split in judged]
    return np.asarray(np.average(costs, 0, [len(split.score) for split in validation.judged]))


def _with_drift_backwards(ensembles: list[Ensemble], examples: Examples) -> list[Ensemble]:
    """Errors are taken to grow before the first training row as they do after the last."""
    *others, last = ensembles
    drift = others and others[-1].calibration and others[-1].calibration.drift
    if not (drift and last.calibration):
        return ensembles
    start = float(np.nanmin(examples.cells.numbers[:, drift.number]))
    calibration = replace(last.calibration, drift=replace(drift, now=start, rate=-drift.rate))
    return [*others, replace(last, calibration=calibration)]
