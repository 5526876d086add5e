"""Time jaxnet beside the best that plain JAX does, in turn in one process.

The baseline is the quickest of `jit(vmap)` and of `shard_map` over one device for each core around
`lax.map`, in tiles of 1, 8 and 64. A warm ratio is the median over pairs of calls. A first call
includes compiling, and is set against that of `jit(vmap)`.
"""

import argparse
import functools
import importlib.util
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import baselines
import jax
import jax.numpy as jnp
import numpy as np
import own_models
from programs import PROGRAMS

import jaxnet as jn
from jaxnet.system.cores import count_cores

SCIKIT_LEARN_SEEDS = 4


class Workload(NamedTuple):
    recipe: jn.Recipe
    data: Any
    seeds: int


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
OWN_MODELS = {
    "tied": Workload(*own_models.tied_weights(), 256),
    "residual": Workload(own_models.residual(6), made_up(32, 6, None), 512),
}


def timed(train: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    value = jax.block_until_ready(train())
    return time.perf_counter() - started, value


def first_call(train: Callable[[], Any]) -> tuple[float, Any]:
    jax.clear_caches()
    return timed(train)


def peak_flops(size: int = 2048) -> float:
    square = jnp.ones((size, size))
    multiply = jax.jit(lambda a: jnp.matmul(a, a, precision="highest"))
    best = min(timed(lambda: multiply(square))[0] for _ in range(6))
    return 2 * size**3 / best


def against_jax(name: str, runs: int | None, pairs: int, backend: str) -> float:
    """Print a line of the table, and return our warm time."""
    work = (WORKLOADS | OWN_MODELS).get(name)
    runs = runs or (work.seeds if work else PROGRAMS[name][1])
    keys = jax.random.split(jax.random.key(0), runs)
    if work:
        run = (baselines.plain_jax if name in WORKLOADS else baselines.plain_model)(*work[:2])
        ours = functools.partial(jn.sweep, *work[:2], runs, backend=backend, progress=False)
    else:
        run = PROGRAMS[name][0]()
        ours = functools.partial(jn.fuse(run, backend=backend), keys)
    ways = {
        n: functools.partial(way, keys) for n, way in baselines.ways_to_repeat(run, runs).items()
    }

    # So that neither side pays for a library's imports, or gains by the other's traces.
    jax.eval_shape(run, keys[0])
    (first, result), (their_first, theirs) = first_call(ours), first_call(ways["vmap"])
    warm = {label: min(timed(way)[0] for _ in range(2)) for label, way in ways.items()}
    best = min(warm, key=warm.__getitem__)
    base, seconds = np.transpose([(timed(ways[best])[0], timed(ours)[0]) for _ in range(pairs)])

    if work:
        used, losses = result.environment["backend"].split()[0], (theirs[1], result.runs["loss"])
        answers = " ".join(f"{np.median(each):.2e}" for each in losses)
    else:
        gaps = jax.tree.map(lambda a, b: np.ravel(abs(a - b)), result, theirs)
        used, answers = backend, f"{np.median(np.concatenate(jax.tree.leaves(gaps))):.0e}"
    print(
        f"{name:20}{runs:6}{used:>7}{np.median(seconds):8.3f}{np.median(base):9.3f}{best:>13}"
        f"{np.median(base / seconds):6.1f}x{warm['vmap'] / np.median(seconds):9.1f}x"
        f"{first:8.2f}{their_first / first:6.1f}x  {answers}",
        flush=True,
    )
    return float(np.median(seconds))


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
    usual = [*STANDARD, *OWN_MODELS, *PROGRAMS]
    known = [*usual, *OTHERS]
    parser.add_argument("workloads", nargs="*", help=f"any of: {' '.join(known)}")
    parser.add_argument("--runs", type=int, help="in place of each workload's own count")
    parser.add_argument("--all", action="store_true", help="other shapes too")
    parser.add_argument("--pairs", type=int, default=5, help="warm pairs of calls")
    parser.add_argument("--jax-only", action="store_true", help="skip PyTorch and scikit-learn")
    parser.add_argument("--backend", choices=["auto", "kernel", "xla"], default="auto")
    parser.add_argument("--device", choices=["cpu", "gpu"])
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(known):
        parser.error(f"unknown workload {unknown.pop()}; choose from {' '.join(known)}")
    jax.config.update("jax_num_cpu_devices", count_cores())
    try:
        device = jn.find_devices(args.device)[0]
    except ValueError as error:
        parser.exit(2, f"{error}\n")

    jax.config.update("jax_default_device", device.platform)
    peak = peak_flops() / 1e9
    print(f"JAX {jax.__version__} on {device.device_kind}; products peak at {peak:.0f} GFLOP/s")
    print(
        f"{'workload':20}{'runs':>6}{'':7}{'warm s':>8}{'baseline':>9}{'which is':>13}{'ratio':>7}"
        f"{'over vmap':>10}{'first s':>8}{'ratio':>7}  median losses, or difference"
    )
    names = args.workloads or (known if args.all else usual)
    seconds = {name: against_jax(name, args.runs, args.pairs, args.backend) for name in names}
    for name in () if args.jax_only else filter(WORKLOADS.__contains__, names):
        work = WORKLOADS[name]
        against_others(name, work._replace(seeds=args.runs or work.seeds), seconds[name])


if __name__ == "__main__":
    main()
