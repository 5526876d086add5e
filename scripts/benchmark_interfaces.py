"""The seconds that each public function and command takes, on a small input and a large one.

A function is called twice in one process, and the first call includes any compiling. A command is
a new process each time.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy.stats import loguniform

import jaxnet as jn


class Size(NamedTuple):
    seeds: int
    rows: int
    width: int
    steps: int


SIZES = {"small": Size(20, 60, 5, 150), "large": Size(2000, 200, 24, 200)}
RATES = {"learning_rate": [0.002, 0.02, 0.2]}


def calls(size: Size) -> dict[str, Callable[[], Any]]:
    """In an order in which the files that one writes are there for the next."""
    data, key = jn.datasets.circles(size.rows), jax.random.key(0)
    recipe = jn.Recipe(hidden=(size.width,), epochs=size.steps)
    keys = jax.random.split(key, size.seeds)

    def init(key: jax.Array) -> jax.Array:
        return jax.random.normal(key, (size.width,))

    def step(x: jax.Array, key: jax.Array, *, learning_rate: float = 0.01) -> tuple[Any, Any]:
        x = x - learning_rate * (x**3 - x + jax.random.normal(key, x.shape))
        return x, {"energy": jnp.mean((x**2 - 1) ** 2)}

    def descend(key: jax.Array, learning_rate: float = 0.01) -> Any:
        keys = jax.random.split(key, 10 * size.steps)
        numbers = jax.lax.scan(
            lambda x, k: step(x, k, learning_rate=learning_rate), init(key), keys
        )
        return {"energy": numbers[1]["energy"][-1]}

    def chain() -> None:
        nets = None
        for _ in range(10):
            link = jn.sweep(recipe.replace(epochs=10), data, size.seeds, start=nets)
            nets = link.net(link.runs)

    def drawn(plot: Callable[..., Any], *arguments: Any) -> Callable[[], None]:
        def draw() -> None:
            plot(*arguments)
            pyplot.savefig("picture.png")
            pyplot.close("all")

        return draw

    def command(line: str) -> Callable[[], Any]:
        program = [sys.executable, "-c", "from jaxnet.cli.main import run; run()"]
        return lambda: subprocess.run(program + line.split(), check=True, capture_output=True)

    experiment, fused = jn.Experiment(init, step, steps=10 * size.steps), jn.fuse(descend)
    grid = RATES | {"init_scale": [0.1, 3.0]}
    result = jn.sweep(recipe.replace(activation="relu"), data, size.seeds, grid)
    warm_started = jn.sweep(result.recipe(0), data, len(result), start=result.net(result.runs))
    shape = size.seeds * 5, 10
    scores = {name: np.random.default_rng(ord(name)).normal(size=shape) for name in "abcd"}
    runs = jn.Runs(scores, maximize="score")
    runs.runs.to_csv("runs.csv", index=False)
    pd.DataFrame(np.column_stack([data.x, data.y]), columns=["a", "b", "y"]).to_csv("rows.csv")
    widths = {"hidden": [(size.width + more,) for more in range(1, 21)]}
    space: Any = {"learning_rate": loguniform(1e-3, 1)}
    flags = f"circles:{size.rows} --hidden {size.width} --epochs {size.steps}"
    return {
        "train": lambda: jax.block_until_ready(jn.train(recipe, data, key)),
        "sweep, a recipe": lambda: jn.sweep(recipe, data, size.seeds, RATES),
        "sweep, an experiment": lambda: jn.sweep(experiment, None, size.seeds, RATES),
        "sweep, a function": lambda: jn.sweep(descend, None, size.seeds, RATES),
        "sweep, 20 widths": lambda: jn.sweep(recipe, data, 20, widths),
        "sweep, a chain of 10": chain,
        "start, one of a stack": lambda: warm_started.start(7),
        "search": lambda: jn.search(recipe, data, space=space, runs=10 * size.seeds),
        "fuse": lambda: fused(keys),
        "compare": lambda: jn.compare(result, {"init_scale": 0.1}, {"init_scale": 3.0}),
        "findings": lambda: str(jn.findings(result)),
        "findings, of tasks": lambda: str(jn.findings(runs)),
        "diagnose": lambda: jn.diagnose(result),
        "plot_curves": drawn(jn.plot_curves, result),
        "plot_solved": drawn(jn.plot_solved, result, "learning_rate"),
        "plot_heatmap": drawn(jn.plot_heatmap, result, *grid),
        "plot_search": drawn(jn.plot_search, result),
        "plot_boundaries": drawn(jn.plot_boundaries, result),
        "plot_aggregates": drawn(jn.plot_aggregates, runs),
        "plot_profiles": drawn(jn.plot_profiles, runs),
        "report": lambda: jn.report(result, "report.html"),
        "save": lambda: jn.save("result.jaxnet", result),
        "load": lambda: jn.load("result.jaxnet"),
        "jaxnet sweep": command(f"sweep {flags} --seeds {size.seeds} --out sweep.jaxnet"),
        "jaxnet search": command(f"search {flags} --learning-rate 1e-3..1 --runs {size.seeds}0"),
        "jaxnet compare": command(
            "compare runs.csv --setting setting --data task --maximize score"
        ),
        "jaxnet replay": command("replay sweep.jaxnet --seed 3"),
        "jaxnet export": command("export sweep.jaxnet --out sweep.onnx"),
        "jaxnet fit": command("fit rows.csv --target y --out model.jaxnet"),
        "jaxnet predict": command("predict model.jaxnet rows.csv"),
    }


def seconds(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SIZES)
    size = SIZES[parser.parse_args().size]
    print(f"{'':24}{'first':>8}{'again':>8}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, call in calls(size).items():
            count = 1 if name.startswith("jaxnet") else 2
            print(f"{name:24}" + "".join(f"{seconds(call):8.3f}" for _ in range(count)), flush=True)


if __name__ == "__main__":
    main()
