import numpy as np
import pandas as pd
import pytest

from jaxnet.tabular.ensemble.fitting import Fit
from jaxnet.tabular.features.examples import Examples
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.splits import shuffled_folds
from jaxnet.tabular.report.assessment import assess

X, NOISE = np.random.default_rng(0).normal(size=(2, 300))


def fit_that_answers(outputs, y, classes=None):
    frame = pd.DataFrame({"x": X})
    examples = Examples(Schema.of(frame).cells(frame), y, np.ones(len(y)), classes)
    fit = Fit(None, examples, shuffled_folds(examples, None, 10, 0), None)
    return fit._replace(outputs=outputs.reshape(len(y), -1)[fit.scored])


@pytest.mark.parametrize(
    ("answers", "y", "verdict"),
    [
        (X**2, X**2 + NOISE, "The network wins"),
        (X, X + NOISE, "not clearly better than the linear model"),
        (X / 3, X + NOISE, "does not win: the linear model"),
        (0 * X, NOISE, "not clearly better than guessing"),
    ],
)
def test_the_verdict(answers, y, verdict):
    assert verdict in assess(fit_that_answers(answers, y)).verdict


def test_the_linear_model_fits_a_line_exactly():
    assert assess(fit_that_answers(X, 5 * X)).scores.loc["linear model", "RMSE"] < 1e-3


def test_guessing_with_a_class_that_one_fold_never_sees():
    y = np.repeat([0, 1, 2], [1, 59, 240])
    scores = assess(fit_that_answers(np.eye(3)[y], y, 3)).scores
    assert list(scores.loc["guessing"][:2]) == pytest.approx([0.8, 1 / 3])
    assert list(scores.loc["network"]) == [1, 1, 0]
