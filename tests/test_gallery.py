"""Quick versions of the gallery's studies give what theory and their papers say."""

import importlib

import numpy as np
import pytest
from gallery import (
    double_descent,
    lottery_tickets,
    physics_informed,
    plasticity,
    superposition,
    trainability,
)

import jaxnet as jn

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def features():
    return superposition.study(seeds=16, epochs=2500)


@pytest.mark.parametrize(
    ("sparsity", "angles"), [(0.0, [90, 270]), (0.8, [90] * 4), (0.97, [72] * 5)]
)
def test_sparser_features_share_two_dimensions(features, sparsity, angles):
    assert features.environment["backend"] == "kernel"
    weights = np.asarray(features.net(superposition.usual_run(features, sparsity))["w"])
    is_kept = np.linalg.norm(weights, axis=1) > 0.5
    assert is_kept.tolist() == [place < len(angles) for place in range(5)]
    directions = np.sort(np.degrees(np.arctan2(*weights[is_kept].T)))
    gaps = np.diff(directions, append=directions[0] + 360)
    assert sorted(gaps) == pytest.approx(angles, abs=10)


def test_lottery_tickets_beat_new_units():
    wide, tickets, new = (r.runs["solved"].mean() for r in lottery_tickets.study(400).values())
    assert wide > 0.98
    assert tickets > 0.55
    assert new == pytest.approx(0.22, abs=0.07)


def test_the_test_loss_of_least_squares_follows_its_formula_and_peaks():
    result = double_descent.study([10, 20, 40], seeds=300)
    few, square, many = result.runs.groupby("data")["test_loss"].mean()
    assert few == pytest.approx(0.5 + 0.1 * (1 + 10 / 9), rel=0.07)
    assert many == pytest.approx(0.1 * (1 + 20 / 19), rel=0.07)
    assert [few, many] == pytest.approx([*map(double_descent.expected_loss, (10, 40))], rel=0.07)
    assert square > 3 * few


def test_the_edge_of_trainability_is_ragged(builds):
    blew_up = trainability.study(48).runs["stopped_at"].notna().to_numpy().reshape(48, 48)
    assert len(builds) == 3
    assert not blew_up[0].any()
    assert blew_up[-1].all()
    # A smooth edge would be crossed once in each column.
    assert np.diff(blew_up, axis=0).sum() > 1.3 * 48


def test_relu_units_die_and_their_error_rises_while_a_linear_learners_stays_level():
    result = plasticity.study(seeds=32, changes=150)
    relu, linear = (result.where(activation=name) for name in ("relu", "linear"))
    errors = result.curves["error"]
    early, late = errors[:, 1:4].mean(axis=1), errors[:, -3:].mean(axis=1)
    assert late[relu].mean() > 1.25 * early[relu].mean()
    assert late[linear].mean() == pytest.approx(early[linear].mean(), rel=0.2)
    assert early[relu].mean() < early[linear].mean()
    assert result.runs["dead"][relu].mean() > result.curves["dead"][relu, 1].mean() + 0.2


def test_lbfgs_after_adam_ends_nearer_the_solution_than_adam_alone():
    results = physics_informed.study(seeds=8, steps=1000)
    assert (results["L-BFGS"].runs["error"] < results["more Adam"].runs["error"] / 3).all()
    assert results["L-BFGS"].runs["error"].median() < 0.01


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_librarys_ppo_learns_on_kernels_and_sooner_at_the_higher_rate():
    ppo = importlib.import_module("gallery.ppo")
    result = ppo.study(seeds=12, evaluations=[1])
    assert result.environment["backend"] == "kernel"
    before, after = result.curves["rewards"].mean(axis=0)
    assert after > 3 * before
    slow, quick = ({"learning_rate": rate} for rate in ppo.RATES)
    assert jn.compare(result, quick, slow).low > 0
