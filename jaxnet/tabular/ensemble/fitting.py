"""From rows to a model, with the out-of-fold predictions that say how good it is."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.metrics import accuracy_score, r2_score

from jaxnet.system.progress import progress_bar
from jaxnet.tabular.ensemble.learning.members import STAGES, train_members
from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.ensemble.settings import FEWEST_FOLDS, Settings
from jaxnet.tabular.ensemble.table_model import Ensemble, TableModel
from jaxnet.tabular.ensemble.uncertainty.calibration import Bounds, Calibration, calibrate
from jaxnet.tabular.features.imputer import Imputer
from jaxnet.tabular.features.leaks import Leaks, find_leaks
from jaxnet.tabular.features.schema import Examples, Labels, PerRow, Schema
from jaxnet.tabular.features.splitting.dependence import Dependence, find_dependence
from jaxnet.tabular.features.splitting.mixed_model import one_blas_thread
from jaxnet.tabular.features.splitting.splits import CrossValidation, NewSubjects, split_rows
from jaxnet.tabular.features.training_range import TrainingRange

Columns = Float[np.ndarray, " columns"]

_MOST_CLASSES = 500
_BAR = "Fitting {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]"
# The rows times columns that each member's importances use, which bounds their time.
_IMPORTANCE_CELLS = 2000
_FEWEST_ROWS, _MOST_ROWS = 8, 256
_VALUES_AT_ONCE = 2_000_000


class HeldOut(NamedTuple):
    """An ensemble's out-of-fold predictions, in the order of `cv.test_rows`.

    Attributes:
        outputs: The members' predictions.
        linear: The predictions of their linear models alone.
        bounds: For numbers, 90% intervals from other folds' errors, if there are enough errors.
    """

    cv: CrossValidation
    outputs: Float[np.ndarray, "tests outputs"]
    linear: Float[np.ndarray, "tests outputs"]
    bounds: Bounds | None

    @property
    def score(self) -> float:
        """Accuracy or R², as scikit-learn's `score` gives."""
        _, y, weights, classes = self.cv.test
        if classes:
            return float(accuracy_score(y, self.outputs.argmax(1), sample_weight=weights))
        return float(r2_score(y, self.outputs[:, 0], sample_weight=weights))


class Fit(NamedTuple):
    """`held_out` has an entry for each of the model's ensembles, with the headline score first."""

    model: TableModel
    dependence: Dependence
    leaks: Leaks
    held_out: list[HeldOut]


@one_blas_thread()
def fit_table(
    frame: pd.DataFrame,
    schema: Schema,
    target: Labels,
    task: str,
    settings: Settings,
    *,
    weights: PerRow | None = None,
    progress: bool = False,
    **fold_options: Any,
) -> Fit:
    """`task` is "classes" or "numbers", and `fold_options` are for `find_dependence`.

    Weights must be positive. With `progress`, a bar is shown in a terminal or a notebook.
    """
    examples = Examples.of(schema.cells(frame), target, task)
    examples = examples if weights is None else examples._replace(weights=weights)
    if examples.classes == 1:
        raise ValueError(f"the target has only one class, {target[0]}: there is nothing to learn")
    if (count := examples.classes or 0) > _MOST_CLASSES:
        raise ValueError(f"the target has {count:,} classes; the limit is {_MOST_CLASSES}")
    dependence = find_dependence(examples, schema, **fold_options)
    schemes = split_rows(examples, schema, dependence, settings.folds, settings.seed, FEWEST_FOLDS)
    ensembles, held_out, importances = list[Ensemble](), [], None
    with progress_bar(STAGES * len(schemes) + 1, _BAR, progress) as bar:
        for cv in schemes:
            members, baselines = train_members(cv, settings, bar.update)
            calibration, tested = _evaluate(members, baselines, cv, settings.seed)
            final = members[len(cv.scored_splits) :] if cv.timeline else members
            ensembles.append(Ensemble(final, calibration, cv.scope, cv.title, tested.score))
            held_out.append(tested)
            if importances is None and not isinstance(cv.scope, NewSubjects):
                importances = _importances(members, cv, schema, settings.seed)
    assert importances is not None
    held_out.insert(0, held_out.pop([cv.can_headline for cv in schemes].index(True)))
    time = dependence.timeline.column if dependence.timeline else None
    model = TableModel(
        schema=schema,
        settings=settings,
        ensembles=_with_drift_backwards(ensembles, examples),
        classes=np.unique(target) if examples.classes else None,
        training_range=TrainingRange.of(examples.cells, schema, time),
        imputer=Imputer.fit(examples.cells),
        cv_score=held_out[0].score,
        importances=importances,
    )
    return Fit(model, dependence, find_leaks(examples, schema, dependence), held_out)


def _evaluate(
    members: list[Member], linear: list[Member], cv: CrossValidation, seed: int
) -> tuple[Calibration | None, HeldOut]:
    outputs = cv.predict(members), cv.predict(linear)
    if cv.examples.classes:
        return None, HeldOut(cv, *outputs, None)
    calibration, bounds = calibrate(members, cv, outputs[0][:, 0], seed)
    full, baseline = np.clip(outputs, *calibration.support)
    return calibration, HeldOut(cv, full, baseline, bounds)


def _with_drift_backwards(ensembles: list[Ensemble], examples: Examples) -> list[Ensemble]:
    """Errors are taken to grow before the first training row as they do after the last."""
    *others, last = ensembles
    drift = others and others[-1].calibration and others[-1].calibration.drift
    if not (drift and last.calibration):
        return ensembles
    start = float(np.nanmin(examples.cells.numbers[:, drift.number]))
    calibration = replace(last.calibration, drift=replace(drift, now=start, rate=-drift.rate))
    return [*others, replace(last, calibration=calibration)]


def _importances(members: list[Member], cv: CrossValidation, schema: Schema, seed: int) -> Columns:
    """Permutation importance: the rise in test loss when a column's cells come from other rows.

    Those are never training rows, whose labels the member may have memorized.
    """
    rng, columns, rises = np.random.default_rng(seed), len(schema.kinds), []
    count = int(np.clip(_IMPORTANCE_CELLS // columns, _FEWEST_ROWS, _MOST_ROWS))
    for member, split in zip(members, cv.scored_splits, strict=False):
        test = cv.examples.take(np.resize(rng.permutation(split.score), count))
        others = cv.examples.cells.take(rng.choice(np.union1d(split.stop, split.score), count))
        own, given, losses = member.inputs(test.cells), member.inputs(others), list[float]()
        batches = min(columns, 1 + columns * count * member.encoder.width // _VALUES_AT_ONCE)
        for batch in np.array_split(np.arange(columns), batches):
            shuffled = {}
            for plain, x in own.items():
                moves = member.encoder.columns(schema, plain=plain) == batch[:, None, None]
                shuffled[plain] = np.concatenate(np.where(moves, given[plain], x))
            losses += map(test.loss, np.split(member.blend(shuffled), len(batch)))
        rises.append(np.subtract(losses, test.loss(member.blend(own))))
    return np.asarray(np.average(rises, 0, np.bincount(cv.test_folds)))
