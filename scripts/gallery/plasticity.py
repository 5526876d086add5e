"""A relu network that keeps learning a slowly changing task gets worse at it, as its units die."""

from typing import Any

import jax
import jax.numpy as jnp
from matplotlib.figure import Figure

import jaxnet as jn

SLOW_BITS, QUICK_BITS, ROWS_PER_CHANGE, TEACHER_UNITS, UNITS = 15, 5, 10_000, 100, 5
BITS = SLOW_BITS + QUICK_BITS


def init(key: jax.Array, *, activation: str) -> Any:
    keys = jax.random.split(key, 4)
    signs = jax.random.rademacher(keys[0], (BITS + 2, TEACHER_UNITS), float)
    return {
        "net": jn.init(keys[1], (BITS, UNITS, 1), activation),
        "teacher": (signs[:-1], signs[-1]),
        "slow": jax.random.bernoulli(keys[2], 0.5, (SLOW_BITS,)).astype(float),
    }


def inputs(state: Any, row: jax.Array) -> jax.Array:
    """A row's number spells its quick bits."""
    return jnp.concatenate([state["slow"], row >> jnp.arange(QUICK_BITS) & 1])


def all_rows(state: Any) -> tuple[jax.Array, jax.Array]:
    """Those that can come up while the slow bits stay as they are, with the teacher's answers."""
    x = jax.vmap(inputs, (None, 0))(state, jnp.arange(2**QUICK_BITS))
    weights, votes = state["teacher"]
    # A unit fires if over 70% of its inputs, a constant 1 among them, agree with its weights.
    agreeing = x @ weights[:-1] + weights[-1] + (weights < 0).sum(axis=0)
    return x, (agreeing > 0.7 * (BITS + 1)) @ votes


def step(state: Any, key: jax.Array, *, rate: float = 0.003) -> Any:
    """Learn from one row at a time, and then flip a slow bit."""
    (_, y), (picks, flip) = all_rows(state), jax.random.split(key)

    def learn(net: jn.MLP, row: jax.Array) -> tuple[jn.MLP, jax.Array]:
        error, gradient = jn.backprop(net, inputs(state, row), y[row], "mse")
        return jax.tree.map(lambda weights, slope: weights - rate * slope, net, gradient), error

    rows = jax.random.randint(picks, (ROWS_PER_CHANGE,), 0, len(y))
    net, errors = jax.lax.scan(learn, state["net"], rows)
    slow = abs(
        state["slow"] - jax.nn.one_hot(jax.random.randint(flip, (), 0, SLOW_BITS), SLOW_BITS)
    )
    return state | {"net": net, "slow": slow}, {"error": errors.mean()}


def measure(state: Any) -> Any:
    hidden = jn.trace(state["net"], all_rows(state)[0]).activations[0]
    return {"dead": (hidden == 0).all(axis=0).mean()}


def study(seeds: int = 96, changes: int = 300) -> jn.SweepResult:
    experiment = jn.Experiment(init, step, measure, steps=changes, keep=lambda state: state["net"])
    grid = {"activation": ["relu", "linear"]}
    records = range(0, changes + 1, 10)
    return jn.sweep(experiment, seeds=seeds, grid=grid, record_at=records, minimize="error")


if __name__ == "__main__":
    result = study()
    print(jn.compare(result, {"activation": "relu"}, {"activation": "linear"}))
    figure = Figure((8, 3), layout="constrained")
    labels = {"error": "mean squared error", "dead": "share of units that are dead"}
    for ax, (curve, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        for activation in ("relu", "linear"):
            means = result.curves[curve][result.where(activation=activation)].mean(axis=0)
            print(f"{activation}, {curve}: {means[1]:.2f} at first, {means[-1]:.2f} at last")
            ax.plot(result.steps * ROWS_PER_CHANGE / 1e6, means, label=activation)
        ax.set(xlabel="millions of rows", ylabel=label)
    ax.legend()
    figure.savefig("plasticity.png", dpi=100)
