import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

from jaxnet.tabular.features.splitting.dependence import find_dependence
from jaxnet.tabular.features.splitting.mixed_model import _fit, same
from jaxnet.tabular.features.splitting.splits import split_rows

ROWS = 300
COUNT = np.arange(ROWS) * 1.0


def test_the_variances_are_those_of_the_analysis_of_variance():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    y = pd.Series(2 * random.normal(size=60)[groups] + random.normal(size=ROWS))
    within = y.groupby(groups).var().mean()
    between = y.groupby(groups).mean().var() - within / 5
    fit = _fit(y.to_numpy()[:, None], [np.eye(ROWS), same(groups)])
    assert fit.variances == pytest.approx([within, between], rel=0.02)
    assert fit.error == pytest.approx(within * 5 / 4, rel=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_a_count_with_a_steady_effect_names_no_subjects(dependence, seed):
    random = np.random.default_rng(seed)
    count, (x, noise) = random.poisson(8, ROWS), random.normal(size=(2, ROWS))
    assert not dependence({"count": count, "x": x}, count / 5 + x + noise).findings


@pytest.mark.parametrize("scale", [1e-200, 1, 1e140])
@pytest.mark.parametrize("y", [COUNT, COUNT**2, 0 * COUNT], ids=["line", "parabola", "constant"])
def test_an_exact_curve_is_no_dependence_at_any_scale(dependence, y, scale):
    assert not dependence({"x": scale * COUNT, "z": np.sqrt(COUNT)}, y).findings


def test_a_single_given_time_is_refused_in_plain_words(posed):
    sample = COUNT.astype(int) // 5
    traits = np.random.default_rng(0).normal(size=(60, 3))[sample]
    examples, schema = posed(traits[:, :2], traits[:, 2] + COUNT % 5 / 10)
    found = find_dependence(examples, schema, times=np.zeros(ROWS))
    with pytest.raises(ValueError, match="at least 4 distinct times"):
        split_rows(examples, schema, found, 10, 0, 3)


def test_the_threads_of_blas_are_given_back(dependence):
    before = threadpool_info()
    assert dependence({"day": COUNT}, COUNT + np.sin(COUNT)).timeline
    assert threadpool_info()[: len(before)] == before
