import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, XOR, assert_close, assert_equals_solo_runs
from own import FRESH, LINE, TAUGHT, draw, teacher

import jaxnet as jn

RECIPE = jn.Recipe(model=LINE, loss="mse", optimizer="sgd", learning_rate=0.1, epochs=60)


@pytest.fixture(scope="module")
def taught():
    recipe = RECIPE.replace(knobs={"noise": 0.0})
    return jn.sweep(recipe, TAUGHT, 8, {"noise": [0, 1]}, test=jn.Task(draw, 50))


@pytest.mark.slow
def test_each_seed_has_its_own_rows_and_the_same_in_every_setting(taught):
    x = np.array([taught.data(row).x for row in range(16)])
    assert (x[:8] == x[8:]).all()
    assert len(np.unique(x[:8])) == x[:8].size
    assert not taught.is_repeat.any()
    assert_close(taught.net(9), jn.train(taught.recipe(9), TAUGHT, jax.random.key(1)).net, 1e-4)
    assert_close(taught.data(9).y, TAUGHT.dataset(jax.random.key(1), {"noise": 1.0}).y, 1e-6)


def test_a_test_task_has_other_rows_from_the_same_teacher(taught):
    exact, noisy = (taught.runs.iloc[taught.where(noise=noise)] for noise in (0, 1))
    assert exact["test_loss"].max() < 0.01
    held_out = taught.data(9, test=True)
    assert not np.isin(held_out.x, taught.data(9).x).any()
    assert_close(
        np.mean((held_out.x @ taught.net(9) - held_out.y) ** 2), noisy["test_loss"][9], 1e-5
    )
    assert_close(taught.net(1), taught.setup(1), 0.05)
    assert noisy["test_loss"].mean() > 1.1 * noisy["loss"].mean()


def test_rows_are_independent_of_a_start_that_is_drawn_in_the_same_way():
    def same(key, rows):
        x = jax.random.normal(key, (rows, 2))
        return x, x[:, 0]

    starts = [lambda key: key, lambda key: jax.random.split(key)[0]]
    starts += [lambda key: jax.random.split(key)[1], lambda key: jax.random.fold_in(key, 2)]
    x = jn.Task(same, 1).dataset(KEY).x[0]
    assert not any(np.isin(jax.random.normal(start(KEY), (2,)), x).any() for start in starts)


@pytest.mark.parametrize("batch_size", [None, 5])
@pytest.mark.slow
def test_fresh_rows_agree_between_a_sweep_and_train(backend, batch_size):
    recipe = jn.Recipe(hidden=3, loss="mse", epochs=7, batch_size=batch_size)
    result = jn.sweep(recipe, FRESH, 3, backend=backend)
    run = jn.train(recipe, FRESH, jax.random.key(2))
    assert_close(result.net(2), run.net, 1e-4)
    assert_close(result.replay(2), run, 0)
    scored = result.data(2)
    assert_close(result.runs["loss"][2], jn.loss(run.net, scored.x, scored.y, "mse"), 1e-4)


def test_each_epoch_has_new_rows_and_no_step_sees_the_scored_ones():
    still = RECIPE.replace(learning_rate=0, epochs=20)
    fixed, fresh = (jn.train(still, task, KEY).losses for task in (TAUGHT, FRESH))
    assert len(np.unique(fixed)) == 1
    assert len(np.unique(fresh)) == 20
    assert not np.isclose(fresh, fixed[0], rtol=1e-5).any()


@pytest.mark.slow
def test_folds_divide_each_seeds_own_rows():
    result = jn.sweep(RECIPE.replace(epochs=3, batch_size=3), TAUGHT, 2, folds=3)
    assert_equals_solo_runs(result, [0, 5])
    held_out = TAUGHT.dataset(jax.random.key(1)).take(jn.make_folds(TAUGHT, 3)[2].test)
    error = np.mean((held_out.x @ result.net(5) - held_out.y) ** 2)
    assert_close(result.runs["test_loss"][5], error, 1e-5)
    with pytest.raises(ValueError, match="fresh task has no rows to divide"):
        jn.sweep(RECIPE, FRESH, folds=3)


def quadrant(key, rows):
    x = jax.random.normal(key, (rows, 2))
    return x, 2 * (x[:, 0] > 0) + (x[:, 1] > 0)


def side(key, rows):
    x = jax.random.normal(key, (rows, 2))
    return x, x[:, 0] > 0


@pytest.mark.slow
def test_class_targets_have_an_accuracy_beside_datasets():
    task = jn.Task(quadrant, 64, fresh=True, classes=4)
    result = jn.sweep(jn.Recipe(loss="cross_entropy", epochs=200), task, 4)
    assert result.runs["accuracy"].min() > 0.9
    data = {"drawn": jn.Task(side, 30), "xor": XOR}
    result = jn.sweep(jn.Recipe(epochs=200), data, 4, test=jn.Task(side, 200))
    drawn, xor = result.summary()["test_accuracy_median"]
    assert drawn > 0.9 > xor


@pytest.mark.slow
def test_a_seed_is_its_own_run_under_rbg_and_in_float64(x64):
    with jax.default_prng_impl("rbg"):
        recipe = jn.Recipe(hidden=2, loss="mse", epochs=3, dtype="float64")
        result = jn.sweep(recipe, FRESH, 3)
        assert_close(result.net(2), jn.train(recipe, FRESH, jax.random.key(2)).net, 1e-9)


def transposed(key, rows):
    return jnp.ones((2, rows)), jnp.ones(rows)


def only_x(key, rows):
    return jnp.ones((rows, 2))


def signs(key, rows):
    return jnp.ones((rows, 2)), jax.random.rademacher(key, (rows,))


RANDOM = np.random.default_rng(0)


def with_numpy(key, rows):
    return RANDOM.normal(size=(rows, 2)), np.ones(rows)


def needy(key, rows, *, spread):
    return side(key, rows)


@pytest.mark.parametrize(
    ("task", "loss", "message"),
    [
        (jn.Task(transposed, 5), "mse", r"draw 'transposed' must give x of shape \(5, inputs\)"),
        (jn.Task(only_x, 5), "mse", "draw 'only_x' must give"),
        (jn.Task(signs, 9), "bce", r"draw 'signs', y has -1.*bce needs targets in \[0, 1\]"),
        (jn.Task(with_numpy, 5), "mse", "'with_numpy' gives other values each time"),
        (jn.Task(needy, 5), "bce", "draw 'needy' needs 'spread'"),
        (jn.Task(quadrant, 50), "cross_entropy", "classes="),
        (jn.Task(quadrant, 50, classes=3), "cross_entropy", "draw 'quadrant', y has 3"),
        (dataclasses.replace(TAUGHT, setup=None), "mse", "draw 'draw' raised TypeError"),
        (jn.Task(side, 5, setup=teacher), "bce", "draw 'side' raised TypeError"),
    ],
)
@pytest.mark.parametrize("call", [jn.sweep, lambda *given: jn.train(*given, KEY)])
def test_a_mistake_names_its_function(task, loss, message, call, builds):
    with pytest.raises((TypeError, ValueError), match=message):
        call(jn.Recipe(loss=loss), task)
    assert not builds
