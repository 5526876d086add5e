"""On XOR, two units picked from a trained network, and rewound, beat two new ones."""

import jax
import numpy as np
from matplotlib.figure import Figure

import jaxnet as jn

RECIPE = jn.Recipe(hidden=(16,), activation="relu", epochs=1000)
XOR = jn.datasets.xor()


def two_strongest(nets: jn.MLP) -> jn.MLP:
    """A mask for each network, which keeps the two units whose weights have the largest product."""
    hidden, output = nets.layers
    strength = np.linalg.norm(hidden.weights, axis=1) * abs(output.weights[..., 0])
    keep = np.argsort(np.argsort(-strength)) < 2
    return jn.MLP(
        [
            jn.Layer(np.stack([keep, keep], axis=1), keep, hidden.activation),
            jn.Layer(keep[..., None], np.ones_like(output.bias), output.activation),
        ]
    )


def study(seeds: int = 2000) -> dict[str, jn.RecipeResult]:
    wide = jn.sweep(RECIPE, XOR, seeds)
    starts, masks = wide.start(wide.runs), two_strongest(wide.net(wide.runs))
    # Another seed's start knows nothing of which units were picked.
    others = jax.tree.map(lambda array: np.roll(array, 1, axis=0), starts)
    return {
        "all 16 units": wide,
        "2 picked, with their own first weights": jn.sweep(
            RECIPE, XOR, seeds, start=starts, mask=masks
        ),
        "2 with new weights": jn.sweep(RECIPE, XOR, seeds, start=others, mask=masks),
    }


if __name__ == "__main__":
    figure = Figure((8, 2.2), layout="constrained")
    ax = figure.subplots()
    for name, result in study().items():
        rate, low, high = 100 * result.summary().loc[0, "solved_rate":"solved_high"].to_numpy(float)
        print(f"{name}: {rate:.0f}% solved ({low:.0f}% to {high:.0f}%)")
        ax.barh(name, rate, xerr=[[rate - low], [high - rate]], color="C0")
    ax.set(xlabel="% of seeds that solve XOR, with 95% intervals", xlim=(0, 100))
    ax.invert_yaxis()
    figure.savefig("lottery_tickets.png", dpi=100)
