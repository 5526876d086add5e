"""Time whole `sweep` calls beside the loop that a JAX user would write, in turn in one process.

A cold time includes compiling. A warm ratio is the median over pairs of calls.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import baselines
import jax
import jax.numpy as jnp
import numpy as np
import own_models

import jaxnet as jn
from jaxnet import sweep

SCIKIT_LEARN_SEEDS = 4


class Workload(NamedTuple):
    recipe: jn.Recipe
    data: Any
    seeds: int

    @property
    def flops(self) -> int:
        """In matrix products: three a layer, but two for the first, which passes nothing back."""
        products = [a * b for a, b in pairwise(baselines.sizes_of(self.recipe, self.data))]
        per_row = 2 * (3 * sum(products) - products[0])
        return per_row * len(self.data) * self.recipe.epochs * self.seeds


def made_up(rows: int, inputs: int, classes: int | None = 2) -> jn.Dataset:
    """Random inputs, with targets from a random smooth function of them."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, inputs))
    scores = np.sin(x @ random.normal(size=(inputs, classes or 1)) / inputs**0.5)
    return jn.Dataset(x, scores.argmax(axis=1) if classes else scores[:, 0])


def workload(data: jn.Dataset, seeds: int, hidden: Any, epochs: int, **more: Any) -> Workload:
    fields = {"learning_rate": 0.01, **more}
    return Workload(jn.Recipe(hidden=hidden, epochs=epochs, **fields), data, seeds)


XOR = jn.datasets.xor()
MINIBATCH: dict[str, Any] = {"activation": "relu", "batch_size": 32}
STANDARD = {
    "xor": workload(XOR, 4096, (8,), 2000, learning_rate=0.05),
    "parity": workload(jn.datasets.parity(6), 1024, (16,), 300),
    "spirals": workload(jn.datasets.spirals(), 256, (16, 16), 200),
    "narrow": workload(made_up(928, 8, None), 256, (50,), 20, loss="mse", **MINIBATCH),
    "wide": workload(made_up(448, 30), 128, (64, 64), 20, **MINIBATCH),
}
OTHERS = {
    "2-2-1": workload(XOR, 8192, (2,), 2000),
    "2-4-1,single-rows": workload(XOR, 2048, (4,), 500, batch_size=1),
    "3-6-6-1": workload(jn.datasets.parity(3), 2048, (6, 6), 500),
    "4-12-1": workload(jn.datasets.parity(4), 2048, (12,), 500),
    "5-10-1": workload(jn.datasets.parity(5), 2048, (10,), 300),
    "2-32-1": workload(XOR, 2048, (32,), 1000),
    "2-100-1": workload(XOR, 1024, (100,), 500),
    "4-8-3,batch-10": workload(
        made_up(150, 4, 3), 1024, (8,), 40, loss="cross_entropy", batch_size=10
    ),
    "60-12-1,single-rows": workload(made_up(192, 60), 256, (12,), 20, batch_size=1),
    "8-16-1,batch-8": workload(made_up(256, 8), 512, (16,), 40, batch_size=8),
    "30-32-1,batch-8": workload(made_up(192, 30), 256, (32,), 40, batch_size=8),
    "20-32-1": workload(made_up(64, 20), 512, (32,), 150),
    "13-32-3": workload(made_up(178, 13, 3), 256, (32,), 100, loss="cross_entropy"),
    "10-24-24-1,batch-16": workload(made_up(320, 10), 256, (24, 24), 20, batch_size=16),
    "20-128-1,batch-64": workload(made_up(1024, 20), 128, (128,), 20, batch_size=64),
    "64-128-10": workload(made_up(512, 64, 10), 32, (128,), 50, loss="cross_entropy"),
    "xor,1-seed": workload(XOR, 1, (8,), 2000),
    "wide,1-seed": workload(made_up(448, 30), 1, (64, 64), 500, **MINIBATCH),
    "784-256-10": workload(
        made_up(2048, 784, 10),
        4,
        (256,),
        5,
        loss="cross_entropy",
        activation="relu",
        batch_size=128,
    ),
    "784-256-10,1-seed": workload(
        made_up(2048, 784, 10),
        1,
        (256,),
        20,
        loss="cross_entropy",
        activation="relu",
        batch_size=128,
    ),
}
WORKLOADS = STANDARD | OTHERS
# Made when they are needed, as the process of an older commit imports this file too.
OWN_MODELS: dict[str, Callable[[], Workload]] = {
    "tied": lambda: Workload(*own_models.tied_weights(), 256),
    "residual": lambda: Workload(own_models.residual(6), made_up(32, 6, None), 512),
}


