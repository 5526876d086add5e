import io
import sys

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.linear_model import LassoCV

from jaxnet.storage import archive
from jaxnet.system import progress as progress_module
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.estimators import from_archive

pytestmark = pytest.mark.slow

QUICK = Settings(folds=4, steps=256)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Y = np.exp(X[:, 0] + RNG.normal(size=300) / 3)


def test_changing_the_scored_rows_of_a_fold_leaves_its_member_as_it_was(fitted):
    before = fitted(X, Y, QUICK, independent_rows=True)
    x, y, scored = X.copy(), Y.copy(), before.held_out.cv.splits[0].score
    x[scored, 0] += 50
    y[scored] *= -10
    after, cells = fitted(x, y, QUICK, independent_rows=True), before.cells(X)
    np.testing.assert_array_equal(
        before.model.ensembles[0].members[0](cells), after.model.ensembles[0].members[0](cells)
    )
    assert not np.allclose(
        before.model.ensembles[0].members[1](cells), after.model.ensembles[0].members[1](cells)
    )


@pytest.mark.parametrize("options", [{}, {"times": X[:, 2]}], ids=["shuffled", "in time order"])
def test_a_saved_model_answers_the_same(fitted, tmp_path, options):
    result, new = fitted(X, Y, QUICK, **options), np.where(X > 1.5, np.nan, 2 * X)
    archive.write(tmp_path / "model", result.model.to_archive())
    expected = result.estimate(new)
    result.model = from_archive(archive.read(tmp_path / "model")).model_
    np.testing.assert_array_equal(result.estimate(new), expected)


@pytest.mark.parametrize(
    ("progress", "is_terminal"), [(True, True), (True, False), (False, True)], ids=str
)
def test_one_bar_is_shown_if_asked_for_on_a_terminal(fitted, monkeypatch, progress, is_terminal):
    stream, tqdm = io.StringIO(), progress_module.tqdm
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    at_once = {"delay": 0, "mininterval": 0, "miniters": 1}
    monkeypatch.setattr(progress_module, "tqdm", lambda **options: tqdm(**options | at_once))
    fitted(X, Y, QUICK, progress=progress)
    shown = [int(part[:3]) for part in stream.getvalue().split("Fitting ")[1:]]
    assert shown == sorted(shown)
    assert (len(shown) > 10) == bool(stream.getvalue()) == (progress and is_terminal)


def test_without_hidden_layers_it_is_a_sum_of_curves(fitted):
    y = abs(X[:, 0]) + X[:, 1]
    assert fitted(X, y, Settings(hidden=(), folds=4)).model.cv_score > 0.97


def test_an_exact_line_is_matched(fitted):
    result = fitted(X, X @ [3, -2, 0] + 7, QUICK)
    assert result.error(10 * X, 10 * X @ [3, -2, 0] + 7) < 1e-4


@pytest.mark.parametrize("y", [Y, np.log(Y)], ids=["multiplicative", "additive"])
def test_one_wild_cell_does_not_carry_an_answer_away(fitted, y):
    result = fitted(np.concatenate([[[1e9, 0, 0]], X[1:]]), y, QUICK)
    for answers in (result.held_out.outputs, result.held_out.linear, result.estimate(1e6 * X)[0]):
        assert abs(answers).max() <= abs(y).max() + np.ptp(y) + 1e-9


def test_thresholds_are_learnt_nearly_down_to_the_noise(fitted):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(3000, 8))
    y = 3 * (x[:, 0] > 0.3) + 2 * (x[:, 1] > 0.6) * (x[:, 2] < 0.5) + rng.normal(0, 0.3, 3000)
    assert fitted(x[:1000], y[:1000]).error(x[1000:], y[1000:]) < 0.42


def test_a_few_columns_are_found_among_many(fitted):
    x, y = make_friedman1(1400, n_features=30, noise=1, random_state=0)
    assert fitted(x[:400], y[:400]).error(x[400:], y[400:]) ** 2 < 0.12 * y.var()


def test_a_wide_table_is_fitted_about_as_well_as_by_the_lasso(fitted):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 500))
    y = x[:, :5] @ [3, -2, 2, 1.5, 1] + rng.normal(size=600)
    lasso = LassoCV(alphas=20, eps=0.01).fit(x[:100], y[:100]).predict(x[100:])
    error = fitted(x[:100], y[:100], Settings(steps=256)).error(x[100:], y[100:])
    assert error < 1.1 * np.sqrt(np.mean((lasso - y[100:]) ** 2))


def test_on_few_rows_of_classes_it_is_not_behind_its_own_linear_model(fitted):
    losses = []
    for seed in range(3):
        x, y = make_blobs(120, 4, centers=3, cluster_std=2.5, random_state=seed)
        held_out = fitted(x, y).held_out
        losses.append([*map(held_out.cv.test.loss, (held_out.outputs, held_out.linear))])
    network, linear = np.sum(losses, axis=0)
    assert network < 1.1 * linear


def test_parity_is_learnt(fitted):
    bits = np.random.default_rng(0).integers(0, 2, (700, 10))
    assert fitted(bits, bits[:, :5].sum(axis=1) % 2).model.cv_score > 0.95
