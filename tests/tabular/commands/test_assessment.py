import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from jaxnet.tabular.commands.assessment import Assessment
from jaxnet.tabular.commands.metrics import coverage_blocks, rare_class_blocks
from jaxnet.tabular.ensemble.fitting import HeldOut
from jaxnet.tabular.features.splitting.dependence import find_dependence
from jaxnet.tabular.features.splitting.splits import split_rows

ROWS = 600
X, NOISE, OTHER = np.random.default_rng(0).normal(size=(3, ROWS))
DAYS, WALK = pd.date_range("2022", periods=ROWS), NOISE.cumsum()


@pytest.fixture
def assess(posed):
    def assess(y, network, linear, x=X):
        """Each contender answers as it is told: a number, or its probabilities of the classes."""
        examples, schema = posed(x, y)
        dependence = find_dependence(examples, schema)._replace(subjects=())
        cv = split_rows(examples, schema, dependence, 10, 0, 3)[0]
        scored = cv.test_rows
        outputs, linear = (np.reshape(a, (ROWS, -1))[scored] for a in (network, linear))
        held_out = HeldOut(cv, outputs, linear, None)
        return Assessment(held_out, ["ok", "sick", "dead"][: examples.classes or 0])

    return assess


@pytest.mark.parametrize(
    ("y", "network", "linear", "verdict"),
    [
        (X**2 + NOISE, X**2, 1 + 0 * X, "The network wins"),
        (X + NOISE, X + OTHER / 10, X - OTHER / 10, "ties with the linear model"),
        (X + NOISE, X, X, "The linear model wins: networks add nothing"),
        (X + NOISE, X / 3, X, "The linear model wins"),
        (NOISE, 0 * X, 0 * X, "not clearly better than guessing"),
        (np.exp(3 * X + NOISE / 5), np.exp(3 * X), 0 * X, "The network wins"),
        (np.exp(2 * X), np.exp(2 * X).clip(max=100), np.exp(2 * X), "The linear model wins"),
        (np.exp(2 * NOISE), 1 + 0 * X, 1 + 0 * X, "not clearly better than guessing"),
    ],
    ids=[
        "curve",
        "tie",
        "no gain",
        "line",
        "noise",
        "heavy tail",
        "lost in the tail",
        "the median of noise",
    ],
)
def test_the_verdict(assess, y, network, linear, verdict):
    assert verdict in assess(y, network, linear).verdict()


def two(chances):
    return np.column_stack([1 - chances, chances])


@pytest.mark.parametrize(
    ("risk", "verdict"),
    [
        (expit(X - 4), r"finds none of the \d+ rows of 'sick'.*--threshold 0.0\d+ --positive sick"),
        (expit(OTHER - 4), "finds none .* Don't rely"),
        (expit(9 * (X + NOISE - 2.3)), "^The network wins"),
    ],
)
def test_the_verdict_on_a_rare_class(assess, risk, verdict):
    said = assess(X + NOISE > 2.3, two(risk), two(0 * X + 0.05)).verdict()
    assert re.search(verdict, said), said


def test_guessing_with_a_class_that_one_fold_never_sees(assess):
    y = np.repeat([0, 1, 2], [480, 119, 1])
    answers = np.eye(3)[y.clip(max=1)]
    assessment = assess(y, answers, answers)
    assert list(assessment.scores().loc["guessing"][:2]) == pytest.approx([0.8, 1 / 3])
    assert assessment.verdict().endswith("under half the rows of 'dead'.")


def test_a_forecast_must_beat_the_last_value_that_its_fold_knew(assess):
    assessment = assess(WALK, WALK + 12 * OTHER, 0 * X + 50, {"day": DAYS})
    assert list(assessment.outputs["last known value"][:, 0]) == list(WALK[299:-1:30].repeat(30))
    assert assessment.verdict().startswith("The last known value wins")
    assert assess(WALK, WALK + OTHER, 0 * X, {"day": DAYS}).verdict().startswith("The network wins")


def test_the_last_value_is_that_of_the_rows_own_series(assess):
    shop = np.arange(ROWS) % 3
    y = 1000 * shop + NOISE.reshape(-1, 3).cumsum(axis=0).ravel()
    scores = assess(y, y, y, {"day": DAYS[:200].repeat(3), "shop": shop.astype(str)}).scores()
    assert scores.loc["last known value", "RMSE"] < 4


def test_yesterdays_value_is_known_if_it_is_an_input(assess):
    before = np.r_[0, WALK[:-1]]
    assessment = assess(WALK, before + OTHER / 100, before, {"day": DAYS, "before": before})
    assert "Don't rely" in assessment.verdict()


def test_coverage_by_fifths_shows_what_pooling_hides():
    size = np.arange(1.0, 101)
    pooled, table = coverage_blocks(0 * size + 50, -size, (size * 0, size), 0.9)
    assert "The 90% intervals hold 51.0%" in pooled
    assert table.to_numpy().tolist() == [
        ["predicted spread", "0%", "0%", "55%", "100%", "100%"],
        ["prediction", "100%", "100%", "55%", "0%", "0%"],
    ]


def test_spreads_are_compared_within_a_fold():
    folds = np.arange(100) // 20
    _, table = coverage_blocks(np.ones(100), X[:100], (0.0 * folds, folds + 0.5), 0.9, folds)
    assert list(table.iloc[0, 1:]) == ["80%"] * 5


def test_recall_precision_and_auc():
    y, risk = np.repeat([1, 0], [4, 20]), np.r_[0.9, 0.4, 0.4, 0.0, 0.8, [0.1] * 19]
    _, table = rare_class_blocks(y, (risk > 0.5) * 1, two(risk), ["ok", "sick"])
    assert table.to_numpy().tolist() == [["sick", "4", "0.2500", "0.5000", "0.7250"]]
