"""Train XOR: follow one network, check the mathematics, then see what a thousand seeds do."""

import argparse
import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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


def distance_from_optax(steps: int = 300) -> float:
    """The largest gap between the updates of our Adam and optax's, given the same gradients."""
    gradients = np.random.default_rng(0).normal(size=(steps, 32))

    def updates(adam: optax.GradientTransformation) -> Any:
        def step(state: Any, gradient: Any) -> Any:
            return adam.update(gradient, state)[::-1]

        return jax.lax.scan(step, adam.init(gradients[0]), gradients)[1]

    return float(jax.jit(lambda: abs(updates(jn.adam(0.05)) - updates(optax.adam(0.05))).max())())


def check_mathematics(net: jn.MLP, recipe: jn.Recipe, device: Any) -> str:
    with jax.default_device(device):
        return (
            f"Gradients: {jn.check_gradients(net, XOR.x, XOR.y, recipe.loss)}\n"
            f"Adam: within {distance_from_optax():.1e} of optax's over 300 steps"
        )


def for_seeds(run: Callable[[jax.Array], Any], seeds: int) -> Any:
    try:
        return jn.fuse(run)(np.arange(seeds))
    except NotImplementedError as error:
        print(f"jax.vmap stands in for fuse, as {error}")
        return jax.jit(jax.vmap(run))(np.arange(seeds))


def follow_one(recipe: jn.Recipe, seeds: int) -> jn.MLP:
    """Print seed 0 in detail, and how it and the next few fare as one kernel. Gives its start."""

    def run(seed: jax.Array) -> tuple[jn.MLP, jax.Array, jax.Array, jax.Array]:
        start = jn.train(recipe.replace(epochs=0), XOR, jax.random.key(seed)).net
        net, losses = jn.train(recipe, XOR, jax.random.key(seed))
        return start, jn.forward(start, XOR.x)[:, 0], jn.forward(net, XOR.x)[:, 0], losses

    starts, untrained, outputs, losses = jax.device_get(for_seeds(run, seeds))
    net: jn.MLP = jax.tree.map(lambda stack: stack[0], starts)
    print(f"\nOne network, {'-'.join(map(str, net.sizes))}, seed 0")
    print("  inputs  target  before   after")
    for a, b, y, before, after in np.c_[XOR.x, XOR.y, untrained[0], outputs[0]]:
        print(f"  {a:.0f} {b:.0f} {y:10.0f} {before:7.3f} {after:7.3f}")
    for epoch in sorted({round((recipe.epochs - 1) * share**2) for share in np.linspace(0, 1, 6)}):
        print(f"  epoch {epoch:5}: loss {losses[0, epoch]:.6f}")
    solved = np.all(abs(outputs - XOR.y) <= 0.4, axis=1)
    print(f"\nfuse(train): {solved.sum()} of {seeds} seeds solved it", flush=True)
    return net


def try_without_a_hidden_layer(recipe: jn.Recipe) -> None:
    def last_loss(seed: jax.Array) -> jax.Array:
        return jn.train(recipe.replace(hidden=()), XOR, jax.random.key(seed)).losses[-1]

    (loss,) = for_seeds(last_loss, 1).tolist()
    guess = "ln 2 = 0.693147" if recipe.loss == "bce" else "0.25"
    print(f"Without a hidden layer: loss {loss:.6f}; guessing is {guess}", flush=True)


def sweep_all(recipe: jn.Recipe, seeds: int) -> jn.RecipeResult:
    if recipe.loss == "perceptron":
        gates = {name: jn.datasets.gate(name) for name in ("or", "and", "xor")}
        return jn.sweep(recipe, gates, seeds)
    return jn.sweep(recipe, XOR, seeds, {"hidden": [(2,), recipe.hidden, (8,)]})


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
    with jax.default_device(device), ThreadPoolExecutor() as meanwhile:
        start = follow_one(recipe, min(args.seeds, 200))
        # XLA takes longer to compile these checks than all the training takes.
        checks = meanwhile.submit(check_mathematics, start, recipe, device)
        if recipe.hidden:
            try_without_a_hidden_layer(recipe)
        result = sweep_all(recipe, args.seeds)
        print(f"\n{checks.result()}")
        print(f"\nsweep, on the {result.environment['backend']} backend: {result}")


if __name__ == "__main__":
    gc.disable()  # It would spend a tenth of the time looking, and find little.
    main()
