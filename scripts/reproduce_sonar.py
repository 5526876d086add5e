"""The sonar table of Gorman and Sejnowski (1988), as one sweep over widths, folds and seeds.

The data is "Connectionist Bench (Sonar, Mines vs. Rocks)" of the UCI Machine Learning Repository:
208 lines of 60 numbers and a class. The published figures are from its description.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxnet as jn

PUBLISHED = pd.DataFrame(
    {
        "hidden units": [0, 2, 3, 6, 12, 24],
        "published training %": [89.4, 96.5, 98.8, 99.7, 99.8, 99.8],
        "published test %": [77.1, 81.9, 82.0, 83.5, 84.7, 84.5],
    }
)


def errors(z: jax.Array, y: jax.Array) -> jax.Array:
    """An output within 0.2 of its target counts as right."""
    error = jax.nn.sigmoid(z) - y
    return jnp.where(abs(error) < 0.2, 0, error)


HALF_SQUARED_ERROR = jn.Loss(
    "half_squared_error",
    value=lambda z, y: jnp.sum(errors(z, y) ** 2) / 2,
    gradient=lambda z, y: errors(z, y) * jax.nn.sigmoid(z) * jax.nn.sigmoid(-z),
    output="sigmoid",
)
RECIPE = jn.Recipe(
    activation="sigmoid",
    loss=HALF_SQUARED_ERROR,
    initializer="uniform",
    init_scale=0.3,
    optimizer="sgd",
    learning_rate=2.0,
    epochs=300,
    batch_size=1,
)


def read_sonar(path: str) -> jn.Dataset:
    table = pd.read_csv(path, header=None)
    labels = table.iloc[:, -1].astype(str).str.strip().str.lower()
    if table.shape[1] != 61 or labels.nunique() != 2:
        raise ValueError(f"{path} should have no header, 60 numbers a line, and one of 2 classes")
    return jn.Dataset(table.iloc[:, :-1], pd.get_dummies(labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--seeds", type=int, default=10, help="runs on each fold")
    parser.add_argument("--divisions", type=int, default=3, help="divisions into 13 folds")
    parser.add_argument("--epochs", type=int, default=RECIPE.epochs)
    args = parser.parse_args()
    try:
        data = read_sonar(args.path)
        result = jn.sweep(
            RECIPE.replace(epochs=args.epochs),
            data,
            args.seeds,
            {"hidden": [(width,) if width else () for width in PUBLISHED["hidden units"]]},
            folds=[f for seed in range(args.divisions) for f in jn.make_folds(data, 13, seed)],
        )
    except (OSError, TypeError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")

    ours = 100 * result.runs.groupby("hidden", sort=False)[["accuracy", "test_accuracy"]].mean()
    table = PUBLISHED.copy()
    table.insert(1, "training %", np.asarray(ours["accuracy"]))
    table.insert(3, "test %", np.asarray(ours["test_accuracy"]))
    print(result.headline, table.round(1).to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
