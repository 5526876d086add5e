import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxnet as jn
from jaxnet.estimators import EnsembleClassifier, EnsembleRegressor, TableWarning

# The command line's tests use the same, so that all share their compiled programs.
QUICK = {"folds": 4, "steps": 256}


def shop(rows, seed):
    """Only price and town matter, and the noise has a standard deviation of 1."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "price": rng.uniform(-2, 2, rows),
            "town": rng.choice(["Ayr", "Bath", None], rows),
            "age": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
        }
    )
    return x, (3 * x["price"] ** 2 + 4 * (x["town"] == "Ayr") + rng.normal(size=rows)).to_numpy()


X, Y = shop(300, seed=0)
NEW_X, NEW_Y = shop(2000, seed=1)
LINE = np.arange(100.0)


@pytest.fixture(scope="module")
def regressor():
    return EnsembleRegressor(**QUICK).fit(X, Y)


def test_it_learns_from_numbers_gaps_text_and_dates(regressor):
    assert 0.85 < regressor.cv_score_ < regressor.score(NEW_X, NEW_Y) + 0.03
    price, town, *useless = regressor.feature_importances_
    assert price > town > 20 * max(useless)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_fresh_rows(regressor, coverage):
    lower, upper = regressor.predict_interval(NEW_X, coverage)
    assert np.mean((lower <= NEW_Y) & (upper >= NEW_Y)) == pytest.approx(coverage, abs=0.08)


@pytest.mark.slow
def test_an_empty_cell_is_filled_from_its_row_and_widens_the_interval():
    rng = np.random.default_rng(0)
    size, luck, noise, jitter = rng.normal(size=(4, 1300))
    x = pd.DataFrame(
        {"size": size, "twin": size + jitter / 10, "town": np.where(luck > 0, "a", "b")}
    )
    y = 3 * size + 4 * (luck > 0) + noise / 2
    x.loc[np.argsort(y[:300])[:5], "town"] = None  # too few gaps to learn from, and misleading
    model = EnsembleRegressor(**QUICK).fit(x[:300], y[:300])
    for empty, error in (("size", 0.7), ("town", 2.3), (["size", "twin"], 3.3)):
        new = x[300:].copy()
        new[empty] = np.nan
        errors, (lower, upper) = model.predict(new) - y[300:], model.predict_interval(new)
        assert abs(errors.mean()) < error / 5
        assert errors.std() < error
        assert np.mean((lower <= y[300:]) & (y[300:] <= upper)) > 0.85
        assert model.predict(new[7:8]) == pytest.approx(model.predict(new)[7])


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.slow
def test_shuffled_labels_score_at_chance_even_when_rows_repeat(repeats):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(150, 10)).repeat(repeats, 0), rng.integers(0, 2, 150).repeat(repeats)
    assert EnsembleClassifier(**QUICK).fit(x, y).cv_score_ < 0.6


@pytest.mark.parametrize(
    "labels",
    [
        np.array([1, 2]),
        np.array([-1.0, 1.0]),
        np.array([False, True]),
        np.array(["no", "yes"]),
        np.array(["no", "yes"], object),
    ],
    ids=lambda labels: labels.dtype.kind,
)
@pytest.mark.slow
def test_labels_come_back_as_they_went_in_also_after_loading(labels, tmp_path):
    fitted = EnsembleClassifier(**QUICK).fit(LINE[:, None], labels.repeat(50))
    jn.save(tmp_path / "model", fitted)
    for model in (fitted, jn.load(tmp_path / "model")):
        np.testing.assert_array_equal(model.predict([[5], [95]]), labels, strict=True)


@pytest.mark.slow
def test_nullable_labels_and_numbered_columns():
    x = pd.DataFrame({0: LINE, 1: 0.0})
    fitted = EnsembleClassifier(**QUICK).fit(x, pd.Series(LINE > 50, dtype="boolean"))
    np.testing.assert_array_equal(fitted.predict(x.loc[[5, 95]]), [False, True], strict=True)
    assert not hasattr(fitted, "feature_names_in_")


def test_a_loaded_model_is_the_same(regressor, tmp_path):
    jn.save(tmp_path / "model", regressor)
    loaded = jn.load(tmp_path / "model")
    assert (loaded.get_params(), loaded.cv_score_) == (regressor.get_params(), regressor.cv_score_)
    np.testing.assert_array_equal(loaded.predict(X), regressor.predict(X))
    np.testing.assert_array_equal(loaded.predict_interval(X), regressor.predict_interval(X))


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1.0), (0.0, 1e-12)])
@pytest.mark.slow
def test_awkward_scales_fit_like_plain_ones_beside_a_constant(offset, scale):
    awkward = offset + scale * LINE
    x = np.column_stack([awkward, np.full(100, 7.0)])
    predicted = (EnsembleRegressor(**QUICK).fit(x, awkward).predict(x) - offset) / scale
    plain = EnsembleRegressor(**QUICK).fit(LINE[:, None], LINE).predict(LINE[:, None])
    np.testing.assert_allclose(predicted, plain, atol=0.1)
    np.testing.assert_allclose(plain, LINE, atol=3)


@pytest.mark.slow
def test_with_nothing_to_go_on_it_predicts_the_weighted_mean():
    y, weights = np.resize([0.0, 1.0, 50.0], 120), np.resize([1, 3, 0], 120)
    fitted = EnsembleRegressor(**QUICK).fit(np.ones((120, 1)), y, sample_weight=weights)
    assert fitted.predict([[1]]) == pytest.approx([0.75], abs=0.06)
    assert all(weights[rows].all() for fold in fitted.folds_ for rows in fold)


def test_columns_match_by_name(regressor):
    shuffled = X[X.columns[::-1]].assign(extra="x")
    np.testing.assert_array_equal(regressor.predict(shuffled), regressor.predict(X))
    with pytest.raises(ValueError, match="missing: 'town'"):
        regressor.predict(X.drop(columns="town"))


def test_an_unseen_category_gives_a_finite_answer_and_a_warning(regressor):
    with pytest.warns(
        UserWarning, match=r"'town' has a category unseen in training \('Cork', not 'Ayr'"
    ):
        assert np.isfinite(regressor.predict(X.assign(town="Cork"))).all()


@pytest.mark.slow
def test_groups_and_times_reach_the_folds():
    groups = np.arange(300) // 10
    for train, stop, score in EnsembleRegressor(**QUICK).fit(X, Y, groups=groups).folds_:
        assert not set(groups[score]) & {*groups[train], *groups[stop]}
    fitted = EnsembleRegressor(folds=3, steps=256).fit(X, Y, times=X["day"])
    assert all(X["day"][f.stop].max() < X["day"][f.score].min() for f in fitted.folds_[:-1])
    lower, upper = fitted.predict_interval(NEW_X)
    assert 0.85 < np.mean((lower <= NEW_Y) & (upper >= NEW_Y)) < 0.99


@pytest.mark.slow
def test_times_that_are_written_as_text_are_in_the_order_of_their_dates():
    folds = EnsembleRegressor(**QUICK).fit(X, Y, times=X["day"].dt.strftime("%d/%m/%Y")).folds_
    assert all(X["day"][f.stop].max() < X["day"][f.score].min() for f in folds[:-1])


@pytest.mark.parametrize(("signal", "least", "most"), [(0, -0.4, 0.1), (2, 0.6, 0.86)])
@pytest.mark.slow
def test_replicates_score_only_what_holds_for_new_samples(signal, least, most):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(80, 8))
    x = rng.normal(samples.repeat(4, axis=0), 0.03)
    y = rng.normal(rng.normal(signal * samples[:, 0]).repeat(4), 0.1)
    with pytest.warns(TableWarning, match="near copies.*independent_rows=True"):
        assert least < EnsembleRegressor(**QUICK).fit(x, y).cv_score_ < most
    assert EnsembleRegressor(**QUICK).fit(x, y, independent_rows=True).cv_score_ > most


@pytest.mark.slow
def test_a_random_walk_is_scored_forward():
    days = pd.DataFrame({"day": pd.date_range("2022", periods=301)})
    walk = np.random.default_rng(0).normal(size=300).cumsum()
    with pytest.warns(TableWarning, match="depends on the rows just before it by 'day'"):
        fitted = EnsembleRegressor(**QUICK).fit(days[:300], walk)
    assert all(fold.train.max() < fold.score.min() for fold in fitted.folds_[:-1])
    assert [(s.kind, list(s.rows)) for s in fitted.surprises(days)] == [("later", [300])]


@pytest.mark.slow
def test_a_leak_is_warned_of():
    with pytest.warns(TableWarning, match="'cents' gives the target away"):
        EnsembleRegressor(**QUICK).fit(X.assign(cents=100 * Y), Y)


@pytest.mark.parametrize("method", ["predict", "predict_interval"])
def test_a_value_far_outside_the_training_range_is_warned_of(regressor, method):
    with pytest.warns(TableWarning, match="'price' is far outside .* in 1 row") as warned:
        getattr(regressor, method)(X[:2].assign(price=[2.5, 1000]))
    assert warned[0].filename == __file__


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (EnsembleRegressor(folds=2), {}, "folds must be at least 3"),
        (EnsembleRegressor(), {"y": np.where(Y > 9, np.nan, Y)}, "y is missing"),
        (EnsembleRegressor(), {"y": np.where(Y > 15, -999, Y)}, "-999"),
        (EnsembleRegressor(), {"sample_weight": -Y}, "no weight may be negative"),
        (EnsembleRegressor(), {"groups": Y, "times": Y}, "not both"),
        (EnsembleRegressor(), {"X": X.set_axis([*"abca"], axis=1)}, "one column named 'a'"),
        (EnsembleClassifier(), {"y": ["a"] * 300}, "only one class"),
        (EnsembleRegressor(learning_rate=1e9, **QUICK), {}, "diverged"),
    ],
)
@pytest.mark.slow
def test_bad_input(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.filterwarnings("ignore::jaxnet.estimators.TableWarning")
@pytest.mark.parametrize("kind", [EnsembleClassifier, EnsembleRegressor])
@pytest.mark.slow
def test_the_checks_of_scikit_learn(kind):
    reason = "folds and batches are drawn by row, so a weight of 2 isn't exactly a repeated row"
    expected = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(kind(**QUICK), expected_failed_checks=expected, on_skip=None)


@pytest.mark.slow
def test_a_pipeline_is_cross_validated_in_two_processes():
    # In a process of its own, whose workers end with it, and which a deadlock can't outlast.
    script = f"import runpy; runpy.run_path({__file__!r})['cross_validate_a_pipeline']()"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def cross_validate_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), EnsembleClassifier(**QUICK))
    x, y = X[["price"]], X["price"].abs() > 1
    pipeline.fit(x, y)
    assert cross_val_score(pipeline, x, y, cv=2, n_jobs=2).min() > 0.9