def timed(train: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    value = train()
    return time.perf_counter() - started, value


def peak_flops(size: int = 2048) -> float:
    square = jnp.ones((size, size))
    multiply = jax.jit(lambda a: jnp.matmul(a, a, precision="highest"))
    best = min(timed(lambda: multiply(square).block_until_ready())[0] for _ in range(6))
    return 2 * size**3 / best


def time_sweep(work: Workload | str, **options: Any) -> tuple[float, float, str]:
    """The seconds, the median final loss, and the back end."""
    given = WORKLOADS[work] if isinstance(work, str) else work
    seconds, result = timed(lambda: sweep(*given, progress=False, **options))
    return seconds, result.runs["loss"].median(), result.environment.get("backend", "")


@contextmanager
def process_at(commit: str) -> Iterator[ProcessPoolExecutor]:
    """A process whose `jaxnet` is that of another commit."""
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as process:
        export = ["git", "archive", "--format=zip", f"--output={folder}/old.zip", commit, "jaxnet"]
        subprocess.run(export, cwd=Path(__file__).parent.parent, check=True)
        shutil.unpack_archive(f"{folder}/old.zip", folder)
        # A spawned process starts with its parent's path.
        sys.path.insert(0, folder)
        process.submit(peak_flops).result()
        sys.path.remove(folder)
        yield process


def against_jax(name: str, pairs: int, backend: str, other: ProcessPoolExecutor | None) -> float:
    """Print a line of the table, and return the sweep's warm time."""
    is_mlp = name in WORKLOADS
    work = WORKLOADS[name] if is_mlp else OWN_MODELS[name]()
    plain = (baselines.plain_jax if is_mlp else baselines.plain_model)(*work)
    times = []
    for _ in range(1 + pairs):
        loop_seconds, loop_losses = timed(plain)
        seconds, loss, used = time_sweep(work, backend=backend)
        other_seconds = other.submit(time_sweep, name).result()[0] if other and is_mlp else np.nan
        times.append((loop_seconds, seconds, other_seconds))
    (loop_cold, cold, _), (loops, ours, others) = times[0], np.transpose(times[1:])
    seconds, flops = float(np.median(ours)), work.flops if is_mlp else np.nan
    print(
        f"{name:20}{used.split()[0]:>7}{np.median(loops):8.3f}{seconds:8.3f}"
        f"{np.median(loops / ours):6.1f}x{loop_cold:8.2f}{cold:8.2f}{loop_cold / cold:6.1f}x"
        + (f"{np.median(others):9.3f}{np.median(others / ours):6.2f}x" if other else "")
        + f"{flops / seconds / 1e9:9.1f}{np.median(loop_losses):10.2e}{loss:10.2e}",
        flush=True,
    )
    return seconds


def against_others(name: str, work: Workload, our_seconds: float) -> None:
    few = min(work.seeds, SCIKIT_LEARN_SEEDS)
    for label, module, make, seeds in (
        ("torch.func", "torch", baselines.torch_func, work.seeds),
        (f"scikit-learn (scaled from {few} seeds)", "sklearn", baselines.scikit_learn, few),
    ):
        if importlib.util.find_spec(module):
            make(work.recipe.replace(epochs=1), work.data, seeds)()
            seconds, losses = timed(make(work.recipe, work.data, seeds))
            seconds *= work.seeds / seeds
            ratio, loss = seconds / our_seconds, np.median(losses)
            print(f"{name:20}{label:36}{seconds:9.2f} s{ratio:9.1f}x   loss {loss:.2e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = [*STANDARD, *OWN_MODELS, *OTHERS]
    parser.add_argument("workloads", nargs="*", help=f"any of: {' '.join(known)}")
    parser.add_argument("--all", action="store_true", help="other shapes too")
    parser.add_argument("--pairs", type=int, default=5, help="warm pairs of calls")
    parser.add_argument("--jax-only", action="store_true", help="skip PyTorch and scikit-learn")
    parser.add_argument("--against", metavar="COMMIT", help="time that commit's sweep too")
    parser.add_argument("--backend", choices=["auto", "kernel", "xla"], default="auto")
    parser.add_argument("--device", choices=["cpu", "gpu"])
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(known):
        parser.error(f"unknown workload {unknown.pop()}; choose from {' '.join(known)}")
    try:
        device = jn.find_devices(args.device)[0]
    except ValueError as error:
        parser.exit(2, f"{error}\n")

    older = process_at(args.against) if args.against else nullcontext()
    with jax.default_device(device), older as other:
        peak = peak_flops() / 1e9
        print(f"JAX {jax.__version__} on {device.device_kind}; products peak at {peak:.0f} GFLOP/s")
        pair, width = f"{'loop':>8}{'sweep':>8}{'ratio':>7}", 16 * bool(other)
        commit = f"{args.against:>9}{'ratio':>7}" if other else ""
        print(f"{'warm seconds':>43}{'cold seconds':>23}{'median final loss':>{36 + width}}")
        print(f"{'workload':27}{pair}{pair}{commit}{'GFLOP/s':>9}{'loop':>10}{'sweep':>10}")
        names = args.workloads or (known if args.all else [*STANDARD, *OWN_MODELS])
        seconds = {name: against_jax(name, args.pairs, args.backend, other) for name in names}
        for name in () if args.jax_only else filter(WORKLOADS.__contains__, names):
            against_others(name, WORKLOADS[name], seconds[name])


if __name__ == "__main__":
    main()
