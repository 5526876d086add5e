"""Least squares does worst with as many rows as inputs, and theory says by how much."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import jaxnet as jn

INPUTS, NOISE = 20, 0.1


def teacher(key: jax.Array) -> Any:
    weights = jax.random.normal(key, (INPUTS,))
    return weights / jnp.linalg.norm(weights)


def draw(key: jax.Array, rows: int, weights: jax.Array) -> Any:
    numbers = jax.random.normal(key, (rows, INPUTS + 1))
    x, noise = numbers[:, 1:], numbers[:, 0]
    return x, x @ weights + NOISE**0.5 * noise


def expected_loss(rows: float) -> float:
    """Of the fit of least norm, which is where gradient descent from zero ends."""
    if abs(rows - INPUTS) <= 1:
        return np.inf
    if rows > INPUTS:
        return NOISE * (1 + INPUTS / (rows - INPUTS - 1))
    return 1 - rows / INPUTS + NOISE * (1 + rows / (INPUTS - rows - 1))


def study(sizes: Iterable[int], seeds: int = 1000) -> jn.RecipeResult:
    line = jn.Model(lambda key: jnp.zeros(INPUTS), lambda weights, x: x @ weights)
    recipe = jn.Recipe(model=line, loss="mse", optimizer="sgd", learning_rate=0.08, momentum=0.9)
    tasks = {rows: jn.Task(draw, rows, setup=teacher) for rows in sizes}
    return jn.sweep(recipe, tasks, seeds, test=jn.Task(draw, 200), record_at=[])


if __name__ == "__main__":
    result = study([4, 8, 12, 15, 17, 19, 20, 21, 23, 25, 30, 40, 50, 60])
    means = result.runs.groupby("data")["test_loss"].mean()
    print(means.to_frame("measured").assign(formula=means.index.map(expected_loss)).round(3))
    figure = Figure((8, 3.4), layout="constrained")
    ax, rows = figure.subplots(), np.linspace(2, 62, 601)
    ax.plot(rows, [expected_loss(each) for each in rows], color="0.5", label="formula")
    ax.plot(means, "o", label="mean of 1,000 seeds")
    ax.set(xlabel=f"training rows, of {INPUTS} inputs", ylabel="test loss")
    ax.set(yscale="log", ylim=(0.1, 30))
    ax.legend()
    figure.savefig("double_descent.png", dpi=100)
