"""Set `search` beside Optuna's TPE and random search, and score each winner on new seeds.

Optuna is no dependency: install it to run this. Every search has a process of its own, so that
compiling counts. A rival gets five times as long as `search` took.
"""

import argparse
import functools
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.stats import loguniform

import jaxnet as jn

RIVALS = {"TPE, 1 seed": (True, 1), "TPE, 16 seeds": (True, 16), "random, 16 seeds": (False, 16)}


def descend(optimizer: Any, gradient: Callable[..., Any], start: Any, keys: jax.Array) -> Any:
    def step(carry: Any, key: jax.Array) -> Any:
        updates, state = optimizer.update(gradient(carry[0], key), carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    return jax.lax.scan(step, (start, optimizer.init(start)), keys)[0][0]


def parity(key: Any, rate: Any, scale: Any, decay: Any, fade: Any, forget: Any, eps: Any) -> Any:
    """Whether AdamW teaches 4-bit parity to a 4-4-1 network."""
    x, y = (data := jn.datasets.parity(4)).x, data.y
    net = jax.tree.map(lambda a: scale * a, jn.init(key, (4, 4, 1), output="sigmoid"))
    optimizer = optax.adamw(rate, 1 - fade, 1 - forget, eps, weight_decay=decay)
    net = descend(optimizer, lambda net, _: jn.backprop(net, x, y, "bce")[1], net, jnp.zeros(300))
    return {"score": (abs(jn.forward(net, x).ravel() - y.ravel()) < 0.4).all()}


def regression(key: Any, rate: Any, scale: Any, fade: Any, clip: Any) -> Any:
    """Minus the log of the error of a 1-12-1 network on a wave, after SGD on noisy rows."""

    def error(net: Any, key: jax.Array) -> Any:
        x, noise = jax.random.uniform(key, (2, 8, 1), minval=-2, maxval=2)
        return jn.loss(net, x, jnp.sin(3 * x) + 0.1 * noise, "mse")

    net = jax.tree.map(lambda a: scale * a, jn.init(key, (1, 12, 1)))
    optimizer = optax.chain(optax.clip(clip), optax.sgd(rate, 1 - fade))
    net = descend(optimizer, jax.grad(error), net, jax.random.split(key, 400))
    x = jnp.linspace(-2, 2, 32)[:, None]
    return {"score": -jnp.log10(jnp.fmin(jn.loss(net, x, jnp.sin(3 * x), "mse"), 1))}


def annealing(key: Any, hot: Any, cold: Any, stride: Any) -> Any:
    """Minus the height at which simulated annealing ends, on Rastrigin's function of 4 numbers."""

    def height(x: jax.Array) -> jax.Array:
        return jnp.sum(x**2 + 10 - 10 * jnp.cos(2 * jnp.pi * x))

    def step(index: jax.Array, x: jax.Array) -> jax.Array:
        move, luck = jax.random.split(jax.random.fold_in(key, index))
        moved = x.at[index % 4].add(stride * jax.random.normal(move))
        temperature = hot * (cold / hot) ** (index / 600)
        is_taken = height(moved) - height(x) < temperature * jax.random.exponential(luck)
        return jnp.where(is_taken, moved, x)

    return {"score": -height(jax.lax.fori_loop(0, 600, step, jnp.full(4, 4.5)))}


def bandit(key: Any, explore: Any, rate: Any, hope: Any, heat: Any) -> Any:
    """The mean reward of a learner on 6 arms whose worth drifts."""

    def step(carry: Any, key: jax.Array) -> Any:
        worth, guess = carry
        drift, pick, coin, noise = jax.random.split(key, 4)
        logits = jnp.where(jax.random.uniform(coin) < explore, 0, guess / heat)
        arm = jax.random.categorical(pick, logits)
        guess = guess.at[arm].add(rate * (worth[arm] + jax.random.normal(noise) - guess[arm]))
        return (0.998 * worth + 0.06 * jax.random.normal(drift, (6,)), guess), worth[arm]

    start = jax.random.normal(key, (6,)), jnp.full(6, hope)
    return {"score": jax.lax.scan(step, start, jax.random.split(key, 300))[1].mean()}


class Problem(NamedTuple):
    """Every range is drawn from on a log scale."""

    run: Callable[..., Any]
    ranges: list[tuple[float, float]]

    @property
    def space(self) -> dict[str, tuple[float, float]]:
        names = self.run.__code__.co_varnames[1 : 1 + len(self.ranges)]
        return dict(zip(names, self.ranges, strict=True))


PROBLEMS = {
    "parity": Problem(
        parity, [(1e-4, 10), (0.01, 30), (1e-5, 10), (1e-3, 1), (1e-4, 0.5), (1e-9, 0.1)]
    ),
    "regression": Problem(regression, [(1e-4, 3), (0.01, 30), (1e-3, 1), (1e-3, 10)]),
    "annealing": Problem(annealing, [(0.01, 1000), (1e-4, 100), (0.01, 10)]),
    "bandit": Problem(bandit, [(1e-4, 1), (0.003, 1), (0.01, 30), (1e-3, 10)]),
}


def by_racing(problem: Problem, runs: int, seed: int) -> tuple[dict[str, float], float]:
    space = {name: loguniform(*ends) for name, ends in problem.space.items()}
    search, began = jn.search, time.perf_counter()
    found = search(problem.run, space=space, runs=runs, seed=seed, maximize="score", progress=False)
    return found.best, time.perf_counter() - began


def by_optuna(problem: Problem, rival: str, seconds: float, seed: int) -> dict[str, float]:
    import optuna  # type: ignore[import-not-found, unused-ignore]

    is_tpe, seeds = RIVALS[rival]

    @jax.jit
    def score(number: jax.Array, settings: dict[str, float]) -> Any:
        keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), number), seeds)
        return jax.vmap(functools.partial(problem.run, **settings))(keys)["score"].mean()

    def objective(trial: Any) -> float:
        ranges = problem.space.items()
        return float(
            score(trial.number, {n: trial.suggest_float(n, *r, log=True) for n, r in ranges})
        )

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler if is_tpe else optuna.samplers.RandomSampler
    study = optuna.create_study(direction="maximize", sampler=sampler(seed=seed))
    study.optimize(objective, timeout=seconds)
    return dict(study.best_params)


def afresh(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("Each winner's true score: the mean over searches, and the worst of them")
    print("| Problem | Seconds | search |", " | ".join(RIVALS), "|")
    for name in options.problems:
        problem, scores, times = PROBLEMS[name], [], []
        for seed in range(options.repeats):
            best, seconds = afresh(by_racing, problem, options.runs, seed)
            winners = [best, *(afresh(by_optuna, problem, r, 5 * seconds, seed) for r in RIVALS)]
            sweeps = (jn.sweep(problem.run, seeds=8000, grid=[each]) for each in winners)
            scores.append([each.runs["score"].mean() for each in sweeps])
            times.append(seconds)
        cells = (f"{each.mean():.3f} ({each.min():.3f})" for each in np.transpose(scores))
        print(f"| {name} | {np.mean(times):.1f} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
