"""Grokking: on modular addition, networks with weight decay generalize long after they memorize."""

import argparse

import numpy as np
from matplotlib.figure import Figure

import jaxnet as jn

RECIPE = jn.Recipe(hidden=(128,), activation="relu", loss="cross_entropy", learning_rate=0.01)


def median_arrival(result: jn.RecipeResult, curve: str, decay: float, level: float = 0.9) -> str:
    """The first recorded epoch at which the median run reaches `level`."""
    median = np.median(result.curves[curve][result.where(weight_decay=decay)], axis=0)
    return str(result.epochs[np.argmax(median >= level)]) if median.max() >= level else "never"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modulus", type=int, default=23)
    parser.add_argument("--decays", type=float, nargs="+", default=[0.0, 0.5, 1.0])
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=10_000)
    parser.add_argument("--picture", default="grokking.png")
    args = parser.parse_args()
    try:
        train, test = jn.datasets.modular_addition(args.modulus).split(test_share=0.3)
        result = jn.sweep(
            RECIPE.replace(epochs=args.epochs),
            train,
            args.seeds,
            {"weight_decay": args.decays},
            test=test,
            record_at=np.geomspace(1, args.epochs, 60).round().astype(int),
        )
    except ValueError as error:
        parser.exit(2, f"{parser.prog}: {error}\n")

    print("The epoch at which the median run gets 90% of the rows right")
    print("weight decay  training      test  final test accuracy")
    for decay, final in result.summary()[["weight_decay", "test_accuracy_median"]].to_numpy():
        epochs = [median_arrival(result, curve, decay) for curve in ("accuracy", "test_accuracy")]
        print(f"{decay:12g}{epochs[0]:>10}{epochs[1]:>10}{final:21.1%}")

    figure = Figure((8, 6), layout="constrained")
    for ax, curve in zip(
        figure.subplots(2, sharex=True), ("accuracy", "test_accuracy"), strict=True
    ):
        jn.plot_curves(result, curve, ax=ax).set(xscale="log", ylim=(-0.03, 1.03))
    figure.savefig(args.picture, dpi=120)
    print(f"The curves are in {args.picture}")


if __name__ == "__main__":
    main()
