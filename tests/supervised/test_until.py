import numpy as np
import pytest
from helpers import XOR, assert_close
from own import LINE, TAUGHT

import jaxnet as jn
from jaxnet.engine import tile

RECIPE = jn.Recipe(hidden=2, epochs=200)
RECORD = {"size": lambda net: abs(net.layers[0].weights).sum(), "bias": lambda n: n.layers[0].bias}
OPTIONS = {"record": RECORD, "record_at": range(0, 200, 5)}


@pytest.fixture(scope="module")
def whole():
    return jn.sweep(RECIPE, XOR, 40, **OPTIONS)


def test_a_run_is_reported_at_the_first_recorded_epoch_where_it_holds(whole, backend):
    def until(scores):
        return (scores["loss"] < 0.2) & (scores["size"] > 1)

    result = jn.sweep(RECIPE, XOR, 40, until=until, backend=backend, **OPTIONS)
    runs, holds = result.runs, until(whole.curves)
    stopped, first = holds.any(axis=1), holds.argmax(axis=1)
    assert 5 < stopped.sum() < 35
    np.testing.assert_equal(runs["stopped_at"].to_numpy(), np.where(stopped, 5 * first, np.nan))
    for name in ("loss", "size"):
        expected = np.where(stopped, whole.curves[name][np.arange(40), first], whole.runs[name])
        assert_close(runs[name].to_numpy(), expected, 2e-3)
    after = result.epochs > runs["stopped_at"].to_numpy()[:, None]
    assert (np.isnan(result.curves["bias"]).all(axis=2) == after).all()

    row = int(stopped.argmax())
    run = result.replay(row)
    assert len(run.losses) == runs["stopped_at"][row]
    assert_close(run.net, result.net(row), 2e-3)


def test_until_solved_stops_when_a_run_first_is():
    runs = jn.sweep(RECIPE, XOR, 40, until="solved").runs
    assert runs["solved"].any()
    assert runs["stopped_at"].equals(runs["solved_at"])


@pytest.mark.slow
def test_a_run_that_would_have_diverged_later_did_not(backend):
    recipe = jn.Recipe(model=LINE, loss="mse", optimizer="sgd", learning_rate=5, epochs=400)
    grid = {"schedule": [lambda progress: 0.02 + (progress > 0.5)]}
    recipe, until = recipe.replace(knobs={"goal": 0.0}), lambda s, *, goal: s["loss"] < goal
    result = jn.sweep(recipe, TAUGHT, 4, grid | {"goal": [0, 0.1]}, until=until, backend=backend)
    assert list(result.summary()["diverged"]) == [4, 0]


def test_finished_tiles_stop(backend, monkeypatch):
    calls, steps = [], tile.Tile._next_stops
    monkeypatch.setattr(tile.Tile, "_next_stops", lambda *a: calls.append(steps(*a)) or calls[-1])
    recipe, epochs = jn.Recipe(epochs=10**9), [0, 300, 10**9]
    result = jn.sweep(recipe, XOR, 4, until="solved", record_at=epochs, backend=backend)
    assert list(result.runs["stopped_at"]) == [300] * 4
    assert max(step for stops in calls for step, _ in stops) < 10**8


@pytest.mark.slow
def test_the_best_is_kept_among_the_epochs_up_to_the_stop():
    recipe = jn.Recipe(model=LINE, loss="mse", optimizer="sgd", epochs=50, knobs={"noise": 2.0})
    result = jn.sweep(
        recipe, TAUGHT, 16, test=TAUGHT, keep_best=True, until=lambda s: s["loss"] < 3.5
    )
    assert 0 < result.runs["stopped_at"].count() < 16
    best = result.epochs[np.nanargmin(result.curves["test_loss"], 1)]
    assert result.runs["best_epoch"].tolist() == best.tolist()


def both(scores):
    return scores["loss"] < 1 and scores["loss"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until": "done"}, "until is 'solved' or a function"),
        ({"until": "solved"}, "solved needs class targets or a tolerance"),
        ({"until": both}, "until function 'both' can't be traced"),
        ({"until": lambda scores: scores["loss"]}, "must give one bool"),
        ({"until": lambda scores: scores["test_loss"] < 1}, "no score 'test_loss', only loss"),
        ({"until": "solved", "record_at": []}, "until chooses among recorded epochs"),
    ],
)
def test_a_mistake_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jn.sweep(jn.Recipe(loss="mse"), jn.datasets.sine(), **options)


def test_a_scalar_record_is_a_column_of_the_network_that_is_reported(whole):
    sizes = [RECORD["size"](whole.net(row)) for row in range(3)]
    assert_close(whole.runs["size"].to_numpy()[:3], np.array(sizes), 1e-6)
    assert whole.records == ["size"]
    assert whole.summary()["size_median"][0] == pytest.approx(whole.runs["size"].median())


def test_a_record_doesnt_take_the_column_of_another():
    result = jn.sweep(RECIPE.replace(epochs=0), XOR, 2, record={"seed": lambda net: 9.0})
    assert result.runs[["seed", "recorded_seed"]].to_numpy().tolist() == [[0, 9], [1, 9]]
