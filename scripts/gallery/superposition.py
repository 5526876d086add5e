"""Five features in two dimensions: the sparser they are, the more of them a model keeps."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import jaxnet as jn

IMPORTANCE = 0.8 ** np.arange(5, dtype=np.float32)
SPARSITIES = [0.0, 0.8, 0.97]


def init(key: jax.Array) -> Any:
    return {"w": 0.3 * jax.random.normal(key, (5, 2)), "b": jnp.zeros(5)}


def apply(params: Any, x: jax.Array) -> Any:
    return jax.nn.relu(x @ params["w"] @ params["w"].T + params["b"])


def draw(key: jax.Array, rows: int, *, sparsity: float) -> Any:
    size, on = jax.random.uniform(key, (2, rows, 5))
    return (size * (on > sparsity),) * 2


def study(seeds: int = 200, epochs: int = 4000) -> jn.RecipeResult:
    recipe = jn.Recipe(
        model=jn.Model(init, apply),
        loss=jn.Loss("weighted", lambda z, y: jnp.mean(IMPORTANCE * (z - y) ** 2)),
        knobs={"sparsity": 0.0},
        learning_rate=0.02,
        schedule="cosine",
        epochs=epochs,
    )
    kept = {"features": lambda params: (jnp.linalg.norm(params["w"], axis=1) > 0.5).sum()}
    task, grid = jn.Task(draw, rows=256, fresh=True), {"sparsity": SPARSITIES}
    return jn.sweep(recipe, task, seeds, grid, record=kept)


def usual_run(result: jn.RecipeResult, sparsity: float) -> int:
    """One that keeps the commonest number of features."""
    features = result.runs["features"].iloc[result.where(sparsity=sparsity)]
    return int((features == features.mode()[0]).idxmax())


if __name__ == "__main__":
    result = study()
    print(result.runs.groupby("sparsity")["features"].value_counts())
    figure = Figure((8, 2.9), layout="constrained")
    for ax, sparsity in zip(figure.subplots(1, 3), SPARSITIES, strict=True):
        row = usual_run(result, sparsity)
        for index, (x, y) in enumerate(result.net(row)["w"]):
            ax.plot([0, x], [0, y], "o-", color=f"C{index}", markevery=[1], label=index + 1)
        title = f"sparsity {sparsity:g}: {result.runs['features'][row]:.0f} features"
        ax.set(title=title, xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect=1, xticks=[], yticks=[])
    figure.legend(*ax.get_legend_handles_labels(), title="feature", loc="outside right center")
    figure.savefig("superposition.png", dpi=100)
