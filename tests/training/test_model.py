import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, XOR, assert_close, assert_equals_solo_runs, blobs
from own import LINE, SMALL, apply, init

import jaxnet as jn

DATA = blobs(10, inputs=2)


def size_of(params, *, strength):
    return strength * jnp.sum(params["out"] ** 2)


def test_training_is_what_jax_grad_and_optax_give():
    recipe = jn.Recipe(model=SMALL, penalty=size_of, knobs={"strength": 0.3}, epochs=20)
    run = jn.train(recipe, DATA, KEY)

    def loss(params):
        z = jax.vmap(apply, (None, 0))(params, DATA.x)
        return optax.sigmoid_binary_cross_entropy(z, DATA.y).mean()

    @jax.jit
    def step(params, state):
        gradient = jax.grad(lambda p: loss(p) + size_of(p, strength=0.3))(params)
        updates, state = optax.adam(0.05).update(gradient, state)
        return optax.apply_updates(params, updates), state, loss(params)

    params = jax.tree.map(jnp.asarray, init(KEY))
    state, losses = optax.adam(0.05).init(params), []
    for _ in range(20):
        params, state, value = step(params, state)
        losses.append(value)
    assert_close(run.net, params, 1e-4)
    assert_close(run.losses, np.array(losses), 1e-5)


@pytest.mark.slow
def test_the_mlp_as_a_model_learns_as_the_built_in_one_does():
    model = jn.Model(
        lambda key: jn.init(key, (3, 8, 3), output="softmax"),
        lambda net, x: jn.trace(net, x).weighted_sums[-1],
    )
    data = blobs(11, classes=3, weights=np.arange(11.0))
    shared = {"loss": "cross_entropy", "epochs": 4, "batch_size": 4, "clip_norm": 0.5}
    shared["penalty"] = lambda net: 0.1 * abs(net.layers[0].weights).sum()
    ours, theirs = (jn.train(jn.Recipe(**shared, model=m), data, KEY) for m in (None, model))
    assert_close(ours, theirs, 1e-5)


def test_a_sweep_gives_each_seed_its_solo_run(backend):
    recipe = jn.Recipe(model=SMALL, knobs={"dropout": 0.0}, epochs=3, batch_size=70)
    data = blobs(150, inputs=2)
    result = jn.sweep(recipe, data, 3, {"dropout": [0, 0.5]}, backend=backend)
    assert_equals_solo_runs(result, [0, 4, 5])
    assert result.net(np.arange(6))["hidden"][0].shape == (6, 2, 4)
    # It is measured without dropout.
    z = jax.vmap(apply, (None, 0))(result.net(5), data.x)
    assert_close(result.outputs(5, data.x)[:, 0], jax.nn.sigmoid(z), 1e-6)
    assert_close(result.runs["loss"][5], optax.sigmoid_binary_cross_entropy(z, data.y).mean(), 1e-5)


def test_every_row_and_step_has_a_key_of_its_own():
    def noisy(params, x, *, key):
        return params @ x * (1 if key is None else jax.random.normal(key))

    # The gradient is each row's noise, so a weight is the sum of its row's over the steps.
    rows, steps = 100, 25
    loss = jn.Loss("sum", lambda z, y: z[0])
    model = jn.Model(lambda key: jnp.zeros(rows), noisy)
    recipe = jn.Recipe(model=model, loss=loss, optimizer="sgd", learning_rate=rows, epochs=steps)
    result = jn.sweep(recipe, jn.Dataset(np.eye(rows), np.full(rows, 2.0)), 16)
    sums = np.asarray(result.net(np.arange(16)))
    assert sums.var() == pytest.approx(steps, rel=0.15)
    assert len(np.unique(sums)) > 0.99 * sums.size


def branching(params, x):
    return x @ params if x[0] > 0 else 0.0


def with_numpy(params, x):
    return np.tanh(x) @ params


def matrix(params, x):
    return jnp.outer(params, x)


def three(params, x):
    return jnp.ones(3) * (params @ x)


def mismatched(params, x):
    return jnp.ones(5) @ params


def starless(params, x, key=None):
    return x @ params


def always_random(params, x, *, key):
    return x @ params * jax.random.normal(key)


def counter(key):
    return {"w": jnp.zeros(2), "steps": jnp.zeros((), int)}


def nothing(key):
    return {}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (jn.Model(LINE.init, branching), "apply 'branching' can't be traced"),
        (jn.Model(LINE.init, with_numpy), "apply 'with_numpy' can't be traced"),
        (jn.Model(LINE.init, matrix), r"apply 'matrix' gets one row.*\(2, 2\)"),
        (jn.Model(LINE.init, three), r"apply 'three' gives 3 outputs.*\(4,\)"),
        (jn.Model(LINE.init, mismatched), "apply 'mismatched' raised TypeError"),
        (jn.Model(LINE.init, starless), "apply 'starless' would never get 'key'"),
        (jn.Model(LINE.init, always_random), "with key=None, the model's apply 'always_random'"),
        (jn.Model(counter, LINE.apply), r"init 'counter' gave int32 at \['steps'\]"),
        (jn.Model(nothing, LINE.apply), "init 'nothing' must give a pytree of arrays"),
    ],
)
@pytest.mark.parametrize("call", [jn.sweep, lambda *given: jn.train(*given, KEY)])
def test_a_mistake_names_its_function(model, message, call, builds):
    with pytest.raises((TypeError, ValueError), match=message):
        call(jn.Recipe(model=model), XOR)
    assert not builds


@pytest.mark.parametrize(
    "make",
    [
        lambda: jn.Recipe(model=LINE, hidden=(8,)),
        lambda: jn.Recipe(model=LINE).replace(activation="tanh"),
        lambda: jn.Recipe(init_scale=2).replace(model=LINE),
        lambda: jn.sweep(jn.Recipe(model=LINE), XOR, grid={"hidden": [(2,)]}),
    ],
)
def test_fields_of_the_mlp_are_refused_beside_a_model(make):
    with pytest.raises(ValueError, match="describes the built-in MLP"):
        make()


def test_a_penalty_must_be_one_number():
    with pytest.raises(ValueError, match="penalty 'absolute' must give one number"):
        jn.sweep(jn.Recipe(model=LINE, penalty=jnp.absolute), XOR)


def test_train_reads_a_models_variables_afresh_even_from_an_outer_trace():
    now = {}
    model = jn.Model(lambda key: now["size"] * jnp.ones(2), LINE.apply)

    def trained(size):
        now["size"] = size
        return jn.train(jn.Recipe(model=model, epochs=0), XOR, KEY).net[0]

    assert [trained(1.0), trained(2.0)] == [1, 2]
    assert jax.vmap(trained)(jnp.array([3.0, 4.0])).tolist() == [3, 4]
