"""Check jaxnet on an NVIDIA GPU: that it agrees with the CPU, and how fast it is."""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import baselines
import jax
import numpy as np
import programs
from benchmark import STANDARD, Workload, timed

import jaxnet as jn
from jaxnet.compiler.program import Signature, trace
from jaxnet.compiler.targets import cuda, gpu

TOLERANCE, PPO_STEPS = 1e-4, 16_384
# For each multiprocessor: enough runs to fill it, as threads or as blocks.
FILLING = {"xor": 1024, "parity": 32, "spirals": 16, "narrow": 16, "wide": 4}
# What each way of running is checked on. Only a tiny network fits in a thread.
CHECKS = {"thread": ["xor"], "block": list(STANDARD), "xla": list(STANDARD)}


def difference_from_cpu(way: str, work: Workload, device: Any, runs: int) -> float:
    """The median run's largest difference in a weight, after two epochs."""
    # Spirals are symmetric, so some gradients are pure rounding, which Adam would magnify.
    noise = np.random.default_rng(0).normal(0, 0.01, work.data.x.shape)
    data, seeds = jn.Dataset(work.data.x + noise, work.data.y), np.arange(runs, dtype=np.int32)

    def train(seed: jax.Array) -> Any:
        return jn.train(work.recipe.replace(epochs=2), data, jax.random.key(seed)).net

    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.device_get(jax.jit(jax.vmap(train))(seeds))
    many: Callable[..., Any] = jax.jit(jax.vmap(train))
    if way in gpu.MODES:
        signature = Signature.of((seeds,), 0)
        many = cuda.GpuLaunch(trace(train, signature), signature, [device], runs, way)
    actual = jax.device_get(many(jax.device_put(seeds, device)))
    gaps = jax.tree.map(lambda a, b: abs(a - b).reshape(runs, -1).max(1), actual, expected)
    return float(np.median(np.max(jax.tree.leaves(gaps), axis=0)))


def check_agreement(device: Any, runs: int = 64) -> bool:
    print(f"\nDifference from the CPU after 2 epochs; at most {TOLERANCE:.0e} is right")
    agrees = True
    for way, names in CHECKS.items():
        for name in names:
            try:
                difference = difference_from_cpu(way, STANDARD[name], device, runs)
                agrees &= difference <= TOLERANCE
                verdict = f"{difference:.1e}"
            except NotImplementedError as error:
                # A GPU with little shared memory rightly refuses wide.
                agrees &= not isinstance(error, cuda.GpuError)
                verdict = str(error)
            print(f"{way:8}{name:9}{verdict}", flush=True)
    return agrees


def compare_speed(name: str, work: Workload) -> None:
    sweep = functools.partial(jn.sweep, *work, progress=False)
    keys = jax.random.split(jax.random.key(0), work.seeds)
    loop = functools.partial(jax.jit(jax.vmap(baselines.plain_jax(*work[:2]))), keys)
    # The first pair compiles.
    pairs = [(timed(loop)[0], *timed(sweep)) for _ in range(3)][1:]
    theirs, ours = np.min([pair[:2] for pair in pairs], axis=0)
    backend = pairs[0][2].environment["backend"]
    line = f"{name:9}{work.seeds:8}{theirs:9.4f}{ours:9.4f}{theirs / ours:7.1f}x  {backend}"
    print(line, flush=True)


def compare_ppo(runs: int) -> None:
    """Its arrays overflow shared memory. `fuse` checks its first call against the CPU."""
    run, keys = programs.ppo(PPO_STEPS), jax.random.split(jax.random.key(0), runs)
    theirs, ours = (
        min(timed(functools.partial(many, keys))[0] for _ in range(2))
        for many in (jax.jit(jax.vmap(run)), jn.fuse(run))
    )
    print(f"{'ppo':9}{runs:8}{theirs:9.4f}{ours:9.4f}{theirs / ours:7.1f}x  kernel", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=240, help="start no timing after this")
    deadline = time.monotonic() + parser.parse_args().seconds
    try:
        device = jn.find_devices("gpu")[0]
    except ValueError as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    if not (spec := cuda.spec_of([device])):
        parser.exit(2, f"{parser.prog}: this needs an NVIDIA GPU of capability 7.5 or more\n")
    print(
        f"{device.device_kind}: {spec.multiprocessors} multiprocessors, "
        f"{spec.shared_bytes // 1024} KB of shared memory for a block; JAX {jax.__version__}"
    )
    with jax.default_device(device):
        agrees = check_agreement(device)
        print(f"\nWarm seconds\n{'':9}{'seeds':>8}{'loop':>9}{'sweep':>9}{'ratio':>8}  backend")
        try:
            compare_ppo(spec.multiprocessors)
        except ModuleNotFoundError:
            print(f"{'ppo':17}  not timed: pip install -e '.[examples]'")
        except NotImplementedError as error:
            agrees &= not isinstance(error, cuda.GpuError)
            print(f"{'ppo':17}  {error}")
        filled = [
            (n, w._replace(seeds=FILLING[n] * spec.multiprocessors)) for n, w in STANDARD.items()
        ]
        for name, work in [*STANDARD.items(), *filled]:
            if time.monotonic() < deadline:
                compare_speed(name, work)
            else:
                print(f"{name:9}{work.seeds:8}  not timed: give it more --seconds")
    parser.exit(0 if agrees else 1, "" if agrees else "The GPU disagrees with the CPU.\n")


if __name__ == "__main__":
    main()
