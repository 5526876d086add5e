"""From rows to a model, with the held-out answers that say how good it is."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from sklearn.metrics import accuracy_score, r2_score
from tqdm import tqdm

from jaxnet.tabular.ensemble.hindcast import Hindcast
from jaxnet.tabular.ensemble.importance import shuffling_costs
from jaxnet.tabular.ensemble.learning.members import STAGES, Trained, train_members
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.table_model import TableModel
from jaxnet.tabular.ensemble.uncertainty.calibration import calibrate
from jaxnet.tabular.ensemble.uncertainty.conformal import Bounds
from jaxnet.tabular.features.experience import Experience
from jaxnet.tabular.features.imputer import Imputer
from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.splits import Split, Validation, split_rows

MOST_CLASSES = 500
_BAR = "Fitting {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]"


class Fit(NamedTuple):
    """What the members made of their scored rows, in the order of `scored`.

    Attributes:
        outputs: Their answers.
        linear: Those of their linear models alone.
        bounds: For numbers, 90% intervals from other folds' errors, if there are enough of those.
    """

    model: TableModel
    examples: Examples
    validation: Validation
    outputs: Float[np.ndarray, "scored outputs"]
    linear: Float[np.ndarray, "scored outputs"]
    bounds: Bounds | None

    @property
    def folds(self) -> list[Split]:
        return self.validation.splits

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
    independent_rows: bool = False,
    progress: bool = False,
) -> Fit:
    """`task` is "classes" or "numbers". Weights must be positive.

    With `progress`, a bar is shown if standard error is a terminal.
    """
    classes, y = _number_classes(target) if task == "classes" else (None, target.astype(float))
    weights = np.ones(len(y)) if weights is None else weights
    examples = Examples(schema.cells(frame), y, weights, None if classes is None else len(classes))
    given = {"groups": groups, "times": times, "independent_rows": independent_rows}
    validation = split_rows(examples, schema, settings.folds, settings.seed, **given)
    hidden = None if progress else True
    dated = validation.timeline is not None and validation.timeline.column is not None
    total = STAGES * (1 + dated) + 1
    with tqdm(total=total, disable=hidden, leave=False, delay=0.5, bar_format=_BAR) as bar:
        trained = train_members(examples, validation, settings, bar.update)
        fit = _judge(trained, examples, validation, schema, settings, classes)
        if not dated:
            return fit
        return fit._replace(model=replace(fit.model, hindcast=_fit_hindcast(fit, bar.update)))


def _fit_hindcast(fit: Fit, advance: Callable[[], Any]) -> Hindcast:
    """Rows of one time share a fold, as a time that is asked about may have had no rows."""
    model, examples, timeline = fit.model, fit.examples, fit.validation.timeline
    assert timeline is not None
    assert timeline.column is not None
    settings, number = model.settings, _place(model.schema, timeline.column)
    moments = pd.Series(timeline.moments).groupby(fit.validation.dependence.units).transform("min")
    validation = split_rows(examples, model.schema, settings.folds, settings.seed, groups=moments)
    members = [each.member for each in train_members(examples, validation, settings, advance)]
    calibration, start, end = None, model.experience.low[number], model.experience.high[number]
    if model.calibration is not None:
        judged = list(zip(members, validation.splits, strict=True))
        outputs = np.concatenate([m(examples.cells.take(split.score)) for m, split in judged])
        calibration, _ = calibrate(
            examples, judged, outputs[:, 0], last=None, time=None, seed=settings.seed
        )
        # Errors are taken to grow before the first row as they do after the last.
        drift = model.calibration.drift
        assert drift is not None
        calibration = replace(calibration, drift=replace(drift, now=float(start), rate=-drift.rate))
    return Hindcast(number, float(end), members, calibration)


def _place(schema: Schema, name: str) -> int:
    """Of a column's value in `Cells.numbers`."""
    return [*schema.number_columns].index(schema.names.index(name))


def _judge(
    trained: list[Trained],
    examples: Examples,
    validation: Validation,
    schema: Schema,
    settings: Settings,
    classes: Shaped[np.ndarray, " classes"] | None,
) -> Fit:
    """Only here are the scored rows used: for the score, the importances and the intervals."""
    members, lines = map(list, zip(*trained, strict=True))
    splits, forward = validation.judged, validation.timeline is not None
    time = validation.timeline.column if validation.timeline else None
    judged = list(zip(members, splits, strict=False))
    parts = [examples.take(split.score) for split in splits]
    outputs, linear = (
        np.concatenate([member(part.cells) for member, part in zip(each, parts, strict=False)])
        for each in (members, lines)
    )
    rng = np.random.default_rng(settings.seed)
    costs = [shuffling_costs(member, examples, split, schema, rng) for member, split in judged]
    calibration, bounds = None, None
    if classes is None:
        number = None if time is None else _place(schema, time)
        last = validation.splits[-1] if forward else None
        calibration, bounds = calibrate(
            examples, judged, outputs[:, 0], last=last, time=number, seed=settings.seed
        )
        outputs, linear = outputs.clip(*calibration.support), linear.clip(*calibration.support)
    scored = examples.take(np.concatenate([split.score for split in splits]))
    model = TableModel(
        schema=schema,
        settings=settings,
        members=members[len(splits) :] if forward else members,
        classes=classes,
        calibration=calibration,
        experience=Experience.of(examples.cells, time),
        imputer=Imputer.fit(examples.cells),
        cv_score=headline_score(scored, outputs),
        importances=np.average(costs, axis=0, weights=[len(part.y) for part in parts]),
    )
    return Fit(model, examples, validation, outputs, linear, bounds)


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
