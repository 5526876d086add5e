"""The ensemble's cross-validated scores beside those of guessing and of a linear model."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxnet.tabular.ensemble.fitting import Fit, headline_score
from jaxnet.tabular.features.encoding import Encoder
from jaxnet.tabular.features.examples import Examples
from jaxnet.tabular.features.splitting.splits import Split

Outputs = Float[np.ndarray, "rows outputs"]


class Assessment(NamedTuple):
    """`scores` has a row for each of network, linear model and guessing."""

    scores: pd.DataFrame
    verdict: str


def assess(fit: Fit) -> Assessment:
    folds = [fold for fold in fit.folds if len(fold.score)]
    scored = fit.examples.take(fit.scored)
    outputs = {"network": fit.outputs}
    for name, linear in (("linear model", True), ("guessing", False)):
        outputs[name] = np.concatenate([_baseline(fit.examples, fold, linear) for fold in folds])
    scores = pd.DataFrame({name: _scores(scored, each) for name, each in outputs.items()}).T
    ends = np.cumsum([len(fold.score) for fold in folds])[:-1]

    def clearly_beats(winner: str, loser: str) -> bool:
        gains = scored.losses(outputs[loser]) - scored.losses(outputs[winner])
        # Folds, unlike rows, keep groups and copies together.
        by_fold = np.array([part.mean() for part in np.split(gains, ends)])
        margin = stats.t.ppf(0.975, len(folds) - 1) * by_fold.std(ddof=1) / np.sqrt(len(folds))
        return bool(by_fold.mean() > margin)

    measure = "log loss" if scored.classes else "squared error"
    leads = scores.iloc[:, 0].rank(ascending=False)["network"] == 1
    if clearly_beats("linear model", "network") and clearly_beats("linear model", "guessing"):
        verdict = f"The network does not win: the linear model has a clearly lower {measure}."
    elif not clearly_beats("network", "guessing"):
        verdict = "The network is not clearly better than guessing. Don't rely on this model."
    elif clearly_beats("network", "linear model") and leads:
        verdict = f"The network wins: its {measure} is clearly the lowest."
    else:
        verdict = "The network beats guessing, but is not clearly better than the linear model."
    return Assessment(scores, verdict)


def _baseline(examples: Examples, fold: Split, linear: bool) -> Outputs:
    """It needs no stopping rows, so it learns from those too."""
    known, scored = examples.take(np.union1d(fold.train, fold.stop)), examples.take(fold.score)
    x, new_x = np.zeros((known.cells.rows, 1)), np.zeros((scored.cells.rows, 1))
    model = DummyClassifier() if examples.classes else DummyRegressor()
    if linear and np.ptp(known.y) > 0 and (encoder := Encoder.fit(known.cells)).width:
        x, new_x = encoder(known.cells, plain=True), encoder(scored.cells, plain=True)
        line = LogisticRegression(max_iter=300) if known.classes else RidgeCV(np.logspace(-3, 4, 8))
        model = make_pipeline(StandardScaler(), line)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(x, known.y)
    if not examples.classes:
        return np.asarray(model.predict(new_x)[:, None])
    probabilities = np.zeros((len(new_x), examples.classes))
    probabilities[:, model.classes_] = model.predict_proba(new_x)
    return probabilities


def _scores(scored: Examples, outputs: Outputs) -> dict[str, float]:
    headline, y = headline_score(scored, outputs), scored.y
    if not scored.classes:
        return {
            "R2": headline,
            "RMSE": metrics.root_mean_squared_error(y, outputs[:, 0]),
            "mean error": metrics.mean_absolute_error(y, outputs[:, 0]),
        }
    # Unlike balanced_accuracy_score, this doesn't warn of a class that no scored row has.
    recall = metrics.recall_score(y, outputs.argmax(axis=1), labels=np.unique(y), average="macro")
    return {"accuracy": headline, "balanced accuracy": recall, "log loss": scored.loss(outputs)}
