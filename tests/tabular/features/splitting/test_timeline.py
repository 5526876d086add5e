import numpy as np
import pandas as pd
import pytest

ROWS = 400
RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2, ROWS))
WALK, *WALKS = RANDOM.normal(size=(5, ROWS)).cumsum(axis=1)
SCATTER = np.random.default_rng(1).normal(size=(ROWS, 4))
SHUFFLED = RANDOM.permutation(ROWS)
COUNT, DAYS = np.arange(ROWS) * 1.0, pd.date_range("2022", periods=ROWS)
AGES = RANDOM.uniform(0, 20_000, ROWS)
BIRTHS = pd.Timestamp("1950") + pd.to_timedelta(AGES, "D")
LINE, BY_X = np.linspace(0, 20, ROWS), np.argsort(X + NOISE / 5)
HOURS, MODEL_YEAR = np.sort(AGES) / 400, np.sort(1990 + AGES // 600)
YEAR, MONTH = 1990 + COUNT // 12, COUNT % 12 + 1

IN_TIME = {
    "a walk": ({"when": DAYS}, WALK),
    "a shuffled walk": ({"when": DAYS[SHUFFLED]}, WALK[SHUFFLED]),
    "at odd times": ({"when": BIRTHS.sort_values()[SHUFFLED]}, WALK[SHUFFLED]),
    "a date is missing": ({"when": DAYS.where(COUNT != 7)}, WALK),
    "a noisy walk at odd times": ({"when": BIRTHS.sort_values()}, WALK + 2 * NOISE),
    "seasons at odd times": ({"when": BIRTHS.sort_values()}, np.sin(HOURS) + NOISE / 3),
    "a trend": ({"when": DAYS}, COUNT / 50 + NOISE),
    "under a stronger input": ({"when": DAYS, "x": X}, WALK + 50 * X),
    "on a numbered axis": ({"when": COUNT, "x": X}, WALK + 10 * X),
    "a trend over numbered days": ({"Day No": COUNT}, COUNT / 50 + NOISE),
    "a log with yesterday's value": ({"when": DAYS, "before": np.r_[0, WALK[:-1]]}, WALK),
    "a short log with a trend": ({"when": DAYS[:120]}, (COUNT / 50 + NOISE)[:120]),
    "spells of a class": ({"when": DAYS}, np.median(WALK) < WALK),
    "many rows a day": ({"when": DAYS[:50].repeat(8)}, 3 * WALK[:50].repeat(8) + NOISE),
}
NOT_IN_TIME = {
    "a date that says nothing": ({"when": DAYS, "x": X}, X + NOISE),
    "no dates at all": ({"when": DAYS.where(COUNT < 0), "x": X}, WALK),
    "dates of birth": ({"born": BIRTHS}, np.sin(AGES / 5000) + NOISE / 10),
    "sorted by the target": ({"born": BIRTHS, "x": X[BY_X]}, (X + NOISE / 5)[BY_X]),
    "sorted by class": ({"born": BIRTHS, "x": X[BY_X]}, (X + NOISE / 5)[BY_X] > 0),
    "a curve": ({"x": LINE}, np.sin(LINE)),
    "a noisy curve": ({"x": LINE}, np.sin(LINE) + NOISE / 10),
    "a curve at sorted places": ({"x": np.sort(AGES)}, np.sin(np.sort(AGES) / 2000)),
    "steps": ({"x": LINE}, LINE // 3 % 3 + NOISE / 20),
    "like beside like": (X.reshape(-1, 4).repeat(4, axis=0) + SCATTER, WALK),
    "sorted dates of birth": ({"born": BIRTHS.sort_values(), "x": X}, HOURS / 5 + X + NOISE),
    "many model years": ({"year": MODEL_YEAR, "x": X}, np.exp(MODEL_YEAR / 12 - 165 + NOISE / 9)),
    "curing": ({"cure_time": HOURS, "x": X}, X + NOISE - 40 * np.exp(-HOURS / 15)),
    "a reaction": ({"time": LINE}, 80 * np.exp(-(((LINE - 8) / 3) ** 2)) + NOISE),
    "a curve for each kind": ({"time": HOURS, "kind": X > 0}, np.sign(X) * HOURS + NOISE),
    "harvests": ({"day": COUNT // 10, "x": X}, 50 * np.tanh(COUNT // 10 / 6 - 3) + X + NOISE),
    "a grid": ({"u": YEAR - 1990, "v": MONTH}, np.sin(YEAR / 3) + np.sin(MONTH / 4) + NOISE / 20),
    "patients": ({"patient": COUNT // 10, "x": X}, np.sin(COUNT * np.pi / 5 + 0.3) + NOISE / 9),
    "a few model years": ({"year": COUNT // 40, "x": X}, COUNT // 40 + X + NOISE),
}


@pytest.mark.parametrize("name", IN_TIME)
def test_dependence_on_the_past_is_found(dependence, name):
    x, y = IN_TIME[name]
    found = dependence(x, y)
    assert (found.timeline.column, found.timeline.keys) == (next(iter(x)), ())
    assert len(found.findings) == 1


@pytest.mark.parametrize("name", NOT_IN_TIME)
def test_an_order_alone_is_no_dependence(dependence, name):
    assert dependence(*NOT_IN_TIME[name]).timeline is None


@pytest.mark.parametrize(
    ("year", "month", "order"),
    [
        ("year", "month", np.arange(ROWS)),
        ("Sale Year", "Sale Month", SHUFFLED),
        ("Jahr", "Monat", np.arange(ROWS)),
        ("Jahr", "Monat", np.arange(ROWS)[::-1]),
    ],
    ids=["named", "named and shuffled", "unnamed", "unnamed and backwards"],
)
@pytest.mark.parametrize("y", [WALK, WALK + NOISE + np.sin(MONTH / 2)], ids=["plain", "noisy"])
def test_years_and_months_make_one_time(dependence, year, month, order, y):
    x = pd.DataFrame({month: MONTH, year: YEAR, "x": X})
    timeline = dependence(x.iloc[order], y[order]).timeline
    assert (timeline.column, timeline.keys) == (year, ())
    assert list(order[np.argsort(timeline.times)]) == list(range(ROWS))


def test_walks_with_no_column_of_times_follow_the_order_of_the_rows(dependence):
    timeline = dependence(np.transpose(WALKS), WALK).timeline
    assert (timeline.column, list(timeline.times)) == (None, list(COUNT))


@pytest.mark.parametrize(("series", "times", "apart"), [(4, 100, 10), (50, 8, 10), (4, 100, 1000)])
@pytest.mark.parametrize("order", [np.arange(ROWS), SHUFFLED], ids=["sorted", "shuffled"])
def test_the_series_of_a_panel_are_told_apart(dependence, series, times, apart, order):
    shop, year = np.divmod(np.arange(ROWS), times)
    y = apart * X[:series, None] + NOISE.reshape(series, times).cumsum(axis=1)
    x = pd.DataFrame({"x": X, "size": shop % 2, "shop": shop.astype(str), "year": 1900 + year})
    timeline = dependence(x.iloc[order], y.ravel()[order]).timeline
    assert (timeline.column, timeline.keys) == ("year", ("shop",))
