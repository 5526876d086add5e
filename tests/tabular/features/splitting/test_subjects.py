import numpy as np
import pandas as pd
import pytest

RANDOM = np.random.default_rng(0)
CHILD, VISIT = np.indices((40, 6)).reshape(2, -1)
LEVEL, TRAIT, OTHER = RANDOM.normal(size=(3, 40))[:, CHILD]
X, NOISE = RANDOM.normal(size=(2, 240))
Y = VISIT / 2 + LEVEL + NOISE / 3
FAN = LEVEL * (VISIT - 2.5) + NOISE / 2
SHUFFLED, HOUR, DOSE = RANDOM.permutation(240), *RANDOM.integers(0, [[24], [10]], (2, 240))
COW, BY_COW = CHILD % 6, np.argsort(CHILD % 6)
MILK = np.array([1, -2, 2, 0, -1, 1.5])[COW] + NOISE / 3

SUBJECTS = {
    "numbered": ({"n": CHILD, "visit": VISIT}, Y, ["n"]),
    "named": ({"n": [f"c{each}" for each in CHILD], "visit": VISIT}, Y, ["n"]),
    "shuffled": ({"n": 7 * CHILD[SHUFFLED], "visit": VISIT[SHUFFLED]}, Y[SHUFFLED], ["n"]),
    "few": ({"n": CHILD[:48], "visit": VISIT[:48]}, Y[:48], ["n"]),
    "a few long records": ({"n": COW[BY_COW].astype(str), "x": X}, MILK[BY_COW], ["n"]),
    "in turn, numbered": ({"n": COW, "x": X}, MILK, ["n"]),
    "in turn, so called": ({"subject": COW.astype(str), "x": X}, MILK, ["subject"]),
    "three, so called": ({"patient": COW[COW < 3], "x": X[COW < 3]}, MILK[COW < 3], ["patient"]),
    "two rows each": ({"n": CHILD[::3], "x": X[::3]}, (LEVEL + NOISE / 3)[::3], ["n"]),
    "under a strong input": ({"n": CHILD, "x": X}, 4 * X + LEVEL + NOISE / 3, ["n"]),
    "classes": ({"n": CHILD, "visit": VISIT}, Y > 1, ["n"]),
    "by their slopes alone": ({"n": CHILD, "x": X, "visit": VISIT}, FAN, ["n"]),
    "the same, named": ({"n": CHILD.astype(str), "visit": VISIT}, FAN, ["n"]),
    "numbered by size": ({"id": np.unique_inverse(LEVEL)[1], "visit": VISIT}, Y, ["id"]),
    "in litters": (
        {"n": CHILD, "litter": CHILD // 4, "x": X},
        3 * OTHER[CHILD // 4 * 6] + LEVEL + NOISE / 3,
        ["litter", "n"],
    ),
    "numbered in each class": (
        {"n": CHILD % 4, "class": (CHILD // 4 % 2).astype(str), "school": CHILD // 8, "x": X},
        Y,
        ["school", "n, school, class"],
    ),
    "known by their traits": ({"a": TRAIT, "b": OTHER, "visit": VISIT}, Y, ["a, b"]),
    "the same, shuffled": ({"a": TRAIT[SHUFFLED], "b": OTHER[SHUFFLED]}, Y[SHUFFLED], ["a, b"]),
}
NO_SUBJECTS = {
    "a name that says nothing": ({"n": CHILD, "x": X}, X + NOISE),
    "explained by a trait": ({"n": CHILD, "a": TRAIT, "x": X}, TRAIT + X + NOISE),
    "a dose": ({"dose": DOSE, "x": X}, np.log1p(DOSE) + NOISE / 3),
    "a dose that sets a slope": ({"dose": DOSE, "x": X}, (DOSE - 4.5) * X + NOISE),
    "a slope that follows the hour": ({"h": HOUR, "x": X}, np.sin(HOUR / 2) * X + NOISE / 4),
    "one slope for all": ({"n": CHILD, "visit": VISIT}, VISIT + NOISE),
    "sharp peaks": ({"h": HOUR, "x": X}, 3 * np.exp(-((HOUR % 12 - 6) ** 2) / 4) + NOISE / 3),
    "a few kinds": ({"kind": (CHILD % 5).astype(str), "x": X}, LEVEL[CHILD % 5 * 6] + NOISE),
    "three kinds": ({"kind": COW[COW < 3], "x": X[COW < 3]}, MILK[COW < 3]),
    "a few doses": ({"dose": COW, "x": X}, np.log1p(COW) + NOISE / 3),
    "the only input": ({"feed": CHILD.astype(str)}, Y),
}


@pytest.mark.parametrize("name", SUBJECTS)
def test_rows_that_share_an_error_are_of_one_subject(dependence, name):
    x, y, keys = SUBJECTS[name]
    assert [", ".join(each.key) for each in dependence(x, y).subjects] == keys


@pytest.mark.parametrize("name", NO_SUBJECTS)
def test_a_repeated_value_alone_makes_no_subject(dependence, name):
    assert not dependence(*NO_SUBJECTS[name]).findings


def test_rows_with_no_name_are_not_one_subject(dependence):
    (found,) = dependence({"n": np.where(VISIT, CHILD, np.nan), "x": X}, Y).subjects
    assert found.size == 80


def test_subjects_that_are_measured_over_time_are_both(dependence):
    tree, day = np.indices((20, 12)).reshape(2, -1)
    y = 3 * LEVEL[6 * tree] + NOISE.reshape(20, 12).cumsum(axis=1).ravel()
    found = dependence(pd.DataFrame({"tree": tree, "day": day}), y)
    assert (found.subjects[0].key, found.timeline.column) == (("tree",), "day")
