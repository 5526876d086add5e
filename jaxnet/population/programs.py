"""Compiling a kernel for a set of devices, once."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxnet.population.groups import Runs
from jaxnet.population.kernel import Kernel, Progress, Shared
from jaxnet.population.tiling import Tiling

EVERYWHERE = PartitionSpec()
BY_RUN = PartitionSpec("runs")

# The most legs that one call of `advance` can follow.
LEGS = 32
# JAX's settings that change which weights a seed gives.
RANDOM_SETTINGS = ("jax_default_prng_impl", "jax_threefry_partitionable")


def compiler_options(tiling: Tiling) -> dict[str, Any]:
    """For a CPU. These can't be set on a nested `jit`, so `train` goes without."""
    # JAX 0.10 would drop the layouts' barriers before it decides what to fuse.
    skipped = ["cse_barrier_expander"]
    if tiling.on_one_core:
        skipped.append("cpu-parallel-task-assigner")
    # XLA would leave half of an AVX-512 register unused.
    return {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": ",".join(skipped)}


class Program:
    """A function that is traced now, so that users' errors come early, and compiled when needed."""

    def __init__(self, traced: jax.stages.Traced, options: dict[str, Any] | None) -> None:
        self.traced, self.lowered, self._options = traced, traced.lower(), options
        self.outputs = jax.tree.map(_shape_of, self.lowered.out_info)
        self._lock = threading.Lock()
        self._compiled: Callable[..., Any] | None = None

    def compiled(self) -> Callable[..., Any]:
        with self._lock:
            if self._compiled is None:
                self._compiled = self.lowered.compile(self._options)
            return self._compiled

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled()(*arguments)


class Programs(NamedTuple):
    """A kernel's methods, each device running them on its own tile. Devices never communicate."""

    begin: Program
    advance: Program
    finish: Program


def programs_for(kernel: Kernel, mesh: Mesh, shared: Shared, runs: Runs) -> Programs:
    leaves, structure = jax.tree.flatten((shared, runs))
    shapes = tuple(map(_shape_of, leaves))
    settings = tuple(str(jax.config.values[name]) for name in ("jax_enable_x64", *RANDOM_SETTINGS))
    return _programs(kernel, mesh, structure, shapes, settings)


@functools.lru_cache(maxsize=128)
def _programs(
    kernel: Kernel, mesh: Mesh, structure: Any, shapes: tuple[Any, ...], settings: tuple[str, ...]
) -> Programs:
    # Layouts put the runs on different axes, so a tile in progress gets an axis for its device.
    def box(progress: Progress) -> Any:
        return jax.tree.map(lambda array: array[None], progress)

    def unbox(boxed: Any) -> Any:
        return jax.tree.map(lambda array: array[0], boxed)

    def begin(shared: Shared, runs: Runs) -> Any:
        return box(kernel.begin(shared, runs))

    def advance(shared: Shared, runs: Runs, boxed: Any, legs: Any) -> Any:
        progress, history = kernel.advance(shared, runs, unbox(boxed), legs)
        return box(progress), history

    def finish(shared: Shared, runs: Runs, boxed: Any) -> Any:
        return kernel.finish(shared, runs, unbox(boxed))

    def program(function: Any, *more: Any) -> Program:
        arguments = (*jax.tree.unflatten(structure, shapes), *more)
        specs = (EVERYWHERE, BY_RUN, BY_RUN, EVERYWHERE)[: len(arguments)]
        sharded = jax.jit(
            jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=BY_RUN, check_vma=False),
            in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs),
            out_shardings=NamedSharding(mesh, BY_RUN),
        )
        # Layouts count on broadcasting over the runs, even where a user has forbidden it.
        with jax.numpy_rank_promotion("allow"):
            traced = sharded.trace(*arguments)
        on_cpu = mesh.devices.flat[0].platform == "cpu"
        return Program(traced, compiler_options(kernel.tiling) if on_cpu else None)

    beginning, legs = program(begin), jax.ShapeDtypeStruct((LEGS, 2), np.int32)
    progress = beginning.outputs
    return Programs(beginning, program(advance, progress, legs), program(finish, progress))


def _shape_of(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)
