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

EVERYWHERE = PartitionSpec()
BY_RUN = PartitionSpec("runs")

# The most legs that one call of `advance` can follow.
LEGS = 32

_CPU_OPTIONS = {
    # XLA otherwise leaves half of an AVX-512 register unused.
    "xla_cpu_prefer_vector_width": 512,
    # JAX 0.10 otherwise drops the layouts' barriers before it decides what to fuse.
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
}


class Program:
    """A function that is traced now, so that users' errors come early, and compiled when needed."""

    def __init__(self, function: Any, mesh: Mesh, specs: tuple[Any, ...], *shapes: Any) -> None:
        sharded = jax.shard_map(
            function, mesh=mesh, in_specs=specs, out_specs=BY_RUN, check_vma=False
        )
        placements = tuple(NamedSharding(mesh, spec) for spec in specs)
        self.traced = jax.jit(
            sharded, in_shardings=placements, out_shardings=NamedSharding(mesh, BY_RUN)
        ).trace(*shapes)
        self.lowered = self.traced.lower()
        self.outputs = jax.tree.map(_shape_of, self.lowered.out_info)
        self._options = _CPU_OPTIONS if mesh.devices.flat[0].platform == "cpu" else None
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
    settings = tuple(str(jax.config.values[name]) for name in _TRACED_SETTINGS)
    return _programs(kernel, mesh, structure, shapes, settings)


# JAX's settings that change what the same code traces to.
_TRACED_SETTINGS = ("jax_enable_x64", "jax_default_prng_impl", "jax_threefry_partitionable")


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

    common, specs = jax.tree.unflatten(structure, shapes), (EVERYWHERE, BY_RUN, BY_RUN, EVERYWHERE)
    beginning = Program(begin, mesh, specs[:2], *common)
    legs = jax.ShapeDtypeStruct((LEGS, 2), np.int32)
    return Programs(
        beginning,
        Program(advance, mesh, specs, *common, beginning.outputs, legs),
        Program(finish, mesh, specs[:3], *common, beginning.outputs),
    )


def _shape_of(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)
