import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

import jaxnet as jn
from jaxnet.estimators import EnsembleRegressor, TableWarning
from jaxnet.tabular.ensemble.settings import Settings

QUICK = Settings(folds=4, steps=512)


def growth(children, names=np.positive, drift=0.0):
    """A child's level has a spread of 3, and the noise one of 0.3."""
    rng, (child, month) = np.random.default_rng(0), np.indices((children, 10)).reshape(2, -1)
    walks = drift * rng.normal(size=(children, 10)).cumsum(axis=1).ravel()
    y = month + rng.normal(0, 3, children)[child] + walks + rng.normal(0, 0.3, len(child))
    return pd.DataFrame({"child": names(child), "month": month}), y


@pytest.mark.slow
@pytest.mark.parametrize("names", [np.positive, lambda n: n.astype(str)], ids=["numbers", "text"])
@pytest.mark.parametrize("drift", [0, 0.3], ids=["steady", "drifting"])
def test_new_and_known_subjects_each_get_the_interval_that_fits(fitted, names, drift):
    x, y = growth(300, names, drift)
    new, known = x.index >= 400, (x.index < 400) & (x.index % 7 == 3) & (x["month"] < 9)
    result = fitted(x[~new & ~known], y[~new & ~known], QUICK)
    assert result.model.cv_score < 0.6 < 0.9 < result.fit.held_out[-1].score
    _, lower, upper = result.estimate(x)
    covered, widths = (lower <= y) & (y <= upper), upper - lower
    assert min(covered[new].mean(), covered[known].mean()) > 0.82
    assert widths[known].mean() < widths[new].mean() / 2.5 < 6


@pytest.mark.slow
def test_a_subject_is_new_if_unnamed_and_stays_known_in_a_saved_model(tmp_path):
    x, y = growth(30)
    x = x.rename(columns={"month": "age"})
    with pytest.warns(TableWarning, match="for a new 'child' and .* for a known 'child'"):
        model = EnsembleRegressor(folds=4, steps=512).fit(x, y)
    assert list(model.cv_scores_) == ["a new 'child'", "a known 'child'"]
    jn.save(tmp_path / "model", model)
    loaded, rows = jn.load(tmp_path / "model"), pd.DataFrame({"child": [3, 900, None], "age": 4})
    assert [(s.kind, list(s.rows)) for s in loaded.surprises(rows)] == [("unseen", [1, 2])]
    with pytest.warns(TableWarning, match="the answer is for a new one"):
        answers = [each.predict(r) for each in (model, loaded) for r in (rows, rows[["age"]])]
    np.testing.assert_array_equal(answers[:2], answers[2:])
    assert answers[0][0] == pytest.approx(y[34], abs=1)
    np.testing.assert_allclose(answers[0][1:], answers[1][0])


@pytest.mark.slow
def test_a_new_category_gets_an_interval_as_wide_as_the_known_ones_differ(fitted):
    rng, levels = np.random.default_rng(0), np.linspace(-6, 6, 7)
    x, kind, noise = rng.normal(size=700), rng.integers(7, size=700), rng.normal(0, 0.3, 700)
    frame = pd.DataFrame({"kind": kind.astype(str), "x": x})
    result = fitted(frame, levels[kind] + x + noise, QUICK)
    _, lower, upper = result.estimate(frame)
    assert np.median(upper - lower) < 1.5
    assert result.covers(frame.assign(kind="new"), rng.uniform(-6, 6, 700) + x).mean() > 0.85


@pytest.mark.slow
def test_one_that_is_like_the_many_rare_ones_keeps_their_answer(fitted):
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    is_rare = np.random.default_rng(1).random(300) < 0.3
    frame = pd.DataFrame({"make": np.where(is_rare, np.arange(300).astype(str), "usual"), "x": x})
    result = fitted(frame, 5 * is_rare + x + noise / 3, QUICK)
    assert result.error(frame.assign(make="new"), 5 + x) < 0.3


FORMAT_2 = {
    "shuffled_regressor": [
        [5.36333631, 19.90874139, 71.81888095, 9.36667075],
        [4.37315862, 6.3153625, 39.99968606, 7.44888702],
        [6.70264618, 62.24186269, 107.26483273, 11.87559091],
    ],
    "forward_regressor": [
        [5.36333631, 22.37327342, 104.0550144, 9.36667075],
        [4.37315862, 9.37622236, 32.24945022, 7.44888702],
        [6.70264618, 53.38483617, 335.66105047, 11.87559091],
    ],
    "forward_classifier": [
        [0.16170886, 0.75805165, 0.95284227, 0.49861469],
        [0.83829114, 0.24194835, 0.04715773, 0.50138531],
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMAT_2)
def test_models_of_format_2_predict_what_they_did_also_once_saved_again(tmp_path, name):
    """The answers are those of jaxnet 0.3.0, which saved the files."""
    new = pd.DataFrame(
        {
            "size": [3, np.nan, 11, 5],
            "town": ["Ayr", "Bath", None, "Hull"],
            "day": [10.5, 59, 90, 20],
        }
    )
    opened = jn.load(ROOT / "tests" / "format_2" / f"{name}.jaxnet")
    jn.save(tmp_path / "again", opened)
    for model in (opened, jn.load(tmp_path / "again")):
        with warnings.catch_warnings(action="ignore", category=TableWarning):
            if name.endswith("classifier"):
                answers = model.predict_proba(new).T
            else:
                answers = [model.predict(new), *model.predict_interval(new)]
        np.testing.assert_allclose(answers, FORMAT_2[name], rtol=1e-6)
