import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, make_blobs


def rng():
    return np.random.default_rng(0)


def measured(samples=80, times=4, columns=8, noise=0.03, signal=0.0):
    """Each sample has a target of its own, which the inputs explain only by `signal`."""
    random = rng()
    sample = random.permutation(np.repeat(np.arange(samples), np.resize(times, samples)))
    true = random.normal(size=(samples, columns))
    y = (random.normal(size=samples) + signal * true[:, 0])[sample]
    x = pd.DataFrame(random.normal(true[sample], noise))
    return x, random.normal(y, 0.1), sample


def groups_of(found):
    """Sets that some columns tell apart exactly are subjects."""
    return found.subjects[0].groups if found.subjects else found.groups


def share_kept_together(found, sample):
    groups = groups_of(found)
    mates = (sample[:, None] == sample) & ~np.eye(len(sample), dtype=bool)
    return (groups[:, None] == groups)[mates].mean()


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"times": 2},
        {"samples": 12, "times": 8},
        {"samples": 25, "times": 20},
        {"samples": 12, "times": 20},
        {"samples": 6, "times": 30},
        {"samples": 60, "times": 100, "noise": 0.1},
        {"times": [1, 2, 3, 5, 8]},
        {"times": [1, 1, 1, 2]},
        {"noise": 0.0},
        {"noise": 0.25},
        {"columns": 2},
        {"columns": 100, "noise": 0.6},
        {"signal": 3.0},
    ],
    ids=str,
)
def test_replicates_share_a_unit(dependence, design):
    x, y, sample = measured(**design)
    found = dependence(x, y)
    assert share_kept_together(found, sample) > 0.95
    assert len(set(groups_of(found))) > 0.6 * len(set(sample))
    assert ("near copies" in found.findings[0]) == (design != {"noise": 0.0})


X, Y, SAMPLE = measured()


@pytest.mark.parametrize(
    "x",
    [
        X.assign(replicate=X.groupby(SAMPLE).cumcount(), by=rng().choice([*"abc"], 320)),
        X.assign(site=rng().choice([*"abcdefg"], 80)[SAMPLE]),
        X.assign(run=rng().permutation(320), humidity=rng().uniform(size=320)),
        X.mask(rng().random(X.shape) < 0.05),
        np.exp(2 * X),
        rng().choice(["AA", "AB", "BB"], (80, 15))[SAMPLE],
    ],
    ids=["numbered", "a category", "columns that differ", "gaps", "skewed", "only categories"],
)
def test_other_columns_do_not_hide_them(dependence, x):
    assert share_kept_together(dependence(x, Y), SAMPLE) > 0.93


@pytest.mark.parametrize(("readings", "bias"), [(1, 0.0), (1, 0.2), (8, 0.0)])
def test_they_need_not_agree_in_most_columns(dependence, readings, bias):
    x, y, sample = measured(columns=3, noise=0.0)
    operator = rng().integers(3, size=320)
    room = pd.DataFrame(np.random.default_rng(1).normal(size=(320, readings))).add_prefix("room")
    x = x.assign(rep=x.groupby(sample).cumcount(), operator=operator.astype(str)).join(room)
    assert share_kept_together(dependence(x, y + bias * operator), sample) > 0.95


def test_so_do_those_of_classes(dependence):
    assert share_kept_together(dependence(X, SAMPLE % 2), SAMPLE) == 1


def test_a_column_of_names_shows_replicates_too_noisy_to_stand_apart(dependence):
    x, y, sample = measured(noise=0.5)
    found = dependence(x.assign(tube=[f"T{number}" for number in sample]), y)
    assert list(groups_of(found)) == list(pd.factorize(sample)[0])
    assert [each.key for each in found.subjects] == [("tube",)]


def test_replicates_measured_in_turn_are_no_time_series(dependence):
    order = np.argsort(SAMPLE)
    found = dependence(X.iloc[order].assign(at=pd.date_range("2024", periods=320)), Y[order])
    assert found.timeline is None
    assert len(set(found.groups)) == 80


def grid(*levels, times=1):
    x = np.indices(levels).reshape(len(levels), -1).T.repeat(times, axis=0) * 1.0
    return x, rng().normal(np.sin(x / 3).prod(axis=1) + x[:, 0] / 5, 0.1)


def blobs(count, classes):
    x, blob = make_blobs(400, 6, centers=count, cluster_std=0.3, random_state=0)
    return x, blob % classes


DENSE = rng().normal(size=(1000, 2))
AGE, TOWN = rng().integers(20, 80, 400), rng().integers(0, 30, 400)
OWN, OF_TOWN = np.random.default_rng(1).normal(size=(2, 400, 6))
LOOKALIKES = {
    "regimes": (OF_TOWN[TOWN % 8, :3] + OWN[:, :3] / 30, OF_TOWN[TOWN % 8, 3] + OWN[:, 0]),
    "dense": (DENSE, np.sin(2 * DENSE).sum(axis=1)),
    "rounded": (DENSE.round(1), rng().normal(np.sin(2 * DENSE).sum(axis=1), 0.01)),
    "on a curve": (np.c_[DENSE[:, 0], np.sin(DENSE[:, 0])], np.cos(3 * DENSE[:, 0])),
    "age and year of birth": (np.c_[AGE, 2020 - AGE], rng().normal(AGE)),
    "a grid": grid(15, 30),
    "a grid, repeated": grid(5, 5, 4, times=3),
    "bits": grid(*[2] * 8),
    "a few clusters": blobs(8, 2),
    "a cluster for each class": blobs(40, 40),
    "iris": load_iris(return_X_y=True),
    "breast cancer": load_breast_cancer(return_X_y=True),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_rows_that_are_merely_close_are_left_alone(dependence, name):
    assert not dependence(*LOOKALIKES[name]).findings
