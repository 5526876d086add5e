"""The intervals agree with SciPy's where it has them, and keep their promises by simulation."""

import check_intervals as simulation
import numpy as np
import pytest
from scipy import stats

from jaxnet.stats.intervals import (
    STATISTIC_TAIL,
    Design,
    interval_of,
    is_heavy_tailed,
    mean_interval,
    wilson,
    wins_interval,
)

PAIRED, UNPAIRED = Design(paired=True), Design()
RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, 1, 2000))


def test_with_many_normal_scores_the_means_interval_is_students_or_welchs():
    shorter = np.where(np.arange(2000) < 500, 3 * B, np.nan)
    tests = stats.ttest_rel(A[0], B[0]), stats.ttest_ind(A[0], 3 * B[0, :500], equal_var=False)
    ours = mean_interval(A, B, PAIRED), mean_interval(A, shorter, UNPAIRED)
    for interval, test in zip(ours, tests, strict=True):
        usual = test.confidence_interval(1 - 2 * STATISTIC_TAIL)
        assert interval[1:] == pytest.approx(usual, abs=0.002)


@pytest.mark.parametrize("runs", [5, 6, 7, 30])
def test_the_estimates_are_scipys_with_ties_too(runs):
    a, b = np.random.default_rng(runs).integers(9, size=(2, 3, runs)).astype(float)
    assert interval_of("iqm", a, None, UNPAIRED).estimate == pytest.approx(
        stats.trim_mean(a, 0.25, None)
    )
    assert interval_of("median", a, None, UNPAIRED).estimate == pytest.approx(np.median(a))
    b[:, 4:] = np.nan
    expected = stats.mannwhitneyu(a, b[:, :4], axis=1).statistic.mean() / (4 * runs)
    assert wins_interval(a, b, UNPAIRED).estimate == pytest.approx(expected)


def test_rates_that_are_all_alike_keep_a_width():
    _, low, high = mean_interval(np.ones((1, 50)), np.ones((1, 50)), PAIRED, span=1)
    assert -low == high == pytest.approx(0.082, abs=0.001)


def test_tasks_that_share_their_seeds_add_no_confidence():
    alike = np.repeat(A[:, :20], 10, axis=0), np.repeat(B[:, :20], 10, axis=0)
    for interval in (mean_interval, wins_interval):
        once = interval(A[:, :20], B[:, :20], PAIRED)
        assert interval(*alike, Design(paired=True, crossed=True)) == pytest.approx(np.array(once))
        assert np.ptp(interval(*alike, PAIRED)) < np.ptp(once) / 2


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("kind", simulation.KINDS)
def test_intervals_cover_and_equal_settings_are_rarely_told_apart(kind, paired):
    for seeds, tasks in (5, 1), (30, 1), (100, 1), (3, 8):
        found = simulation.simulate(simulation.KINDS[kind], seeds, paired, 2000, tasks=tasks)
        covered, wins_covered, alarms = found
        assert wins_covered >= 0.93
        assert alarms <= 0.05
        if seeds >= {"heavy tail": 30, "a rare hump": 30, "very heavy tail": 1000}.get(kind, 0):
            assert covered >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize("statistic", ["iqm", "median"])
@pytest.mark.parametrize("kind", ["normal", "two humps", "very heavy tail"])
def test_so_do_those_of_trimmed_means(kind, statistic):
    covered, _, alarms = simulation.simulate(simulation.KINDS[kind], 20, True, 600, statistic)
    assert covered >= 0.93
    assert alarms <= 0.05


@pytest.mark.parametrize("paired", [False, True])
def test_the_power_is_within_ten_points_of_the_t_tests(paired):
    ours, theirs = simulation.power(30, paired, 4000)
    assert theirs - 0.1 < ours < theirs


def test_a_heavy_tail_is_told_from_a_normal_one():
    assert is_heavy_tailed(np.exp(2 * A))
    assert not is_heavy_tailed(A)


@pytest.mark.parametrize(("heads", "trials"), [(13, 15), (74, 75), (2, 40)])
def test_a_rates_interval_is_little_wider_than_wilsons(heads, trials):
    _, low, high = mean_interval(1.0 * (np.arange(trials) < heads)[None], None, Design(), span=1)
    assert min(high, 1) - max(low, 0) < 1.4 * np.ptp(wilson(heads / trials, trials))
