"""Time `sweep` of an experiment, and of a bare function, beside `fuse` of the same loop."""

import argparse
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from benchmark import timed

import jaxnet as jn


def langevin() -> jn.Experiment:
    """A tiny step, beside which any work of the engine's would show."""

    def step(place: jax.Array, key: jax.Array) -> Any:
        place += -0.01 * place * (place**2 - 1) + 0.14 * jax.random.normal(key, (2,))
        return place, {"square": place @ place}

    return jn.Experiment(lambda key: jax.random.normal(key, (2,)), step, steps=60_000)


def regression() -> jn.Experiment:
    """A 4-16-16-1 network with optax's Adam, on new rows at each step."""
    optimizer = optax.adam(0.003)

    def init(key: jax.Array) -> Any:
        net = jn.init(key, (4, 16, 16, 1))
        return net, optimizer.init(net)

    def step(state: Any, key: jax.Array) -> Any:
        x = jax.random.normal(key, (16, 4))
        loss, gradient = jax.value_and_grad(jn.loss)(state[0], x, jnp.sin(x.sum(1)), "mse")
        updates, moments = optimizer.update(gradient, state[1])
        return (optax.apply_updates(state[0], updates), moments), {"loss": loss}

    return jn.Experiment(init, step, steps=1200)


def replay_buffer() -> jn.Experiment:
    """A large state, of which a step touches little."""

    def step(buffer: jax.Array, key: jax.Array, *, index: jax.Array) -> Any:
        buffer = buffer.at[index % len(buffer)].set(jax.random.normal(key, (8,)))
        return buffer, {"sample": buffer[jax.random.randint(key, (4,), 0, len(buffer))].mean()}

    return jn.Experiment(
        lambda key: jnp.zeros((2000, 8)), step, steps=20_000, keep=lambda buffer: buffer[0]
    )


def as_one_function(experiment: jn.Experiment) -> Callable[[jax.Array], Any]:
    """The same loop, as it would be written for `fuse`."""

    def run(key: jax.Array) -> Any:
        def step(index: jax.Array, carry: Any) -> Any:
            given = {"index": index} if "index" in experiment.parameters_of("step") else {}
            state, numbers = experiment.step(carry[0], jax.random.fold_in(key, index), **given)
            return state, carry[1] + sum(numbers.values())

        state, total = jax.lax.fori_loop(0, experiment.steps, step, (experiment.init(key), 0.0))
        return {
            "mean": total / experiment.steps,
            "kept": [(experiment.keep or (lambda s: s))(state)],
        }

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2048)
    parser.add_argument("--pairs", type=int, default=7)
    options = parser.parse_args()
    keys = jax.vmap(jax.random.key)(np.arange(options.seeds))
    print("loop            fuse   experiment / fuse   bare function / fuse")
    for make in (langevin, regression, replay_buffer):
        run = as_one_function(experiment := make())
        sweep = functools.partial(jn.sweep, seeds=options.seeds, progress=False)
        calls = [
            functools.partial(jn.fuse(run), keys),
            *(functools.partial(sweep, each) for each in (experiment, run)),
        ]
        # The first round compiles.
        times = np.array([[timed(call)[0] for call in calls] for _ in range(1 + options.pairs)])[1:]
        in_parts, bare = np.median(times[:, 1:] / times[:, :1], axis=0)
        print(f"{make.__name__:14}{np.median(times[:, 0]):5.2f} s{in_parts:19.2f}{bare:23.2f}")


if __name__ == "__main__":
    main()
