"""Train XOR: check the mathematics, follow one network, then see what a thousand seeds do."""

import argparse
from typing import Any

import jax
import numpy as np
import optax

import jaxnet as jn

SINGLE_ROWS: dict[str, Any] = {"optimizer": "sgd", "batch_size": 1}
SQUARED: dict[str, Any] = {"hidden": (4,), "loss": "mse", "output": "sigmoid", **SINGLE_ROWS}
RECIPES = {
    "adam": jn.Recipe(hidden=(8,), initializer="uniform", learning_rate=0.05, epochs=2000),
    "sigmoid": jn.Recipe(
        activation="sigmoid", initializer="uniform", learning_rate=0.25, epochs=10_000, **SQUARED
    ),
    "textbook": jn.Recipe(initializer="uniform", learning_rate=0.5, epochs=5000, **SQUARED),
    "perceptron": jn.Recipe(
        hidden=(),
        loss="perceptron",
        initializer=jax.nn.initializers.uniform(1.0),
        learning_rate=0.2,
        epochs=25,
        **SINGLE_ROWS,
    ),
}
XOR = jn.datasets.xor()


def distance_from_optax(net: jn.MLP, loss: Any, steps: int = 100) -> float:
    """The largest gap between the updates of our Adam and optax's, given the same gradients."""
    ours, theirs = jn.adam(0.05), optax.adam(0.05)

    def step(carry: Any, _nothing: None) -> Any:
        net, our_state, their_state = carry
        _, gradients = jn.backprop(net, XOR.x, XOR.y, loss)
        updates, our_state = ours.update(gradients, our_state)
        expected, their_state = theirs.update(gradients, their_state)
        gap = optax.tree.max(jax.tree.map(lambda a, b: abs(a - b), updates, expected))
        return (optax.apply_updates(net, updates), our_state, their_state), gap

    def gaps(net: jn.MLP) -> Any:
        return jax.lax.scan(step, (net, ours.init(net), theirs.init(net)), length=steps)[1]

    return float(np.max(jax.jit(gaps)(net).tolist()))


def show_one(recipe: jn.Recipe, seeds: int) -> None:
    def run(key: jax.Array) -> tuple[jn.MLP, jax.Array, jax.Array, jax.Array]:
        before = jn.train(recipe.replace(epochs=0), XOR, key).net
        after, losses = jn.train(recipe, XOR, key)
        return before, jn.forward(before, XOR.x), jn.forward(after, XOR.x), losses

    runs = jax.jit(jax.vmap(lambda seed: run(jax.random.key(seed))))(np.arange(seeds))
    net, before, after, losses = jax.tree.map(lambda array: array[0], jax.device_get(runs))
    print(f"Gradients: {jn.check_gradients(net, XOR.x, XOR.y, recipe.loss)}")
    print(f"Adam: within {distance_from_optax(net, recipe.loss):.1e} of optax's over 100 steps")

    print(
        f"\nOne network, {'-'.join(map(str, net.sizes))}, seed 0\n  inputs  target  before   after"
    )
    for (a, b), target, first, last in zip(XOR.x, XOR.y, before[:, 0], after[:, 0], strict=True):
        print(f"  {a:.0f} {b:.0f} {target:10.0f} {first:7.3f} {last:7.3f}")
    for epoch in sorted({round((recipe.epochs - 1) * share**2) for share in np.linspace(0, 1, 6)}):
        print(f"  epoch {epoch:5}: loss {losses[epoch]:.6f}")

    if recipe.hidden:
        flat = jn.train(recipe.replace(hidden=()), XOR, jax.random.key(0))
        guess = "ln 2 = 0.693147" if recipe.loss == "bce" else "0.25"
        print(f"\nWithout a hidden layer: loss {flat.losses.tolist()[-1]:.6f}; guessing is {guess}")
    solved = np.all(abs(np.asarray(runs[2])[..., 0] - XOR.y) <= 0.4, axis=1)
    print(f"\njax.vmap(train): {solved.sum()} of {seeds} seeds solved it")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", choices=RECIPES, default="adam")
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--width", "--hidden", type=int, help="hidden units; 0 for none")
    parser.add_argument("--rate", "--learning-rate", type=float)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--device", choices=["cpu", "gpu"])
    args = parser.parse_args()
    hidden = None if args.width is None else (args.width,) if args.width else ()
    changes = {"hidden": hidden, "learning_rate": args.rate, "epochs": args.epochs}
    try:
        if args.seeds < 1 or args.epochs == 0:
            raise ValueError("--seeds and --epochs must be at least 1")
        device = jn.find_devices(args.device)[0]
        recipe = RECIPES[args.recipe].replace(**{k: v for k, v in changes.items() if v is not None})
    except ValueError as error:
        parser.exit(2, f"{parser.prog}: {error}\n")

    print(f"Device: {device.device_kind}, with JAX {jax.__version__}")
    with jax.default_device(device):
        show_one(recipe, min(args.seeds, 200))
        if recipe.loss == "perceptron":
            gates = {name: jn.datasets.gate(name) for name in ("or", "and", "xor")}
            result = jn.sweep(recipe, gates, args.seeds)
        else:
            result = jn.sweep(recipe, XOR, args.seeds, {"hidden": [(2,), recipe.hidden, (8,)]})
    print(f"\nsweep: {result}")


if __name__ == "__main__":
    main()
