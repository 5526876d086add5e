"""The edge between learning rates that converge and those that diverge is a fractal."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import jaxnet as jn

WIDTH = 4
# As many rows as weights, with random targets.
DATA = jn.Dataset(*np.split(np.random.default_rng(0).normal(size=(20, WIDTH + 1)), [WIDTH], axis=1))


def init(key: jax.Array) -> Any:
    weights = jax.random.normal(key, (WIDTH + 1, WIDTH))
    return {"hidden": weights[:-1], "output": weights[-1]}


def apply(params: Any, x: jax.Array) -> Any:
    return jnp.tanh(x @ params["hidden"] / WIDTH**0.5) @ params["output"] / WIDTH


def optimizer(_: float, *, hidden_rate: float, output_rate: float) -> Any:
    steps = {"hidden": optax.sgd(hidden_rate), "output": optax.sgd(output_rate)}
    return optax.multi_transform(steps, {name: name for name in steps})


def study(size: int = 512) -> jn.RecipeResult:
    grid = {"output_rate": np.geomspace(3, 30, size), "hidden_rate": np.geomspace(0.1, 1e5, size)}
    knobs = dict.fromkeys(grid, 1.0)
    model = jn.Model(init, apply)
    recipe = jn.Recipe(model=model, loss="mse", optimizer=optimizer, knobs=knobs, epochs=500)
    return jn.sweep(
        recipe,
        DATA,
        seeds=1,
        grid=grid,
        until=lambda scores: ~(scores["loss"] < 1e6),
        record_at=np.geomspace(2, 500, 30).round().astype(int),
        keep_nets=False,
    )


if __name__ == "__main__":
    runs = study().runs
    print(f"{runs['stopped_at'].notna().mean():.0%} of {len(runs):,} runs blew up")
    runs["loss"] = runs["loss"].where(runs["stopped_at"].isna())
    figure = Figure((8, 5.6), layout="constrained")
    ax = figure.subplots()
    for column, colours, label in [
        ("stopped_at", "YlOrRd", "diverged: by this epoch"),
        ("loss", "GnBu_r", "didn't diverge: the last loss"),
    ]:
        image = runs.set_index(["output_rate", "hidden_rate"])[column].unstack()
        norm = LogNorm(*runs[column].quantile([0.01, 0.97]))
        mesh = ax.pcolormesh(image.columns, image.index, image, cmap=colours, norm=norm)
        figure.colorbar(mesh, label=label, fraction=0.05, pad=0.02)
    ax.set(xscale="log", yscale="log", xlabel="hidden layer's rate", ylabel="output layer's rate")
    figure.savefig("trainability.png", dpi=100)
