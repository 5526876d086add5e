"""A physics-informed network ends far nearer the true solution if L-BFGS takes over from Adam."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from matplotlib.figure import Figure

import jaxnet as jn

# A damped oscillator that is let go at u = 1: u'' + 2 DAMPING u' + FREQUENCY² u = 0.
DAMPING, FREQUENCY = 1.0, 8.0
TIMES, CHECKED_TIMES = jnp.linspace(0, 1, 32), jnp.linspace(0, 1, 101)


def true_solution(t: jax.Array) -> Any:
    angle = (FREQUENCY**2 - DAMPING**2) ** 0.5
    return jnp.exp(-DAMPING * t) * (jnp.cos(angle * t) + DAMPING / angle * jnp.sin(angle * t))


def solution(net: jn.MLP, t: jax.Array) -> jax.Array:
    """It starts at 1 and at rest, whatever the network gives."""
    return 1 + t**2 * FREQUENCY * jn.forward(net, 4 * t[None] - 2)[0]


def loss(net: jn.MLP) -> jax.Array:
    """How far the equation is from holding. The true solution plays no part."""
    speed = jax.grad(solution, 1)

    def residual(t: jax.Array) -> Any:
        forces = jax.grad(speed, 1)(net, t) + 2 * DAMPING * speed(net, t)
        return forces / FREQUENCY**2 + solution(net, t)

    return jnp.mean(jax.vmap(residual)(TIMES) ** 2)


def make(optimizer: str) -> Any:
    return (
        optax.lbfgs() if optimizer == "lbfgs" else optax.with_extra_args_support(optax.adam(0.003))
    )


def init(key: jax.Array, *, optimizer: str) -> Any:
    net = jn.init(key, (1, 12, 12, 1))
    return net, make(optimizer).init(net)


def step(state: Any, key: jax.Array, *, optimizer: str) -> Any:
    net, moments = state
    value, gradient = jax.value_and_grad(loss)(net)
    # L-BFGS searches along a line, so it needs the loss itself.
    extras = {"value": value, "grad": gradient, "value_fn": loss}
    updates, moments = make(optimizer).update(gradient, moments, net, **extras)
    return (optax.apply_updates(net, updates), moments), {"loss": value}


def measure(state: Any) -> Any:
    truth = true_solution(CHECKED_TIMES)
    errors = jax.vmap(solution, (None, 0))(state[0], CHECKED_TIMES) - truth
    return {"error": jnp.linalg.norm(errors) / jnp.linalg.norm(truth)}


def study(seeds: int = 64, steps: int = 2000) -> dict[str, jn.SweepResult]:
    """Each seed's run of Adam goes on in both ways."""
    adam = jn.Experiment(init, step, measure, steps=steps, knobs={"optimizer": "adam"})
    first = jn.sweep(adam, seeds=seeds)
    nets, moments = first.state(first.runs)
    lbfgs = adam.replace(optimizer="lbfgs", steps=steps // 2)
    return {
        "Adam": first,
        "more Adam": jn.sweep(adam, seeds=seeds, start=(nets, moments)),
        "L-BFGS": jn.sweep(lbfgs, seeds=seeds, start=(nets, jax.vmap(make("lbfgs").init)(nets))),
    }


if __name__ == "__main__":
    figure = Figure((7, 3.5), layout="constrained")
    ax, results = figure.subplots(), study()
    for colour, (name, result) in enumerate(results.items()):
        print(f"{name}: a median error of {result.runs['error'].median():.1e}")
        steps = result.steps + (results["Adam"].steps[-1] if colour else 0)
        lines = ax.semilogy(steps, result.curves["error"].T, f"C{colour}", alpha=0.3, linewidth=0.8)
        lines[0].set_label(name)
    ax.set(xlabel="step", ylabel="relative error of the solution")
    ax.legend()
    figure.savefig("physics_informed.png", dpi=100)
